//! One request: its token, its quotas, and its retries under a deadline.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use azure_core::credentials::Secret;
use downshift_audit::{Act, Cause, Outcome, Sent};
use downshift_core::azure::ArmId;
use downshift_core::backoff::Backoff;
use downshift_core::cloud::Recheck;
use downshift_schedule::{Allowance, Grace, Limiter, Pages, Patience};
use parking_lot::Mutex;
use reqwest::Method;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

use super::pace::Pace;
use super::quota::{Quotas, Verb};
use super::throttle::Throttles;
use super::token::{Tokens, object_id};
use super::wire::{Answer, Question, Wire};
use super::{ArmError, ErrorKind};
use crate::setup::{Credentials, Endpoints, SetupError};

/// With the waits for our own quotas, which the request's [`Allowance`] leaves out.
const DEADLINE: Duration = Duration::from_secs(120);
const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(32));
const TRANSIENT_RETRIES: u32 = 4;
/// Each open connection costs memory and a file descriptor.
const MAX_IN_FLIGHT: usize = 64;

pub(super) struct Transport {
    wire: Box<dyn Wire>,
    endpoint: Url,
    hourly_quotas: bool,
    /// `None` on a wire that signs in by itself.
    tokens: Option<Tokens>,
    limiter: Limiter,
    throttles: Throttles,
    pub pace: Arc<Pace>,
    patience: Patience,
    in_flight: Semaphore,
    calls: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
}

/// How many requests were sent with one method and ended one way. Retries count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct CallCount {
    /// `GET` or `DELETE`.
    pub method: &'static str,
    /// `ok`, `not_found`, or an [`ErrorKind::as_str`].
    pub outcome: &'static str,
    pub count: u64,
}

pub(super) struct Request<'a> {
    pub verb: Verb,
    pub url: Url,
    pub subscription: &'a str,
    /// What the request is about, which decides its quotas.
    pub subject: Option<&'a ArmId>,
    pub if_match: Option<&'a str>,
}

impl<'a> Request<'a> {
    pub fn about(subject: &'a ArmId, verb: Verb, url: Url) -> Self {
        Self {
            subject: Some(subject),
            ..Self::in_subscription(subject.subscription(), verb, url)
        }
    }

    pub fn in_subscription(subscription: &'a str, verb: Verb, url: Url) -> Self {
        Self {
            verb,
            url,
            subscription,
            subject: None,
            if_match: None,
        }
    }

    /// Appends a fixed parameter as Azure's documentation spells it, with its `$` unescaped.
    pub fn with(mut self, parameter: &str) -> Self {
        let query = format!("{}&{parameter}", self.url.query().unwrap_or_default());
        self.url.set_query(Some(&query));
        self
    }
}

impl Transport {
    pub fn new(credentials: &Credentials, endpoints: &Endpoints) -> Result<Self, SetupError> {
        let http = endpoints.http_client()?;
        Ok(Self {
            tokens: Some(Tokens::new(&credentials.identity, endpoints, &http)?),
            hourly_quotas: !endpoints.is_public,
            ..Self::over(Box::new(http), endpoints.resource_manager.clone())
        })
    }

    pub fn over(wire: Box<dyn Wire>, endpoint: Url) -> Self {
        Self {
            wire,
            endpoint,
            hourly_quotas: false,
            tokens: None,
            limiter: Limiter::default(),
            throttles: Throttles::default(),
            pace: Arc::default(),
            patience: Patience::default(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            calls: Mutex::default(),
        }
    }

    pub fn url<'a>(&self, segments: impl IntoIterator<Item = &'a str>, version: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }

    pub fn calls(&self) -> Vec<CallCount> {
        let count = |(&(method, outcome), &count)| CallCount {
            method,
            outcome,
            count,
        };
        self.calls.lock().iter().map(count).collect()
    }

    pub fn throttled(&self) -> Vec<(&'static str, Duration)> {
        self.throttles.left()
    }

