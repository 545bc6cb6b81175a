//! The emulator as a client sees it, over real TLS.

mod access;
mod deletion;
mod faults;
mod lists;

use std::sync::LazyLock;

use downshift_emulator::{Emulator, Method, Principal, Reply, Subscription};
use serde_json::Value;

static EMULATOR: LazyLock<Emulator> = LazyLock::new(|| Emulator::start().unwrap());

const SCOPE: &str = "https://management.core.windows.net//.default";

fn http(emulator: &Emulator) -> reqwest::Client {
    let ca = reqwest::Certificate::from_pem(emulator.ca_pem().as_bytes()).unwrap();
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([ca])
        .build()
        .unwrap()
}

async fn read(response: reqwest::Response) -> Reply {
    let headers = response
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap().to_owned()));
    Reply {
        status: response.status().as_u16(),
        headers: headers.collect(),
        body: response.text().await.unwrap(),
    }
}

async fn sign_in(tenant: &str, client_id: &str, scope: &str, proof: &[(&str, &str)]) -> Reply {
    let form = [
        &[
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("scope", scope),
        ],
        proof,
    ]
    .concat();
    let url = format!("{}/{tenant}/oauth2/v2.0/token", EMULATOR.endpoint());
    read(http(&EMULATOR).post(url).form(&form).send().await.unwrap()).await
}

/// A new subscription, and its Owner signed in.
async fn setup() -> (Subscription, Caller) {
    let azure = EMULATOR.subscription();
    let caller = Caller::new(&azure.owner("owner")).await;
    (azure, caller)
}

struct Caller {
    http: reqwest::Client,
    token: String,
}

impl Caller {
    async fn new(principal: &Principal) -> Self {
        Caller::with_scope(principal, SCOPE).await
    }

    async fn with_scope(principal: &Principal, scope: &str) -> Self {
        let proof = [("client_secret", principal.secret())];
        let reply = sign_in(principal.tenant_id(), principal.client_id(), scope, &proof).await;
        Caller {
            http: http(&EMULATOR),
            token: reply.value()["access_token"].as_str().unwrap().into(),
        }
    }

    /// A URL is used as it is; a path is given an `api-version`.
    fn request(&self, method: Method, target: &str) -> reqwest::RequestBuilder {
        let separator = if target.contains('?') { '&' } else { '?' };
        let url = match target.starts_with('/') {
            true => format!(
                "{}{target}{separator}api-version=2021-04-01",
                EMULATOR.endpoint()
            ),
            false => target.to_owned(),
        };
        self.http.request(method, url).bearer_auth(&self.token)
    }

    async fn get(&self, target: &str) -> Reply {
        read(self.request(Method::GET, target).send().await.unwrap()).await
    }

    async fn delete(&self, target: &str) -> Reply {
        read(self.request(Method::DELETE, target).send().await.unwrap()).await
    }

    async fn delete_if(&self, target: &str, etag: &str) -> Reply {
        let request = self
            .request(Method::DELETE, target)
            .header("if-match", etag);
        read(request.send().await.unwrap()).await
    }

    async fn follow(&self, reply: &Reply, header: &str) -> Reply {
        self.get(reply.header(header).unwrap()).await
    }

    async fn pages(&self, path: &str) -> Vec<Vec<Value>> {
        let (mut pages, mut next) = (Vec::new(), Some(path.to_owned()));
        while let Some(target) = next {
            let page = self.get(&target).await.value();
            pages.push(
                page["value"]
                    .as_array()
                    .unwrap_or_else(|| panic!("{page}"))
                    .clone(),
            );
            next = page["nextLink"].as_str().map(Into::into);
        }
        pages
    }

    async fn names(&self, path: &str) -> Vec<String> {
        let entries = self.pages(path).await.concat();
        entries
            .iter()
            .map(|entry| entry["name"].as_str().unwrap().into())
            .collect()
    }
}

#[track_caller]
fn assert_error(reply: Reply, status: u16, code: &str) {
    assert_eq!(
        (reply.status, reply.code().as_deref()),
        (status, Some(code)),
        "{}",
        reply.body
    );
}

#[track_caller]
fn assert_id(value: &Value, id: &str) {
    assert_eq!(
        value.as_str().map(str::to_lowercase),
        Some(id.to_lowercase())
    );
}

#[tokio::test]
async fn the_platform_verifier_accepts_the_certificate() {
    let ca = reqwest::Certificate::from_pem(EMULATOR.ca_pem().as_bytes()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_merge([ca])
        .build()
        .unwrap();
    assert_eq!(
        client
            .get(EMULATOR.endpoint())
            .send()
            .await
            .unwrap()
            .status(),
        404
    );
}

#[tokio::test]
async fn stopping_closes_open_connections() {
    let emulator = Emulator::start().unwrap();
    let (client, url) = (http(&emulator), emulator.endpoint().to_owned());
    read(client.get(&url).send().await.unwrap()).await;
    emulator.stop();
    assert!(client.get(&url).send().await.is_err());
}
