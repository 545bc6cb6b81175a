use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Hands out the tokens 1, 2 and so on, and hangs after `last`.
pub(crate) struct Numbered {
    runs: AtomicUsize,
    expires: Option<Timestamp>,
    last: usize,
}

#[async_trait]
impl Source for Numbered {
    async fn fetch(&self) -> Result<Grant, KubeError> {
        let run = self.runs.fetch_add(1, Ordering::Relaxed) + 1;
        if run > self.last {
            tokio::time::sleep(Duration::from_mins(1)).await;
            return Err(KubeError::Setup(format!("run {run} hung")));
        }
        Ok(Grant {
            token: bearer(&run.to_string()),
            expires: self.expires,
            ..Grant::default()
        })
    }
}

impl Numbered {
    pub fn credentials(
        client: Client,
        expires: Option<Timestamp>,
        last: usize,
    ) -> Arc<Credentials> {
        let runs = AtomicUsize::new(0);
        Arc::new(Credentials {
            source: Some(Box::new(Self {
                runs,
                expires,
                last,
            })),
            config: Config::new(http::Uri::from_static("https://127.0.0.1")),
            client,
            state: Mutex::default(),
        })
    }
}

fn unused_client() -> Client {
    let refuse = |_| async { Err::<Response<Body>, _>("it was asked") };
    Client::new(tower::service_fn(refuse), "default")
}

async fn token_at(credentials: &Arc<Credentials>, now: Timestamp) -> String {
    match credentials.session_at(now).await {
        Ok(session) => session.token.as_ref().unwrap().to_str().unwrap().to_owned(),
        Err(error) => error.to_string(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_is_renewed_ahead_and_serves_while_its_source_hangs() {
    let now = Timestamp::now();
    let (late, end) = (now + HOUR - RENEW_AHEAD, now + HOUR);
    let credentials = Numbered::credentials(unused_client(), Some(end), 2);
    let token = async |at| token_at(&credentials, at).await;
    let at_once = tokio::join!(token(now), token(now));
    assert_eq!(at_once, ("Bearer 1".into(), "Bearer 1".into()));
    assert_eq!(token(late).await, "Bearer 1");
    tokio::time::sleep(Duration::from_secs(1)).await;
    for _ in 0..3 {
        assert_eq!(token(late).await, "Bearer 2");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    assert_eq!(token(end).await, "run 3 hung");
    assert_eq!(token(end).await, "run 3 hung");
    tokio::time::sleep(PAUSE.unsigned_abs()).await;
    assert_eq!(token(end).await, "run 4 hung");
}

#[tokio::test]
async fn many_refusals_of_one_token_renew_it_once() {
    let credentials = Numbered::credentials(unused_client(), None, usize::MAX);
    let first = credentials.session().await.unwrap();
    for _ in 0..2 {
        assert!(credentials.discard(&first));
        assert_eq!(
            token_at(&credentials, Timestamp::now() + HOUR).await,
            "Bearer 2"
        );
    }
}

#[tokio::test]
async fn a_token_that_has_expired_by_this_clock_is_still_tried() {
    let now = Timestamp::now();
    let grant = Grant {
        expires: Some(now - HOUR),
        ..Grant::default()
    };
    let session = Session::new(unused_client(), grant, now);
    assert_eq!(
        (session.expires, session.renew_at),
        (now + PAUSE, now + PAUSE)
    );
}
