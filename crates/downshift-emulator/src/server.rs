//! The HTTPS front of Entra and ARM.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::{BoxError, ServiceExt, http};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use tokio::runtime::{Builder, Runtime};

use crate::entra::Directory;
use crate::id::guid;
use crate::message::Request;
use crate::pipeline::valid_token;
use crate::{ArmError, Method, Reply, Subscription};

const MAX_BODY_BYTES: usize = 1 << 20;

/// Serves on a free loopback port until it is dropped. It has its own runtime, so it can be
/// started from any thread and kept in a `static` that many tests share.
pub struct Emulator {
    cloud: Arc<Cloud>,
    ca_pem: String,
    runtime: Option<Runtime>,
}

struct Cloud {
    endpoint: String,
    directory: Arc<Mutex<Directory>>,
    subscriptions: Mutex<HashMap<String, Subscription>>,
}

impl Emulator {
    pub fn start() -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
        listener.set_nonblocking(true)?;
        let cloud = Arc::new(Cloud {
            endpoint: format!("https://{}", listener.local_addr()?),
            directory: Arc::default(),
            subscriptions: Mutex::default(),
        });
        let (ca_pem, certificate, key) = certificates()?;
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("azure-emulator")
            .enable_all()
            .build()?;
        let (report, started) = std::sync::mpsc::channel();
        let served = cloud.clone();
        runtime.spawn(async move {
            let tls = RustlsConfig::from_der(vec![certificate], key).await;
            let server = tls.and_then(|tls| {
                Ok(axum_server::from_tcp(listener)?
                    .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)))
            });
            match server {
                Ok(server) => {
                    report.send(Ok(())).ok();
                    let service = tower::service_fn(move |request| answer(served.clone(), request));
                    server.serve(service.into_make_service()).await.ok()
                }
                Err(error) => report.send(Err(error)).ok(),
            }
        });
        let emulator = Emulator {
            cloud,
            ca_pem,
            runtime: Some(runtime),
        };
        started.recv()?.context("cannot serve TLS")?;
        Ok(emulator)
    }

    /// `https://127.0.0.1:{port}`, which is both the authority host and the ARM endpoint.
    pub fn endpoint(&self) -> &str {
        &self.cloud.endpoint
    }

    /// The certificate to trust, as for a file that `SSL_CERT_FILE` names.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// A new, empty subscription in a tenant of its own.
    pub fn subscription(&self) -> Subscription {
        self.subscription_in(&guid())
    }

    /// A new, empty subscription in this tenant, whose principals can be given roles in it.
    pub fn subscription_in(&self, tenant_id: &str) -> Subscription {
        let subscription = Subscription::new(
            guid(),
            tenant_id,
            self.endpoint(),
            self.cloud.directory.clone(),
        );
        self.cloud
            .subscriptions
            .lock()
            .insert(subscription.id().into(), subscription.clone());
        subscription
    }

    /// Closes the port and every connection. Subscriptions can still be inspected.
    pub fn stop(self) {}
}

impl Drop for Emulator {
    fn drop(&mut self) {
        // A runtime may not be dropped inside another, so a thread of its own waits for it.
        if let Some(runtime) = self.runtime.take() {
            std::thread::spawn(move || runtime.shutdown_timeout(std::time::Duration::from_secs(1)))
                .join()
                .ok();
        }
    }
}

/// A new authority as PEM, and the server's certificate and key as DER.
fn certificates() -> Result<(String, Vec<u8>, Vec<u8>)> {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, format!("Azure emulator CA {}", guid()));
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let authority_key = KeyPair::generate()?;
    let ca_pem = authority.self_signed(&authority_key)?.pem();

    let mut server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    server
        .distinguished_name
        .push(DnType::CommonName, "Azure emulator");
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    server.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = server.signed_by(&key, &Issuer::new(authority, authority_key))?;
    Ok((ca_pem, certificate.der().to_vec(), key.serialize_der()))
}

/// An error closes the connection without a reply.
async fn answer<B>(
    cloud: Arc<Cloud>,
    request: http::Request<B>,
) -> Result<http::Response<Body>, BoxError>
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (head, body) = request.into_parts();
    let body = to_bytes(Body::new(body), MAX_BODY_BYTES).await?;
    let reply = cloud
        .dispatch(&head, &body)
        .await
        .ok_or("the reply is dropped")?;
    let response = reply.headers.iter().fold(
        http::Response::builder().status(reply.status),
        |response, (name, value)| response.header(name, value),
    );
    Ok(response.body(reply.body.into())?)
}

impl Cloud {
    async fn dispatch(&self, head: &http::request::Parts, body: &[u8]) -> Option<Reply> {
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
        let target = head
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let request = Request {
            id: Some(guid()),
            ..Request::new(head.method.clone(), target, header("if-match"))
        };
        let id = match request.key.split('/').collect::<Vec<_>>()[1..] {
            [tenant, "oauth2", "v2.0", "token"] if request.method == Method::POST => {
                return Some(
                    self.directory
                        .lock()
                        .sign_in(&self.endpoint, tenant, body)
                        .unwrap_or_else(|error| error.reply()),
                );
            }
            [tenant, "v2.0", ".well-known", "openid-configuration"] => {
                return Some(self.directory.lock().discovery(&self.endpoint, tenant));
            }
            ["subscriptions", id, ..] => id,
            _ => return Some(ArmError::HtmlNotFound.reply(&request.path)),
        };
        let token = header("authorization").and_then(|value| self.directory.lock().token(value));
        let Some(subscription) = self.subscriptions.lock().get(id).cloned() else {
            let error = if uuid::Uuid::try_parse(id).is_ok() {
                ArmError::SubscriptionNotFound
            } else {
                ArmError::InvalidSubscriptionId
            };
            return Some(
                valid_token(&request, token.as_ref())
                    .err()
                    .unwrap_or_else(|| error.reply(&request.path)),
            );
        };
        // A task of its own, because a request takes effect even if its sender dies meanwhile.
        let outcome = tokio::spawn(async move { subscription.handle(request, token).await });
        outcome.await.ok()?.deliver().await
    }
}
