//! Plain HTTP in front of the API server, which it calls as the scene's user.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::stream;
use serde_json::json;
use tokio::task::{AbortHandle, spawn_blocking};

use super::{Turnstile, Write};
use crate::Scene;
use crate::audit::is_dry_run;

pub struct Proxy {
    pub url: String,
    server: AbortHandle,
    turnstile: Arc<Turnstile>,
}

struct Upstream {
    http: reqwest::Client,
    url: String,
    turnstile: Arc<Turnstile>,
}

impl Proxy {
    pub async fn open(scene: &Scene, turnstile: Arc<Turnstile>) -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let user = scene.users.lock()[0].clone();
        let upstream = Upstream {
            http: scene.plane().client_for(&user)?,
            url: scene.plane().api.url().into(),
            turnstile: turnstile.clone(),
        };
        let router = Router::new()
            .fallback(answer)
            .with_state(Arc::new(upstream));
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let server = tokio::spawn(async { axum::serve(listener, router).await }).abort_handle();
        Ok(Self {
            url,
            server,
            turnstile,
        })
    }

    pub fn kubeconfig(&self) -> String {
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.url}}],
            "users": [{"name": "lab", "user": {}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        })
        .to_string()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // After a panic too, or a held write would keep the lab's runtime from stopping.
        self.turnstile.close();
        self.server.abort();
    }
}

/// Access reviews and server-side dry runs store nothing.
fn is_write(method: &Method, uri: &Uri, body: &[u8]) -> bool {
    let body = serde_json::from_slice(body).unwrap_or_default();
    let reviews = [
        "/apis/authorization.k8s.io/",
        "/apis/authentication.k8s.io/",
    ];
    method != Method::GET
        && !reviews.iter().any(|group| uri.path().starts_with(group))
        && !is_dry_run(method == Method::DELETE, &uri.to_string(), &body)
}

async fn answer(
    State(upstream): State<Arc<Upstream>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    // A task of its own, because a write that has entered must leave even if its sender gives up.
    let relayed = tokio::spawn(async move { upstream.relay(method, uri, headers, body).await });
    match relayed.await {
        Ok(Ok(response)) => response,
        _ => StatusCode::BAD_GATEWAY.into_response(),
    }
}

impl Upstream {
    async fn relay(
        &self,
        method: Method,
        uri: Uri,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response> {
        headers.remove(header::HOST);
        let request = (self
            .http
            .request(method.clone(), format!("{}{uri}", self.url)))
        .headers(headers)
        .body(body.clone());
        if !is_write(&method, &uri, &body) {
            return Ok(streamed(request.send().await?));
        }
        let (entrance, exit) = (self.turnstile.clone(), self.turnstile.clone());
        anyhow::ensure!(
            spawn_blocking(move || entrance.enter()).await?,
            "the run is over"
        );
        let answer = request.send().await;
        let write = Write {
            in_cloud: false,
            method: method.to_string(),
            path: uri.path().into(),
            body: String::from_utf8_lossy(&body).replace(|c: char| c.is_ascii_digit(), ""),
            status: answer.as_ref().map_or(0, |it| it.status().as_u16()),
        };
        spawn_blocking(move || exit.leave(write)).await?;
        Ok(streamed(answer?))
    }
}

/// Piece by piece, as a watch has no end.
fn streamed(answer: reqwest::Response) -> Response {
    let (status, headers) = (answer.status(), answer.headers().clone());
    let pieces = stream::try_unfold(answer, async |mut answer| {
        reqwest::Result::Ok(answer.chunk().await?.map(|piece| (piece, answer)))
    });
    (status, headers, Body::from_stream(pieces)).into_response()
}
