//! Credentials that change while downshift runs. They are renewed ahead of time, in a task of their
//! own, so that a slow source holds up no request while the old ones still serve.

mod oidc;
mod plugin;
mod saved;
#[cfg(test)]
pub(crate) mod tests;
mod token_file;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use jiff::{SignedDuration, Timestamp};
use kube::client::Body;
use kube::config::AuthInfo;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use self::oidc::Oidc;
use self::plugin::Plugin;
pub(crate) use self::saved::Origin;
use self::token_file::TokenFile;
use crate::{KubeError, connector};

/// Time for a second try after one that hangs.
const RENEW_AHEAD: SignedDuration = SignedDuration::from_mins(2);
/// The least time between renewals, after a failure or when two clocks disagree.
const PAUSE: SignedDuration = SignedDuration::from_secs(1);
/// A short `--request-timeout` is meant for the API server, and a cloud's CLI is slow to start.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// What a source hands out.
#[derive(Default)]
struct Grant {
    token: Option<HeaderValue>,
    /// A certificate and its key, in PEM.
    identity: Option<(String, String)>,
    expires: Option<Timestamp>,
    /// When to ask again, though it does not expire.
    review: Option<Timestamp>,
}

#[async_trait]
trait Source: Send + Sync {
    /// It ends within a bound, and its errors quote no secret.
    async fn fetch(&self) -> Result<Grant, KubeError>;
}

fn bearer(token: &str) -> Option<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}

/// Contexts that share a login take turns: it prompts once, and a refresh token is spent once.
async fn take_turn(login: String) -> OwnedMutexGuard<()> {
    static TURNS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> =
        Mutex::new(BTreeMap::new());
    let turn = TURNS.lock().entry(login).or_default().clone();
    turn.lock_owned().await
}

/// Takes out of `user` what downshift renews itself. `kube` would run a plugin three times, on the
/// runtime's thread and with no limit, and never again after a 401.
fn take_source(
    user: &mut AuthInfo,
    origin: Option<Origin>,
    patience: Duration,
) -> Result<Option<Box<dyn Source>>, KubeError> {
    let (file, plugin) = (user.token_file.take(), user.exec.take());
    let source: Box<dyn Source> = match user.auth_provider.take_if(|it| it.name == "oidc") {
        Some(provider) => Box::new(Oidc::new(provider.config, origin, patience)),
        None if user.auth_provider.is_some() => return Ok(None),
        None if user.username.is_some() && user.password.is_some() => return Ok(None),
        None => match (file.map(TokenFile::open), plugin) {
            (Some(Ok(file)), _) => Box::new(file),
            _ if user.token.is_some() => return Ok(None),
            (Some(Err(error)), _) => return Err(error),
            (None, Some(plugin)) => Box::new(Plugin::new(plugin, patience)),
            (None, None) => return Ok(None),
        },
    };
    (user.token, user.username, user.password) = (None, None, None);
    Ok(Some(source))
}

/// One grant, and the connections that use it.
pub(crate) struct Session {
    client: Client,
    token: Option<HeaderValue>,
    expires: Timestamp,
    renew_at: Timestamp,
}

impl Session {
    fn new(client: Client, grant: Grant, now: Timestamp) -> Self {
        let soonest = now + PAUSE;
        let expires = grant.expires.map_or(Timestamp::MAX, |it| it.max(soonest));
        // A plugin repeats its cached token until nearly the end, so each wait is half of what is left.
        let ahead = (expires.duration_since(now) / 2).min(RENEW_AHEAD);
        Self {
            client,
            token: grant.token,
            expires,
            renew_at: grant.review.unwrap_or(expires - ahead).max(soonest),
        }
    }

    pub async fn send(&self, mut request: Request<Body>) -> kube::Result<Response<Body>> {
        if let Some(token) = &self.token {
            request.headers_mut().insert(AUTHORIZATION, token.clone());
        }
        self.client.send(request).await
    }
}

type Renewed = Result<Arc<Session>, KubeError>;

#[derive(Default)]
struct State {
    current: Option<Arc<Session>>,
    renewal: Option<Shared<BoxFuture<'static, Renewed>>>,
    failure: Option<(Instant, KubeError)>,
}

pub(crate) struct Credentials {
    /// `None` if the kubeconfig's are all there is.
    source: Option<Box<dyn Source>>,
    config: Config,
    client: Client,
    state: Mutex<State>,
}

impl Credentials {
    pub fn new(
        mut config: Config,
        origin: Option<Origin>,
        timeout: Duration,
    ) -> Result<Self, KubeError> {
        let source = take_source(&mut config.auth_info, origin, timeout.max(LEAST_PATIENCE))?;
        Ok(Self {
            source,
            client: connector::client(config.clone())?,
            config,
            state: Mutex::default(),
        })
    }

    pub fn namespace(&self) -> &str {
        &self.config.default_namespace
    }

    pub async fn session(self: &Arc<Self>) -> Renewed {
        self.session_at(Timestamp::now()).await
    }

    /// By the wall clock, which runs on while a laptop sleeps.
    async fn session_at(self: &Arc<Self>, now: Timestamp) -> Renewed {
        let renewal = {
            let mut state = self.state.lock();
            let usable = state.current.clone().filter(|it| now < it.expires);
            let failure =
                (state.failure.clone()).filter(|it| it.0.elapsed() < PAUSE.unsigned_abs());
            let mut renewal = || state.renewal.get_or_insert_with(|| self.renew()).clone();
            match (usable, failure) {
                (Some(session), failure) => {
                    if now >= session.renew_at && failure.is_none() {
                        drop(renewal());
                    }
                    return Ok(session);
                }
                (None, Some((_, error))) => return Err(error),
                (None, None) => renewal(),
            }
        };
        renewal.await
    }

    /// After a 401. Says whether another session can be had.
    pub fn discard(&self, refused: &Arc<Session>) -> bool {
        self.state
            .lock()
            .current
            .take_if(|it| Arc::ptr_eq(it, refused));
        self.source.is_some()
    }

    /// It runs to its end even if every request that waits for it gives up.
    fn renew(self: &Arc<Self>) -> Shared<BoxFuture<'static, Renewed>> {
        let credentials = self.clone();
        let task = tokio::spawn(async move {
            let renewed = credentials.open_session().await;
            let mut state = credentials.state.lock();
            state.renewal = None;
            // No request fails yet, so nobody would hear of it otherwise.
            if let (Err(why), Some(_), None) = (&renewed, &state.current, &state.failure) {
                tracing::warn!(%why, "cannot renew the credentials; will try again");
            }
            match &renewed {
                Ok(session) => (state.current, state.failure) = (Some(session.clone()), None),
                Err(error) => state.failure = Some((Instant::now(), error.clone())),
            }
            renewed
        });
        let stopped = |_| Err(KubeError::Transient("the sign-in was stopped".to_owned()));
        task.map(move |ended| ended.unwrap_or_else(stopped))
            .boxed()
            .shared()
    }

    async fn open_session(&self) -> Renewed {
        let mut grant = match &self.source {
            Some(source) => source.fetch().await?,
            None => Grant::default(),
        };
        // A certificate belongs to a connection, so a new one needs new connections.
        let client = match grant.identity.take() {
            Some((certificate, key)) => {
                let mut config = self.config.clone();
                let user = &mut config.auth_info;
                user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
                connector::client(config).map_err(|_| {
                    let why = "the credential plugin's certificate or key cannot be used";
                    KubeError::Setup(why.to_owned())
                })?
            }
            None => self.client.clone(),
        };
        Ok(Arc::new(Session::new(client, grant, Timestamp::now())))
    }
}
