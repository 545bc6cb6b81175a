//! `auth-provider: oidc`: an ID token, and a refresh token to get the next one with.
//!
//! `kube`'s own knows no `idp-certificate-authority`, needs a client secret, and does not save a
//! rotated refresh token, which would log the user's kubectl out.

use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Certificate, Client, RequestBuilder, StatusCode, redirect};
use serde_json::Value;
use tokio::sync::Mutex;
use url::form_urlencoded::byte_serialize;

use super::saved::{Origin, Tokens};
use super::{Grant, Source, bearer, take_turn};
use crate::KubeError;

const ISSUER: &str = "idp-issuer-url";
const CLIENT: &str = "client-id";
/// As in client-go, for clocks that disagree.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
const TRIES: u32 = 4;
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Oidc {
    settings: HashMap<String, String>,
    origin: Option<Origin>,
    patience: Duration,
    held: Mutex<Held>,
}

struct Held {
    tokens: Tokens,
    /// What the kubeconfig had when it was last read or written.
    on_file: Tokens,
    /// Whether the ID token has been handed out, so that being asked again means it will not do.
    is_used: bool,
}

fn expiry(id_token: &str) -> Option<Timestamp> {
    let claims = id_token.split('.').nth(1)?.trim_end_matches('=');
    let claims: Value =
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
    Timestamp::from_second(claims["exp"].as_f64()? as i64).ok()
}

fn unusable(why: &str) -> KubeError {
    KubeError::Setup(format!("its OIDC {why}"))
}

fn unanswered(why: impl std::fmt::Display) -> KubeError {
    KubeError::Transient(format!("cannot refresh the OIDC token: {why}"))
}

