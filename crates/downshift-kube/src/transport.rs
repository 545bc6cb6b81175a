//! What client-go does for every request and `kube` does differently: it waits when the API server
//! sheds load, and it trims the token in a file.

use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Request, Response, StatusCode};
use kube::client::Body;
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::KubeError;
use crate::contain::contained;

/// As in client-go. The caller's timeout bounds the waits.
const RETRIES: usize = 10;
const TOKEN_TRUSTED_FOR: Duration = Duration::from_mins(1);

/// A token that is replaced while downshift runs, as a pod's is.
struct TokenFile {
    path: String,
    last_read: Mutex<(Instant, HeaderValue)>,
}

impl TokenFile {
    fn read(path: &str) -> Result<HeaderValue, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let token = Some(text.trim()).filter(|token| !token.is_empty());
        let header = token.and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
        let mut header = header.ok_or("it does not hold one token")?;
        header.set_sensitive(true);
        Ok(header)
    }

    fn open(path: String) -> Result<Self, KubeError> {
        match Self::read(&path) {
            Ok(header) => Ok(Self {
                path,
                last_read: Mutex::new((Instant::now(), header)),
            }),
            // The path is not shown, since the token itself is sometimes put there.
            Err(why) => Err(KubeError::Setup(format!(
                "the file in its `tokenFile` cannot be read: {why}"
            ))),
        }
    }

    /// The last good token serves while the file cannot be read.
    fn header(&self, now: Instant) -> HeaderValue {
        let (read_at, header) = &mut *self.last_read.lock();
        if now >= *read_at + TOKEN_TRUSTED_FOR
            && let Ok(fresh) = Self::read(&self.path)
        {
            (*read_at, *header) = (now, fresh);
        }
        header.clone()
    }
}

/// How long to wait, if the request was turned away before anything was done, so that even a write
/// may be sent again. That refusal is plain text. A 429 with a `Status` comes from one kind's storage,
/// and for ever if its conversion webhook is down, so the reader tries another version instead.
fn wait_asked_for(response: &Response<Body>) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let is_shed = response.status() == StatusCode::TOO_MANY_REQUESTS
        && header(CONTENT_TYPE).is_none_or(|kind| !kind.contains("json"));
    let seconds: u16 = header(RETRY_AFTER).filter(|_| is_shed)?.parse().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

async fn send_patiently(inner: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect_bytes().await?;
    let send = || inner.send(Request::from_parts(head.clone(), body.clone().into()));
    for _ in 0..RETRIES {
        let response = send().await?;
        let Some(wait) = wait_asked_for(&response) else {
            return Ok(response);
        };
        drop(response);
        sleep(wait).await;
    }
    send().await
}

fn wrap(inner: Client, token: Option<TokenFile>) -> Client {
    let (namespace, token) = (inner.default_namespace().to_owned(), Arc::new(token));
    let send = move |mut request: Request<Body>| {
        if let Some(token) = &*token {
            let header = token.header(Instant::now());
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        send_patiently(inner.clone(), request)
    };
    Client::new(tower::service_fn(send), namespace)
}

pub(crate) fn client(mut config: Config) -> Result<Client, KubeError> {
    config.default_retry = false;
    let user = &mut config.auth_info;
    let token = match user.token_file.take().map(TokenFile::open) {
        Some(Ok(file)) => {
            (user.token, user.exec) = (None, None);
            Some(file)
        }
        Some(Err(error)) if user.token.is_none() => return Err(error),
        _ => None,
    };
    let inner = contained(|| Client::try_from(config).map_err(KubeError::from)).ok_or_else(|| {
        let why = "the token of its credential plugin has a line break or another character that \
                   a header cannot hold";
        KubeError::Setup(why.to_owned())
    })?;
    Ok(wrap(inner?, token))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use kube::config::ExecConfig;

    use super::*;

    /// Sends one write to a server that refuses the first `refusals`. Returns its outcome, and how
    /// often it arrived.
    async fn write(refusals: usize, content_type: &'static str) -> (bool, usize) {
        let bodies = Arc::new(Mutex::new(Vec::new()));
        let seen = bodies.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            let seen = seen.clone();
            async move {
                let body = request.into_body().collect_bytes().await.unwrap();
                seen.lock().push(body);
                let status = if seen.lock().len() > refusals {
                    200
                } else {
                    429
                };
                let response = Response::builder()
                    .status(status)
                    .header(CONTENT_TYPE, content_type)
                    .header(RETRY_AFTER, "0");
                Ok::<_, Infallible>(response.body(Body::empty()).unwrap())
            }
        });
        let request = Request::patch("/").body(b"patch".to_vec()).unwrap();
        let client = wrap(Client::new(server, "default"), None);
        let is_ok = client.request_text(request).await.is_ok();
        let bodies = bodies.lock();
        assert!(bodies.iter().all(|body| body == "patch"));
        (is_ok, bodies.len())
    }

    #[tokio::test]
    async fn a_shed_request_is_sent_again_and_one_that_the_storage_refused_is_not() {
        let plain = "text/plain; charset=utf-8";
        assert_eq!(write(3, plain).await, (true, 4));
        assert_eq!(write(usize::MAX, plain).await, (false, 11));
        assert_eq!(write(1, "application/json").await, (false, 1));
    }

    #[test]
    fn a_token_file_is_trimmed_and_read_again_and_its_last_good_token_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("token");
        let open = || TokenFile::open(path.display().to_string());
        std::fs::write(&path, "\u{feff}first\r\n").unwrap();
        let (file, now) = (open().unwrap(), Instant::now());
        assert_eq!(file.header(now), "Bearer first");

        std::fs::write(&path, "second\n").unwrap();
        assert_eq!(file.header(now + TOKEN_TRUSTED_FOR), "Bearer second");
        for bad in ["\n", "two\nsecrets"] {
            std::fs::write(&path, bad).unwrap();
            assert_eq!(file.header(now + TOKEN_TRUSTED_FOR * 3), "Bearer second");
            assert!(open().is_err_and(|error| !error.to_string().contains("secrets")));
        }
    }

    #[tokio::test]
    async fn a_failing_plugin_is_named_and_its_output_is_not_shown() {
        let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", unused.local_addr().unwrap());
        for (command, script, words) in [
            ("/bin/sh", "echo hunter2; exit 3", "/bin/sh failed"),
            ("/bin/sh", "echo 'status: [hunter2'", "no ExecCredential"),
            ("/no/such/plugin", "", "plugin cannot be started"),
        ] {
            let mut config = Config::new(url.parse().unwrap());
            let plugin = serde_json::json!({"command": command, "args": ["-c", script]});
            config.auth_info.exec = Some(serde_json::from_value::<ExecConfig>(plugin).unwrap());
            let message = client(config).err().unwrap().to_string();
            assert!(
                message.contains(words) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }
}