    pub fn pages(&self, subscription: &str) -> Pages<'_> {
        let scope = format!("{subscription} lists").to_lowercase();
        self.patience.list(scope, Grace::of_command())
    }

    async fn token(&self) -> Option<Secret> {
        let token = timeout(DEADLINE, self.tokens.as_ref()?.get());
        token.await.ok()?.ok()
    }

    pub async fn user(&self) -> Option<String> {
        self.tokens.as_ref()?.user(&self.token().await?)
    }

    pub async fn object_id(&self) -> Option<String> {
        object_id(&self.token().await?)
    }

    /// As a share of the tightest quota.
    pub fn reads_left(&self, subscription: &str) -> f64 {
        let quotas = Quotas::of(subscription, None, Verb::Get, self.hourly_quotas);
        let shares = quotas.all.iter().map(|it| self.limiter.share_left(it));
        shares.fold(1., f64::min)
    }

    pub async fn send(&self, request: &Request<'_>) -> Result<Answer, ArmError> {
        self.send_checked(request, None).await
    }

    /// Awaits `recheck` before each attempt, once the quota allows it.
    pub async fn send_checked(
        &self,
        request: &Request<'_>,
        recheck: Option<Recheck<'_>>,
    ) -> Result<Answer, ArmError> {
        // Every request passes here, so no link in an answer can lead the token elsewhere.
        if request.url.origin() != self.endpoint.origin() {
            let origin = request.url.origin().ascii_serialization();
            let message = format!("refused to follow a link to {origin}");
            return Err(ArmError::new(ErrorKind::Other, "ForeignLink", message));
        }
        let deadline = Instant::now() + DEADLINE;
        timeout_at(deadline, Box::pin(self.retry(request, recheck, deadline)))
            .await
            .unwrap_or_else(|_| Err(no_answer("Azure", DEADLINE)))
    }

    async fn retry(
        &self,
        request: &Request<'_>,
        recheck: Option<Recheck<'_>>,
        deadline: Instant,
    ) -> Result<Answer, ArmError> {
        let (subscription, subject) = (request.subscription, request.subject);
        let quotas = Quotas::of(subscription, subject, request.verb, self.hourly_quotas);
        let quotas = quotas.with_provider_in(request);
        // Deletions can hang while reads are answered.
        let scope = format!("{subscription} {}", request.verb == Verb::Delete).to_lowercase();
        let allowance = &mut self.patience.request(scope, Grace::of_command());
        let (mut failures, mut renewed) = (0, false);
        loop {
            let closed_for = self.limiter.closed_for(&quotas.all);
            if !closed_for.is_zero() && !allowance.pause(closed_for).await {
                return Err(out_of_quota(closed_for));
            }
            let token = match &self.tokens {
                Some(tokens) => within(allowance, "the authority", tokens.get())
                    .await
                    .map(Some),
                None => Ok(None),
            };
            let error = match token {
                Ok(token) => {
                    let admitted = self.limiter.admit(&quotas.all, deadline).await;
                    admitted.map_err(out_of_quota)?;
                    if let Some(recheck) = recheck
                        && !recheck().await
                    {
                        let message = "it changed while its deletion waited";
                        return Err(ArmError::new(ErrorKind::Changed, "ProofOutdated", message));
                    }
                    match self.exchange(request, token.as_ref(), allowance).await {
                        Ok(answer) => return Ok(answer),
                        Err(error) if error.code() == "ExpiredAuthenticationToken" && !renewed => {
                            if let Some((tokens, token)) = self.tokens.as_ref().zip(token) {
                                tokens.discard(&token).await;
                            }
                            renewed = true;
                            continue;
                        }
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            let backoff = RETRY.after(failures);
            let pause = error.retry_after.unwrap_or_default().max(backoff);
            match error.kind() {
                ErrorKind::Throttled => {
                    let (kind, quota) = quotas.named_by(&error, request);
                    self.limiter.close(quota, pause);
                    self.throttles.note(kind, pause);
                }
                ErrorKind::Transient if failures < TRANSIENT_RETRIES => {}
                _ => return Err(error),
            }
            if Instant::now() + pause >= deadline || !allowance.pause(pause).await {
                return Err(error);
            }
            failures += 1;
        }
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        token: Option<&Secret>,
        allowance: &mut Allowance<'_>,
    ) -> Result<Answer, ArmError> {
        let (method, name) = match request.verb {
            Verb::Delete => (Method::DELETE, "DELETE"),
            Verb::Get | Verb::List | Verb::Poll => (Method::GET, "GET"),
        };
        let question = Question {
            method,
            url: &request.url,
            if_match: request.if_match,
            token: token.map(Secret::secret),
        };
        let _slot = self.in_flight.acquire().await;
        let sent = (request.verb == Verb::Delete).then(|| self.deletion(request, token).sent());
        let answer = within(allowance, "Azure", self.wire.carry(question)).await;
        if let Some((sent, answer)) = sent.zip(answer.as_ref().ok()) {
            log_answer(sent, answer);
        }
        let result = answer.and_then(Answer::unless_failed);
        let failure = result.as_ref().err().map(ArmError::kind);
        if !matches!(failure, Some(ErrorKind::Throttled | ErrorKind::Transient)) {
            allowance.answered();
        }
        let outcome = match &result {
            Ok(_) => "ok",
            Err(error) if error.absent().is_some() => "not_found",
            Err(error) => error.kind().as_str(),
        };
        tracing::debug!(
            method = name,
            path = request.url.path(),
            outcome,
            "Azure request"
        );
        *self.calls.lock().entry((name, outcome)).or_default() += 1;
        result
    }

    fn deletion(&self, request: &Request<'_>, token: Option<&Secret>) -> Act {
        let signed = self.tokens.as_ref().zip(token);
        let user = signed.and_then(|(tokens, token)| tokens.user(token));
        Act {
            system: "azure",
            action: "delete",
            cause: Cause {
                resource: request.subject.map(ArmId::to_string).unwrap_or_default(),
                ..Cause::current()
            },
            cloud_user: user.unwrap_or_default(),
            ..Act::default()
        }
    }
}

fn log_answer(mut sent: Sent, answer: &Answer) {
    let header = |name: &str| Some(answer.headers.get(name)?.to_str().ok()?.to_owned());
    sent.act.request_id = header("x-ms-request-id").unwrap_or_default();
    // The Activity Log is searched by this one.
    sent.act.correlation_id = header("x-ms-correlation-request-id").unwrap_or_default();
    sent.ended(match answer.status {
        200..300 => Outcome::Accepted,
        408 | 500.. => Outcome::Unknown,
        _ => Outcome::Refused,
    });
}

async fn within<T>(
    allowance: &mut Allowance<'_>,
    who: &str,
    answer: impl Future<Output = Result<T, ArmError>>,
) -> Result<T, ArmError> {
    let limit = allowance.limit();
    (allowance.spend(answer).await).unwrap_or_else(|| Err(no_answer(who, limit)))
}

fn no_answer(who: &str, limit: Duration) -> ArmError {
    let message = format!("{who} gave no answer within {} s", limit.as_secs());
    ArmError::new(ErrorKind::Transient, "Timeout", message)
}

fn out_of_quota(wait: Duration) -> ArmError {
    let message = format!(
        "Azure allows no such request for another {} s",
        wait.as_secs()
    );
    let mut error = ArmError::new(ErrorKind::Throttled, "QuotaSpent", message);
    error.retry_after = Some(wait);
    error
}
