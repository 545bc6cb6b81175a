//! An unreliable network, or a proxy, in front of the lab's API server. It connects to nothing else.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::Scene;
use crate::crash::{Proxy, Turnstile};

/// How a client reaches the API server. A login is `USER:PASSWORD`, or empty for none.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// The relay stands for the server, and passes TLS through.
    Tls,
    /// The same without TLS, so that the relay can read the requests. They are the scene's user's.
    Plain,
    /// `CONNECT`, by RFC 9110.
    HttpProxy(&'static str),
    /// By RFC 1928 and RFC 1929.
    Socks5(&'static str),
}

/// What befalls one connection.
#[derive(Clone, Copy, Debug)]
pub enum Cut {
    AtOnce,
    /// Once the server has sent more than this many bytes.
    After(usize),
    /// On [`Route::Plain`]: each write takes effect and gets no answer, until it is sent again.
    AnswersToWrites,
    /// On [`Route::Plain`]: nothing is answered any more once a request has these words.
    HangAt(&'static str),
    /// On [`Route::Plain`]: once a request has these words, what the server sends comes seconds late.
    LagAt(&'static str),
}

const LAG: Duration = Duration::from_secs(14);

/// It stops when it is dropped.
pub struct Relay {
    kubeconfig: Value,
    shared: Arc<Shared>,
    server: AbortHandle,
    _front: Option<Proxy>,
}

struct Shared {
    route: Route,
    upstream: SocketAddr,
    connections: AtomicUsize,
    cuts: AtomicUsize,
    is_hung: AtomicBool,
    /// The request lines of the writes whose answers were lost.
    unanswered: Mutex<HashSet<String>>,
}

impl Scene {
    /// `plan` is given the number of each connection, from 0.
    #[track_caller]
    pub fn relay(&self, route: Route, plan: fn(usize) -> Option<Cut>) -> Relay {
        self.must(Relay::open(self, route, plan))
    }
}

impl Relay {
    async fn open(scene: &Scene, route: Route, plan: fn(usize) -> Option<Cut>) -> Result<Self> {
        let front = match route {
            Route::Plain => {
                let turnstile = Arc::new(Turnstile::default());
                turnstile.unlock();
                Some(Proxy::open(scene, turnstile).await?)
            }
            _ => None,
        };
        let url = front
            .as_ref()
            .map_or(scene.plane().api.url(), |it| it.url.as_str());
        let (scheme, upstream) = url.split_once("://").context("not a URL")?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let proxy = |scheme, login: &str| {
            let encoded = login.replace('@', "%40") + if login.is_empty() { "" } else { "@" };
            ("proxy-url", format!("{scheme}://{encoded}{address}"))
        };
        let (field, value) = match route {
            Route::Tls | Route::Plain => ("server", format!("{scheme}://{address}")),
            Route::HttpProxy(login) => proxy("http", login),
            Route::Socks5(login) => proxy("socks5", login),
        };
        let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(scene.kubeconfig())?)?;
        kubeconfig["clusters"][0]["cluster"][field] = json!(value);
        let shared = Arc::new(Shared {
            route,
            upstream: upstream.parse()?,
            connections: AtomicUsize::new(0),
            cuts: AtomicUsize::new(0),
            is_hung: AtomicBool::new(false),
            unanswered: Mutex::default(),
        });
        let serving = shared.clone();
        let server = tokio::spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                let cut = plan(serving.connections.fetch_add(1, Ordering::Relaxed));
                open.spawn(serving.clone().serve(client, cut));
            }
        });
        Ok(Self {
            kubeconfig,
            shared,
            server: server.abort_handle(),
            _front: front,
        })
    }

    /// The scene's, by way of the relay.
    pub fn kubeconfig(&self) -> Value {
        self.kubeconfig.clone()
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    pub fn cuts(&self) -> usize {
        self.shared.cuts.load(Ordering::Relaxed)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.server.abort();
    }
}

