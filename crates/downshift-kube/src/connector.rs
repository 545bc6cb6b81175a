//! Connections to the API server, direct or through a proxy, and the ways in which they fail.

use std::error::Error;
use std::io;
use std::time::Duration;

use http::Uri;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use crate::KubeError;
use crate::contain::contained;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A burst opens dozens of connections, where the requests in between need a few.
const IDLE_TIMEOUT: Duration = Duration::from_secs(8);
/// A connection keeps the largest buffer that it ever needed. An answer's headers must fit in it.
const READ_BUFFER: usize = 64 << 10;

// hyper-util does not export these by name.
type TunnelError = <Tunnel<HttpConnector> as Service<Uri>>::Error;
type SocksError = <SocksV5<HttpConnector> as Service<Uri>>::Error;

/// A client that sends each request once.
pub(crate) fn client(mut config: Config) -> Result<Client, KubeError> {
    config.default_retry = false;
    config.connect_timeout = Some(CONNECT_TIMEOUT);
    let build = || {
        let client = match config.proxy_url.as_ref().map(socks_with_password) {
            None => over(&config, tcp()),
            Some(Some(socks)) => over(&config, socks),
            Some(None) => Client::try_from(config),
        };
        client.map_err(KubeError::from)
    };
    contained(build).unwrap_or_else(|| {
        let why = "the token of its credential plugin has a line break or another character that \
                   a header cannot hold";
        Err(KubeError::Setup(why.to_owned()))
    })
}

/// Nagle's algorithm would hold a connection's first request for the server's delayed ACK, 40 ms.
fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp
}

fn socks_with_password(proxy: &Uri) -> Option<SocksV5<HttpConnector>> {
    let is_socks = matches!(proxy.scheme_str()?, "socks5" | "socks5h");
    let (login, _) = (proxy.authority()?.as_str().rsplit_once('@')).filter(|_| is_socks)?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some(SocksV5::new(proxy.clone(), tcp()).with_auth(decoded(user), decoded(password)))
}

/// `kube` builds the same, but takes no options for the socket and tells a SOCKS proxy no password.
fn over<C>(config: &Config, connector: C) -> kube::Result<Client>
where
    C: Service<Uri, Response = TokioIo<TcpStream>> + Clone + Send + Sync + 'static,
    C::Future: Send,
    C::Error: Into<BoxError>,
{
    let connector = config.rustls_https_connector_with_connector(connector)?;
    let mut connector = TimeoutConnector::new(connector);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    let pool = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_max_buf_size(READ_BUFFER)
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(DecompressionLayer::new().gzip(!config.disable_compression))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
}

/// Why a try got no whole answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// A certificate or a password was refused. Trying the password again could lock its account.
    Lasting,
    /// No connection was made, so nothing was sent.
    Unsent,
    /// The request may have arrived.
    Broken,
}

impl Fault {
    pub fn of(error: &kube::Error) -> Self {
        // An `io::Error` leaves the error that it wraps out of its sources.
        let causes =
            std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| match error
                .downcast_ref::<io::Error>(
            ) {
                Some(error) => error.get_ref().map(|it| it as &(dyn Error + 'static)),
                None => error.source(),
            });
        let has = |test: fn(&(dyn Error + 'static)) -> bool| causes.clone().any(test);
        if has(|it| it.is::<AuthError>()) {
            Self::Lasting
        } else if !has(|it| it.downcast_ref().is_some_and(legacy::Error::is_connect)) {
            Self::Broken
        } else if has(is_refusal) {
            Self::Lasting
        } else {
            Self::Unsent
        }
    }
}

fn is_refusal(cause: &(dyn Error + 'static)) -> bool {
    let is_tls = |it: &io::Error| it.kind() == io::ErrorKind::InvalidData;
    cause.downcast_ref().is_some_and(is_tls)
        || matches!(
            cause.downcast_ref::<TunnelError>(),
            Some(TunnelError::ProxyAuthRequired)
        )
        // hyper-util does not export the variants of this one.
        || matches!(cause.downcast_ref::<SocksError>(), Some(SocksError::V5(why)) if format!("{why:?}").starts_with("Auth"))
}
