//! One request: its token, its quotas, and its retries under a deadline.

use std::collections::BTreeMap;
use std::time::Duration;

use azure_core::credentials::Secret;
use downshift_core::azure::ArmId;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::{HeaderMap, IF_MATCH, RETRY_AFTER};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use super::limiter::Limiter;
use super::quota::{Quotas, Verb};
use super::token::Tokens;
use super::{ArmError, ErrorKind, root_cause};
use crate::setup::{Credentials, Endpoints, SetupError};

const DEADLINE: Duration = Duration::from_secs(120);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const TRANSIENT_RETRIES: u32 = 4;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const MAX_BODY_MIB: usize = 16;
/// Each open connection costs memory and a file descriptor.
const MAX_IN_FLIGHT: usize = 64;

pub(super) struct Transport {
    http: reqwest::Client,
    endpoint: Url,
    hourly_quotas: bool,
    tokens: Tokens,
    limiter: Limiter,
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
}

/// A 2xx answer.
pub(super) struct Answer {
    pub status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ArmError> {
        serde_json::from_slice(&self.body).map_err(|error| ArmError::malformed(error.to_string()))
    }

    pub fn link(&self, header: &str) -> Option<Url> {
        self.headers.get(header)?.to_str().ok()?.parse().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let seconds = self.headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
        Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
    }
}

impl Transport {
    pub fn new(credentials: &Credentials, endpoints: &Endpoints) -> Result<Self, SetupError> {
        let http = endpoints.http_client()?;
        Ok(Self {
            tokens: Tokens::new(&credentials.identity, endpoints, &http)?,
            http,
            endpoint: endpoints.resource_manager.clone(),
            hourly_quotas: !endpoints.is_public,
            limiter: Limiter::default(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            calls: Mutex::default(),
        })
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

    pub async fn send(&self, request: &Request<'_>) -> Result<Answer, ArmError> {
        // Every request passes here, so no link in an answer can lead the token elsewhere.
        if request.url.origin() != self.endpoint.origin() {
            let origin = request.url.origin().ascii_serialization();
            let message = format!("refused to follow a link to {origin}");
            return Err(ArmError::new(ErrorKind::Other, "ForeignLink", message));
        }
        let deadline = Instant::now() + DEADLINE;
        timeout_at(deadline, Box::pin(self.retry(request, deadline)))
            .await
            .unwrap_or_else(|_| {
                let message = format!("Azure gave no answer within {} s", DEADLINE.as_secs());
                Err(ArmError::new(ErrorKind::Transient, "Timeout", message))
            })
    }

    async fn retry(&self, request: &Request<'_>, deadline: Instant) -> Result<Answer, ArmError> {
        let Request {
            subscription,
            subject,
            verb,
            ..
        } = *request;
        let quotas = Quotas::of(subscription, subject, verb, self.hourly_quotas);
        let (mut failures, mut renewed) = (0, false);
        loop {
            let error = match self.tokens.get().await {
                Ok(token) => {
                    let admitted = self.limiter.admit(&quotas, deadline).await;
                    admitted.map_err(out_of_quota)?;
                    match self.exchange(request, &token).await {
                        Ok(answer) => return Ok(answer),
                        Err(error) if error.code() == "ExpiredAuthenticationToken" && !renewed => {
                            self.tokens.discard(&token).await;
                            renewed = true;
                            continue;
                        }
                        Err(error) => error,
                    }
                }
                Err(error) => error,
            };
            let backoff = FIRST_BACKOFF * 2u32.pow(failures.min(7));
            let pause = error.retry_after.unwrap_or_default().max(backoff);
            match error.kind() {
                ErrorKind::Throttled => {
                    let by_gateway = error.code() == "SubscriptionRequestsThrottled";
                    let quota = quotas.provider.as_ref().filter(|_| !by_gateway);
                    self.limiter.close(quota.unwrap_or(&quotas.gateway), pause);
                }
                ErrorKind::Transient if failures < TRANSIENT_RETRIES => {}
                _ => return Err(error),
            }
            if Instant::now() + pause >= deadline {
                return Err(error);
            }
            failures += 1;
            sleep(pause).await;
        }
    }

    async fn exchange(&self, request: &Request<'_>, token: &Secret) -> Result<Answer, ArmError> {
        let (method, name) = match request.verb {
            Verb::Delete => (Method::DELETE, "DELETE"),
            Verb::Get | Verb::List | Verb::Poll => (Method::GET, "GET"),
        };
        let mut builder = self
            .http
            .request(method, request.url.clone())
            .bearer_auth(token.secret());
        if let Some(etag) = request.if_match {
            builder = builder.header(IF_MATCH, etag);
        }
        let _slot = self.in_flight.acquire().await;
        let result = self.receive(builder).await;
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

    async fn receive(&self, request: reqwest::RequestBuilder) -> Result<Answer, ArmError> {
        let unreachable = |error: reqwest::Error| {
            let message = format!(
                "cannot reach {}: {}",
                self.endpoint,
                root_cause(&error.without_url())
            );
            ArmError::new(ErrorKind::Transient, "Unreachable", message)
        };
        let mut response = request.send().await.map_err(unreachable)?;
        let mut answer = Answer {
            status: response.status().as_u16(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
        };
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            if answer.body.len() + chunk.len() > MAX_BODY_MIB << 20 {
                return Err(ArmError::malformed(format!(
                    "it is larger than {MAX_BODY_MIB} MiB"
                )));
            }
            answer.body.extend_from_slice(&chunk);
        }
        if response.status().is_success() {
            return Ok(answer);
        }
        let mut error = ArmError::from_answer(answer.status, &answer.body);
        error.retry_after = answer.retry_after();
        Err(error)
    }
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