/// As many bytes as the first one says.
async fn counted(client: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

impl Shared {
    async fn serve(self: Arc<Self>, mut client: TcpStream, cut: Option<Cut>) -> Result<()> {
        if !matches!(cut, Some(Cut::AtOnce)) {
            match self.route {
                Route::HttpProxy(login) => self.greet_http(&mut client, login).await?,
                Route::Socks5(login) => self.greet_socks(&mut client, login).await?,
                Route::Tls | Route::Plain => {}
            }
            self.carry(&mut client, cut).await?;
        }
        self.cuts.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }

    async fn greet_http(&self, client: &mut TcpStream, login: &str) -> Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(client.read_u8().await?.into());
        }
        let proof = format!("Basic {}\r\n", BASE64_STANDARD.encode(login));
        let status = if !login.is_empty() && !head.contains(&proof) {
            "407 Proxy Authentication Required"
        } else if !head.starts_with(&format!("CONNECT {} ", self.upstream)) {
            "403 Forbidden"
        } else {
            "200 OK"
        };
        let answer = format!("HTTP/1.1 {status}\r\n\r\n");
        client.write_all(answer.as_bytes()).await?;
        ensure!(status == "200 OK", status);
        Ok(())
    }

    async fn greet_socks(&self, client: &mut TcpStream, login: &str) -> Result<()> {
        ensure!(client.read_u8().await? == 5, "not SOCKS5");
        let method = if login.is_empty() { 0 } else { 2 };
        let is_offered = counted(client).await?.contains(&method);
        client
            .write_all(&[5, if is_offered { method } else { 0xff }])
            .await?;
        ensure!(is_offered, "no acceptable method");
        if !login.is_empty() {
            client.read_u8().await?;
            let given = [counted(client).await?, counted(client).await?].join(&b':');
            let is_wrong = given != login.as_bytes();
            client.write_all(&[1, is_wrong.into()]).await?;
            ensure!(!is_wrong, "wrong password");
        }
        let (mut request, [high, low]) = ([0; 10], self.upstream.port().to_be_bytes());
        client.read_exact(&mut request).await?;
        let is_allowed = request == [5, 1, 0, 1, 127, 0, 0, 1, high, low];
        let reply = if is_allowed { 0 } else { 2 };
        client
            .write_all(&[5, reply, 0, 1, 0, 0, 0, 0, 0, 0])
            .await?;
        ensure!(is_allowed, "not the API server");
        Ok(())
    }

    /// Whether these bytes start a write that has not just been sent before.
    fn is_new_write(&self, text: &str) -> bool {
        let line = text.lines().next().unwrap_or_default();
        let is_write = ["POST /", "PUT /", "PATCH /", "DELETE /"]
            .iter()
            .any(|it| line.starts_with(it));
        // Reviews store nothing, and many share one line.
        let is_review = line.contains("reviews");
        let mut unanswered = self.unanswered.lock();
        is_write && !is_review && !unanswered.remove(line) && unanswered.insert(line.to_owned())
    }

    /// `Ok` when it is time to cut, and an error when either end has closed.
    async fn carry(&self, client: &mut TcpStream, cut: Option<Cut>) -> Result<()> {
        let mut server = TcpStream::connect(self.upstream).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let mut allowance = match cut {
            Some(Cut::After(bytes)) => bytes,
            _ => usize::MAX,
        };
        let mut lags = false;
        let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        loop {
            tokio::select! {
                read = client.read(&mut up) => {
                    let bytes = &up[..read?];
                    ensure!(!bytes.is_empty(), "the client closed");
                    let text = || String::from_utf8_lossy(bytes);
                    match cut {
                        Some(Cut::AnswersToWrites) if self.is_new_write(&text()) => allowance = 0,
                        Some(Cut::HangAt(words)) if text().contains(words) => {
                            self.is_hung.store(true, Ordering::Relaxed);
                        }
                        Some(Cut::LagAt(words)) if text().contains(words) => {
                            lags = true;
                            self.cuts.fetch_add(1, Ordering::Relaxed);
                        }
                        _ => {}
                    }
                    if !self.is_hung.load(Ordering::Relaxed) {
                        server.write_all(bytes).await?;
                    }
                }
                read = server.read(&mut down) => {
                    let mut length = read?;
                    ensure!(length > 0, "the server closed");
                    if lags {
                        sleep(LAG).await;
                        // What came meanwhile goes along, so that the delays do not add up.
                        length += server.try_read(&mut down[length..]).unwrap_or(0);
                    }
                    client.write_all(&down[..length.min(allowance)]).await?;
                    let Some(left) = allowance.checked_sub(length) else { return Ok(()) };
                    allowance = left;
                }
            }
        }
    }
}