/// A refresh token may be good for one use, so only a request that is a read, or was never sent, is
/// sent again.
async fn ask(
    request: impl Fn() -> RequestBuilder,
    is_read: bool,
) -> Result<(StatusCode, Value), KubeError> {
    let mut tries = 0;
    loop {
        tries += 1;
        let answer = async {
            let response = request().send().await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        match answer.await {
            Ok((status, _))
                if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS =>
            {
                return Err(unanswered(format_args!("the issuer answered {status}")));
            }
            Ok((status, body)) => {
                return Ok((status, serde_json::from_slice(&body).unwrap_or_default()));
            }
            Err(error) if error.is_builder() => return Err(unusable("issuer has no https URL")),
            Err(error) if tries < TRIES && (is_read || error.is_connect()) => {}
            Err(error) => {
                let error = error.without_url();
                let first: &(dyn std::error::Error + 'static) = &error;
                let root = std::iter::successors(Some(first), |&it| it.source()).last();
                return Err(unanswered(root.unwrap_or(first)));
            }
        }
        tokio::time::sleep(PAUSE * tries).await;
    }
}

impl Oidc {
    pub fn new(
        settings: HashMap<String, String>,
        origin: Option<Origin>,
        patience: Duration,
    ) -> Self {
        let tokens = Tokens::of(&settings);
        let held = Held {
            on_file: tokens.clone(),
            tokens,
            is_used: false,
        };
        Self {
            settings,
            origin,
            patience,
            held: Mutex::new(held),
        }
    }

    fn setting(&self, name: &str) -> Option<&str> {
        Some(self.settings.get(name)?.as_str()).filter(|it| !it.is_empty())
    }

    fn required(&self, name: &str) -> Result<&str, KubeError> {
        (self.setting(name)).ok_or_else(|| unusable(&format!("provider has no `{name}`")))
    }

    /// kubectl, or another context, may have refreshed them since. A user who has been given another
    /// issuer has tokens that this one must not see.
    fn tokens_on_file(&self) -> Option<Tokens> {
        let saved = self.origin.as_ref()?.settings()?;
        let is_same = |name: &&str| saved.get(*name).map(|it| it.trim()) == self.setting(name);
        [ISSUER, CLIENT]
            .iter()
            .all(is_same)
            .then(|| Tokens::of(&saved))
    }

    fn client(&self) -> Result<Client, KubeError> {
        let bad = || unusable("`idp-certificate-authority` cannot be read as PEM");
        let data = self.setting("idp-certificate-authority-data").map(|it| {
            BASE64_STANDARD
                .decode(String::from_iter(it.split_whitespace()))
                .ok()
        });
        let file = || Some(std::fs::read(self.setting("idp-certificate-authority")?).ok());
        let mut client = Client::builder()
            .https_only(true)
            .redirect(redirect::Policy::none());
        if let Some(pem) = data.or_else(file) {
            let roots = pem.and_then(|it| Certificate::from_pem_bundle(&it).ok());
            client = client.tls_certs_only(roots.filter(|it| !it.is_empty()).ok_or_else(bad)?);
        }
        client
            .build()
            .map_err(|_| unusable("issuer's certificate authorities cannot be loaded"))
    }

    async fn refresh(&self, refresh_token: &str) -> Result<Tokens, KubeError> {
        let (issuer, id, client) = (
            self.required(ISSUER)?,
            self.required(CLIENT)?,
            self.client()?,
        );
        let url = format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        );
        let (_, metadata) = ask(|| client.get(&url), true).await?;
        let endpoint = metadata["token_endpoint"].as_str();
        let endpoint = endpoint.ok_or_else(|| unusable("issuer names no token endpoint"))?;

        // Issuers differ on where they take the secret, and some refuse it in both places.
        let mut form = vec![
            ("grant_type", "refresh_token"),
            ("refresh_token", refresh_token),
        ];
        let (secret, mut answer) = (self.setting("client-secret"), None);
        if let Some(secret) = secret {
            let [id, secret] =
                [id, secret].map(|it| String::from_iter(byte_serialize(it.as_bytes())));
            let request = || {
                client
                    .post(endpoint)
                    .basic_auth(&id, Some(&secret))
                    .form(&form)
            };
            answer = Some(ask(request, false).await?).filter(|it| it.0.is_success());
        }
        form.push(("client_id", id));
        form.extend(secret.map(|it| ("client_secret", it)));
        let (status, body) = match answer {
            Some(answer) => answer,
            None => ask(|| client.post(endpoint).form(&form), false).await?,
        };
        if !status.is_success() {
            let why = format!("issuer refused the refresh token ({status}); log in again");
            return Err(unusable(&why));
        }
        let field = |name: &str| body[name].as_str().filter(|it| !it.is_empty());
        Ok(Tokens {
            id: field("id_token").map(str::to_owned),
            refresh: Some(field("refresh_token").unwrap_or(refresh_token).to_owned()),
        })
    }

    async fn id_token(&self) -> Result<String, KubeError> {
        let mut held = self.held.lock().await;
        if let Some(saved) = self.tokens_on_file().filter(|it| *it != held.on_file) {
            (held.on_file, held.tokens, held.is_used) = (saved.clone(), saved, false);
        }
        let soon = Timestamp::now() + MARGIN;
        let valid = (held.tokens.id.clone()).filter(|it| expiry(it).is_none_or(|at| soon < at));
        let is_used = std::mem::replace(&mut held.is_used, true);
        let refresh_token = match (valid, held.tokens.refresh.clone()) {
            (Some(id_token), refresh) if !is_used || refresh.is_none() => return Ok(id_token),
            (_, Some(refresh_token)) => refresh_token,
            (_, None) => {
                let why = "provider has no valid `id-token`, and no `refresh-token`; log in again";
                return Err(unusable(why));
            }
        };
        held.tokens = self.refresh(&refresh_token).await?;
        let origin = self.origin.as_ref();
        match origin.map(|it| it.save(&held.on_file, &held.tokens)) {
            Some(Ok(saved)) => held.on_file = saved,
            // Beside a plugin's own messages, since most commands show no log.
            Some(Err(why)) => drop(writeln!(
                std::io::stderr(),
                "warning: cannot save the new OIDC tokens in the kubeconfig: {why}; you may have to log in again"
            )),
            None => {}
        }
        let missing = || unusable("issuer sent no ID token; log in with the scope `openid`");
        held.tokens.id.clone().ok_or_else(missing)
    }
}

#[async_trait]
impl Source for Oidc {
    async fn fetch(&self) -> Result<Grant, KubeError> {
        let login = [ISSUER, CLIENT].map(|it| self.setting(it).unwrap_or_default());
        let _turn = take_turn(login.join(" ")).await;
        let id_token = tokio::time::timeout(self.patience, self.id_token()).await;
        let id_token = id_token.map_err(|_| unanswered("the issuer did not answer in time"))??;
        let unfit = || unusable("`id-token` has a character that a header cannot hold");
        // Never ahead of need: a command that ended meanwhile would lose the rotated refresh token.
        let expires = expiry(&id_token).and_then(|it| it.checked_sub(MARGIN).ok());
        Ok(Grant {
            token: Some(bearer(&id_token).ok_or_else(unfit)?),
            expires,
            review: expires,
            ..Grant::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn jwt(expires: i64) -> String {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string());
        format!("e30.{claims}.hunter2")
    }

    #[tokio::test]
    async fn a_token_that_kubectl_saved_is_taken_unless_it_is_another_issuers() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config");
        let settings =
            |issuer: &str, token: &str| json!({ISSUER: issuer, CLIENT: "c", "id-token": token});
        let origin = Origin {
            files: vec![path.clone()],
            user: "u".to_owned(),
        };
        let expired = serde_json::from_value(settings("a", &jwt(1))).unwrap();
        let oidc = Oidc::new(expired, Some(origin), Duration::from_mins(1));
        let fresh = jwt(Timestamp::now().as_second() + 3600);
        let save = |issuer| {
            let user =
                json!({"auth-provider": {"name": "oidc", "config": settings(issuer, &fresh)}});
            let file = json!({"users": [{"name": "u", "user": user}]});
            std::fs::write(&path, file.to_string()).unwrap();
        };
        save("b");
        let refusal = oidc.id_token().await.unwrap_err().to_string();
        assert!(refusal.ends_with("log in again") && !refusal.contains("hunter2"));
        save("a");
        assert_eq!(oidc.id_token().await.unwrap(), fresh);
    }
}
