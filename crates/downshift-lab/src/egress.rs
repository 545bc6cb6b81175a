//! A company's way out: a proxy, and a server whose certificate only its own authority vouches for.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use axum_server::tls_rustls::RustlsConfig;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::Lab;
use crate::control_plane::pki::Authority;

type Log = Arc<Mutex<Vec<String>>>;

/// An HTTP proxy that tunnels to ports of 127.0.0.1, and nowhere else. It stops with its lab.
pub struct Proxy {
    pub url: String,
    targets: Log,
}

impl Proxy {
    /// The `host:port` of every `CONNECT` so far, refused or not.
    pub fn targets(&self) -> Vec<String> {
        self.targets.lock().clone()
    }
}

async fn tunnel(client: TcpStream, targets: Log) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    let target = head.split(' ').nth(1).context("no request")?;
    targets.lock().push(target.to_owned());
    let port = target.strip_prefix("127.0.0.1:").context("refused")?;
    let mut server = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

/// An HTTPS server that keeps each request's body and answers 403. It stops with its lab.
pub struct Recorder {
    pub url: String,
    pub ca_pem: String,
    bodies: Log,
}

impl Recorder {
    pub fn bodies(&self) -> Vec<String> {
        self.bodies.lock().clone()
    }
}

impl Lab {
    #[track_caller]
    pub fn proxy(&self) -> Proxy {
        self.must(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let (url, targets) = (format!("http://{}", listener.local_addr()?), Log::default());
            let log = targets.clone();
            tokio::spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    tokio::spawn(tunnel(client, log.clone()));
                }
            });
            Ok(Proxy { url, targets })
        })
    }

    #[track_caller]
    pub fn recorder(&self) -> Recorder {
        self.must(async {
            let authority = Authority::new()?;
            let issued = authority.server()?;
            let tls = RustlsConfig::from_pem(issued.certificate.into(), issued.key.into()).await?;
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            let (url, bodies) = (
                format!("https://{}", listener.local_addr()?),
                Log::default(),
            );
            let log = bodies.clone();
            let service = axum::Router::new().fallback(move |body: String| async move {
                log.lock().push(body);
                StatusCode::FORBIDDEN
            });
            let server = axum_server::from_tcp_rustls(listener.into_std()?, tls)?;
            tokio::spawn(server.serve(service.into_make_service()));
            Ok(Recorder {
                url,
                ca_pem: authority.certificate,
                bodies,
            })
        })
    }
}
