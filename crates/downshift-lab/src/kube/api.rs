//! Requests to the API server, as the lab's own user.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Certificate, Method, StatusCode, header};
use serde_json::{Value, json};

use super::{CapiVersion, Kind, Object, Ref, parse};

const JSON: &str = "application/json";

/// An error reply.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    /// Whether the request itself was at fault, so that repeating it cannot help.
    pub fn is_invalid(&self) -> bool {
        matches!(
            self.status,
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY
        )
    }
}

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: String,
    token: String,
    pub capi: CapiVersion,
}

impl Api {
    pub fn new(url: String, ca: &str, token: String, capi: CapiVersion) -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_pem(ca.as_bytes())?])
            .user_agent("downshift-lab")
            .timeout(Duration::from_secs(90))
            .build()?;
        Ok(Self {
            http,
            url,
            token,
            capi,
        })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub async fn is_ready(&self) -> bool {
        let request = self
            .http
            .get(format!("{}/readyz", self.url))
            .bearer_auth(&self.token);
        request
            .send()
            .await
            .is_ok_and(|response| response.status().is_success())
    }

    /// How many resources the namespace controller would find in discovery.
    pub async fn discoverable(&self) -> Result<usize> {
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let request = self.http.get(format!("{}/apis", self.url));
        let request = request.header(header::ACCEPT, aggregated);
        let answer = request.bearer_auth(&self.token).send().await?;
        let groups: Value = answer.error_for_status()?.json().await?;
        let versions = (groups.items("/items").iter()).flat_map(|group| group.items("/versions"));
        Ok(versions.map(|it| it.items("/resources").len()).sum())
    }

    pub async fn get(&self, target: &Ref) -> Result<Option<Value>> {
        self.send(Method::GET, &self.path(target), None).await
    }

    /// Whether the object has reached the API server's watch cache.
    pub async fn is_cached(&self, target: &Ref) -> bool {
        let path = format!("{}?resourceVersion=0", self.path(target));
        matches!(self.send(Method::GET, &path, None).await, Ok(Some(_)))
    }

    /// An empty namespace lists all of them.
    pub async fn list(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
        let list = self
            .expect(Method::GET, &self.collection(kind, namespace), None)
            .await?;
        Ok(list.items("/items").to_vec())
    }

    /// Fills in `apiVersion` and `kind`, and writes `status` too if the object has one.
    pub async fn create(&self, kind: Kind, mut object: Value) -> Result<Value> {
        object["apiVersion"] = json!(kind.api_version(self.capi));
        object["kind"] = json!(kind.kind);
        let path = format!(
            "{}?fieldValidation=Strict",
            self.collection(kind, object.namespace())
        );
        let created = self.post(&path, &object).await?;
        if let Some(status) = object.get("status") {
            self.patch_status(&Ref::of(kind, &created), &json!({"status": status}))
                .await?;
        }
        Ok(created)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.expect(Method::POST, path, Some((JSON, body))).await
    }

    /// Server-side apply.
    pub async fn apply(&self, target: &Ref, object: &Value) -> Result<Value> {
        self.apply_at(&self.path(target), object).await
    }

    /// Server-side apply of any kind that the server knows.
    pub async fn apply_any(&self, object: &Value) -> Result<Value> {
        let api_version = object.text("/apiVersion");
        let served = self
            .expect(Method::GET, &group_path(api_version), None)
            .await?;
        let resource = (served.items("/resources").iter())
            .find(|resource| {
                resource["kind"] == object["kind"] && !resource.text("/name").contains('/')
            })
            .with_context(|| format!("{api_version} has no kind {}", object["kind"]))?;
        let collection = collection_path(api_version, resource.text("/name"), object.namespace());
        self.apply_at(&format!("{collection}/{}", object.name()), object)
            .await
    }

    async fn apply_at(&self, path: &str, object: &Value) -> Result<Value> {
        let path = format!("{path}?fieldManager=downshift-lab&force=true");
        self.expect(
            Method::PATCH,
            &path,
            Some(("application/apply-patch+yaml", object)),
        )
        .await
    }

    /// An array is a JSON patch and an object a merge patch. `None` if the object is gone.
    pub async fn patch(&self, target: &Ref, patch: &Value) -> Result<Option<Value>> {
        self.patch_at(&self.path(target), patch).await
    }

    pub async fn patch_status(&self, target: &Ref, patch: &Value) -> Result<Option<Value>> {
        self.patch_at(&format!("{}/status", self.path(target)), patch)
            .await
    }

    async fn patch_at(&self, path: &str, patch: &Value) -> Result<Option<Value>> {
        let format = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        self.send(
            Method::PATCH,
            &format!("{path}?fieldValidation=Strict"),
            Some((format, patch)),
        )
        .await
    }

    /// `None` if the object was gone already.
    pub async fn delete(&self, target: &Ref, uid: Option<&str>) -> Result<Option<Value>> {
        let options = json!({"preconditions": {"uid": uid}});
        self.send(Method::DELETE, &self.path(target), Some((JSON, &options)))
            .await
    }

    pub fn path(&self, target: &Ref) -> String {
        format!(
            "{}/{}",
            self.collection(target.kind, &target.namespace),
            target.name
        )
    }

    fn collection(&self, kind: Kind, namespace: &str) -> String {
        collection_path(&kind.api_version(self.capi), kind.plural, namespace)
    }

    async fn expect(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value> {
        let answer = self.send(method.clone(), path, body).await?;
        answer.with_context(|| format!("{method} {path}: not found"))
    }

    /// `None` stands for 404.
    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Option<Value>> {
        let mut request = self
            .http
            .request(method.clone(), format!("{}{path}", self.url));
        if let Some((format, body)) = body {
            request = request
                .header(header::CONTENT_TYPE, format)
                .body(body.to_string());
        }
        let response = request.bearer_auth(&self.token).send().await?;
        match response.status() {
            StatusCode::NOT_FOUND => Ok(None),
            status if status.is_success() => Ok(Some(parse(&response.bytes().await?)?)),
            status => {
                let failure: Value = response.json().await.unwrap_or_default();
                let message = format!("{method} {path}: {status}: {}", failure.text("/message"));
                Err(Refusal { status, message }.into())
            }
        }
    }
}

fn group_path(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

fn collection_path(api_version: &str, plural: &str, namespace: &str) -> String {
    match namespace {
        "" => format!("{}/{plural}", group_path(api_version)),
        _ => format!(
            "{}/namespaces/{namespace}/{plural}",
            group_path(api_version)
        ),
    }
}
