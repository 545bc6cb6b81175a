//! Every request to the API server passes here. It is timed as a whole, and sent again if its
//! connection drops, the server sheds load, or its credentials have to be renewed.

#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use downshift_core::backoff::Backoff;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, Request, Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use crate::KubeError;
use crate::connector::Fault;
use crate::credentials::{Credentials, Origin, Session};
use crate::lanes::Lanes;
use crate::resend::{Doubt, Outgoing};

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// Ten tries in a little over three seconds.
const RETRIES_AFTER_DROPS: u32 = 9;
const AFTER_A_DROP: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
/// An address that has never answered is more likely wrong than unlucky. This allows two connect timeouts.
const FIRST_CONTACT: Duration = Duration::from_secs(15);
/// As in client-go.
const RETRIES_WHEN_SHED: u32 = 10;
const LONGEST_RETRY_AFTER: u64 = 10;

/// What has become of the requests so far.
#[derive(Default)]
pub(crate) struct Contact {
    was_made: AtomicBool,
    /// Rung when a request ends with no answer.
    pub lost: Notify,
}

impl Contact {
    /// Whether the kubeconfig has been seen to lead to a server, so that it is not at fault.
    pub fn was_made(&self) -> bool {
        self.was_made.load(Ordering::Relaxed)
    }

    fn note(&self, is_made: bool) {
        self.was_made.fetch_or(is_made, Ordering::Relaxed);
    }
}

pub(crate) struct Transport {
    credentials: Arc<Credentials>,
    timeout: Duration,
    lanes: Lanes,
    pub contact: Arc<Contact>,
}

fn header(response: &Response<Body>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

fn is_json(response: &Response<Body>) -> bool {
    header(response, CONTENT_TYPE).is_some_and(|kind| kind.contains("json"))
}

/// How long to wait, if the request was turned away before anything was done, so that even a write
/// may be sent again. That refusal is plain text. A 429 with a `Status` comes from one kind's storage,
/// and for ever if its conversion webhook is down, so the reader tries another version instead.
fn wait_asked_for(response: &Response<Body>) -> Option<Duration> {
    let is_shed = response.status() == StatusCode::TOO_MANY_REQUESTS && !is_json(response);
    let seconds = header(response, RETRY_AFTER).and_then(|it| it.parse::<u64>().ok());
    is_shed.then(|| Duration::from_secs(seconds.unwrap_or(1).min(LONGEST_RETRY_AFTER)))
}

fn failure(why: impl ToString) -> kube::Error {
    kube::Error::Service(why.to_string().into())
}

impl Transport {
    pub fn new(
        config: Config,
        origin: Option<Origin>,
        timeout: Option<Duration>,
    ) -> Result<Self, KubeError> {
        let timeout = timeout.unwrap_or(REQUEST_TIMEOUT);
        Ok(Self {
            credentials: Arc::new(Credentials::new(config, origin, timeout)?),
            timeout,
            lanes: Lanes::default(),
            contact: Arc::default(),
        })
    }

    /// Gets the first credentials outside any request's time, since a person may have to log in.
    pub async fn sign_in(&self) -> Result<(), KubeError> {
        self.credentials.session().await.map(drop)
    }

    pub fn into_client(self) -> Client {
        let (namespace, transport) = (self.credentials.namespace().to_owned(), Arc::new(self));
        let send = move |request: Request<Body>| {
            let transport = transport.clone();
            async move {
                let answer = transport.send(request).await;
                if answer.is_err() {
                    transport.contact.lost.notify_one();
                }
                answer
            }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    async fn send(&self, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        let (doubt, deadline) = (Doubt::about(&mut request), Instant::now() + self.timeout);
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?.into();
        let request = Outgoing { head, body };
        let answer = self.persist(&request, &doubt, deadline).await?;
        let unknown =
            || failure("the connection dropped, and the write may or may not have been made");
        // So fails the test in a JSON patch that has been applied.
        if doubt.is_raised() && answer.status() == StatusCode::UNPROCESSABLE_ENTITY {
            return Err(unknown());
        }
        // The conflict may be with its own first try. Told of it, the ledger would make its edit twice.
        let is_in_doubt = doubt.is_raised() && answer.status() == StatusCode::CONFLICT;
        let Some(read) = is_in_doubt.then(|| request.read_back()).flatten() else {
            return Ok(answer);
        };
        let (head, body) = self.persist(&read, &doubt, deadline).await?.into_parts();
        let stored = body.collect_bytes().await?;
        match head.status {
            StatusCode::OK if request.is_stored_as(&stored) => {
                Ok(Response::from_parts(head, stored.into()))
            }
            StatusCode::OK | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(answer),
            _ => Err(unknown()),
        }
    }

    async fn persist(
        &self,
        request: &Outgoing,
        doubt: &Doubt,
        deadline: Instant,
    ) -> kube::Result<Response<Body>> {
        let (started, mut drops, mut sheds, mut was_refused) = (Instant::now(), 0, 0, false);
        loop {
            let session = timeout_at(deadline, self.credentials.session()).await;
            let session =
                session.map_err(|_| failure("the credentials were not renewed in time"))?;
            let session = session.map_err(failure)?;
            let exchange = (self.lanes).carry(&request.head, self.try_once(&session, request));
            let answer = timeout_at(deadline, exchange).await;
            let answer = answer.map_err(|_| failure("the API server did not answer in time"))?;
            let fault = match &answer {
                // A gateway's way to say that its own connection dropped.
                Ok(it) if it.status() == StatusCode::BAD_GATEWAY => Some(Fault::Broken),
                Ok(_) => None,
                Err(error) => Some(Fault::of(error)),
            };
            if fault == Some(Fault::Broken) {
                self.contact.note(true);
                doubt.raise();
            }
            let wait = match (fault, &answer) {
                (Some(Fault::Lasting), _) => None,
                (Some(Fault::Broken), _) if !request.may_repeat() => None,
                // Nothing is done before authentication, so any request may be sent again.
                (None, Ok(it)) if it.status() == StatusCode::UNAUTHORIZED => {
                    let is_first = !std::mem::replace(&mut was_refused, true);
                    (is_first && self.credentials.discard(&session)).then_some(Duration::ZERO)
                }
                (None, Ok(it)) => {
                    let wait = wait_asked_for(it).filter(|_| sheds < RETRIES_WHEN_SHED);
                    sheds += 1;
                    wait
                }
                _ => {
                    let has_hope = self.contact.was_made() || started.elapsed() < FIRST_CONTACT;
                    drops += 1;
                    (has_hope && drops <= RETRIES_AFTER_DROPS)
                        .then(|| AFTER_A_DROP.after(drops - 1))
                }
            };
            let Some(wait) = wait.filter(|wait| Instant::now() + *wait < deadline) else {
                return answer;
            };
            drop(answer);
            sleep(wait).await;
        }
    }

    /// Reads the whole answer, or a drop in its middle would reach the caller.
    async fn try_once(
        &self,
        session: &Session,
        request: &Outgoing,
    ) -> kube::Result<Response<Body>> {
        let response = session.send(request.copy()).await?;
        let status = response.status();
        let is_busy = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        self.contact.note(is_busy || is_json(&response));
        if request.is_stream() && status.is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(
            head,
            body.collect_bytes().await?.into(),
        ))
    }
}
