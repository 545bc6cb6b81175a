//! An OpenID Connect issuer that only refreshes, by OpenID Connect Core section 12. Each refresh
//! token is good once, and the client's secret is taken only in the form.

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::Scene;

const CLIENT: &str = "downshift-lab";
const SECRET: &str = "hunter2&secret";

/// It stops when it is dropped.
pub struct Issuer {
    user: Value,
    refreshes: Arc<AtomicUsize>,
    server: AbortHandle,
}

fn refresh_token(refreshes: usize) -> String {
    format!("hunter2-refresh-{refreshes}")
}

impl Scene {
    /// It hands out `id_token`, for which a ServiceAccount's does: the API server trusts no issuer.
    #[track_caller]
    pub fn issuer(&self, id_token: &str) -> Issuer {
        self.must(Issuer::open(self, id_token.to_owned()))
    }
}

impl Issuer {
    async fn open(scene: &Scene, id_token: String) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let url = format!("https://{}", listener.local_addr()?);
        let file = |name| scene.plane().dir().join(name);
        let tls = RustlsConfig::from_pem_file(file("server.crt"), file("server.key")).await?;
        let refreshes = Arc::new(AtomicUsize::new(0));
        let count = refreshes.clone();
        let token = move |Form(form): Form<HashMap<String, String>>| async move {
            let has = |name: &str, value: &str| form.get(name).is_some_and(|it| it == value);
            let refusal = |status, error| (status, Json(json!({"error": error})));
            if !has("client_id", CLIENT) || !has("client_secret", SECRET) {
                return refusal(StatusCode::UNAUTHORIZED, "invalid_client");
            }
            let spend = |n| has("refresh_token", &refresh_token(n)).then_some(n + 1);
            match count.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend) {
                Ok(spent) if has("grant_type", "refresh_token") => {
                    let tokens = json!({
                        "access_token": "hunter2", "token_type": "Bearer",
                        "id_token": id_token, "refresh_token": refresh_token(spent + 1),
                    });
                    (StatusCode::OK, Json(tokens))
                }
                _ => refusal(StatusCode::BAD_REQUEST, "invalid_grant"),
            }
        };
        let metadata = Json(json!({"issuer": url, "token_endpoint": format!("{url}/token")}));
        let router = Router::new()
            .route(
                "/.well-known/openid-configuration",
                get(move || async move { metadata }),
            )
            .route("/token", post(token));
        let server = axum_server::from_tcp_rustls(listener, tls)?.serve(router.into_make_service());
        let expired = format!(
            "e30.{}.hunter2",
            BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#)
        );
        let user = json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": url,
            "idp-certificate-authority-data": BASE64_STANDARD.encode(std::fs::read(file("ca.crt"))?),
            "client-id": CLIENT, "client-secret": SECRET,
            "id-token": expired, "refresh-token": refresh_token(0),
        }}});
        Ok(Self {
            user,
            refreshes,
            server: tokio::spawn(server).abort_handle(),
        })
    }

    /// A kubeconfig's `user`, whose ID token has expired. Each of its secrets has `hunter2` in it.
    pub fn user(&self) -> Value {
        self.user.clone()
    }

    pub fn refreshes(&self) -> usize {
        self.refreshes.load(Ordering::Relaxed)
    }
}

impl Drop for Issuer {
    fn drop(&mut self) {
        self.server.abort();
    }
}
