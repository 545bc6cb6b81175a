//! Requests from inside the process, for stand-in controllers.

use std::fmt;
use std::time::Duration;

use serde_json::Value;

use crate::entra::Token;
use crate::message::Request;
use crate::providers::api_versions;
use crate::{ArmError, Method, Principal, Reply, Subscription, id};

/// Meets the same checks, faults, quotas and latency as a caller over HTTPS, and is journalled.
/// Needs a Tokio runtime. A path without an `api-version` is given a fitting one.
#[derive(Clone, Debug)]
pub struct Client {
    subscription: Subscription,
    principal: Principal,
}

/// An error reply, a failed operation, or a lost reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// `None` if the reply was lost; 200 for an operation that reported its own failure.
    pub status: Option<u16>,
    pub code: String,
    pub message: String,
}

impl Failure {
    /// Any 404, whatever it proves.
    pub fn is_404(&self) -> bool {
        self.status == Some(404)
    }

    fn of(reply: &Reply) -> Self {
        let error = reply.error_value();
        let text = |fields: [&str; 2]| {
            fields
                .iter()
                .find_map(|field| error[field].as_str())
                .unwrap_or_default()
                .to_owned()
        };
        Failure {
            status: Some(reply.status),
            code: text(["code", "error"]),
            message: text(["message", "error_description"]),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.status {
            Some(status) => write!(f, "{status} {}: {}", self.code, self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Failure {}

/// A deletion that was accepted.
#[derive(Clone, Debug)]
pub struct Operation {
    url: String,
}

impl Client {
    pub(crate) fn new(subscription: Subscription, principal: Principal) -> Self {
        Client {
            subscription,
            principal,
        }
    }

    /// One request to an id, a path or a URL from a reply. `None` if the reply was lost.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        if_match: Option<&str>,
    ) -> Option<Reply> {
        if let Some(refusal) = self.principal.refusal() {
            return Some(refusal.reply());
        }
        let endpoint = self.subscription.endpoint();
        let mut request = Request::new(
            method,
            target.strip_prefix(endpoint).unwrap_or(target),
            if_match,
        );
        if !id::within(&request.key, &self.subscription.scope()) {
            return Some(ArmError::SubscriptionNotFound.reply(&request.path));
        }
        if request.parameter("api-version").is_none() {
            let separator = if request.query.is_empty() { "" } else { "&" };
            request.query += &format!(
                "{separator}api-version={}",
                api_versions(&id::type_of(&request.key))[0]
            );
        }
        let token = Token::fresh(&self.principal, endpoint);
        self.subscription
            .handle(request, Some(token))
            .await
            .deliver()
            .await
    }

    async fn succeed(&self, method: Method, target: &str) -> Result<Reply, Failure> {
        match self.send(method, target, None).await {
            Some(reply) if reply.status < 300 => Ok(reply),
            Some(reply) => Err(Failure::of(&reply)),
            None => Err(Failure {
                status: None,
                code: String::new(),
                message: "connection reset".into(),
            }),
        }
    }

    pub async fn get(&self, id: &str) -> Result<Value, Failure> {
        Ok(self.succeed(Method::GET, id).await?.value())
    }

    /// `None` if the deletion is already over.
    pub async fn begin_delete(&self, id: &str) -> Result<Option<Operation>, Failure> {
        let reply = self.succeed(Method::DELETE, id).await?;
        let url = reply
            .header("azure-asyncoperation")
            .or(reply.header("location"));
        Ok(url.map(|url| Operation { url: url.into() }))
    }

    /// Polls once: true when it has succeeded, false while it runs.
    pub async fn poll(&self, operation: &Operation) -> Result<bool, Failure> {
        let reply = self.succeed(Method::GET, &operation.url).await?;
        match reply.value()["status"].as_str() {
            Some("Failed" | "Canceled") => Err(Failure::of(&reply)),
            Some(status) => Ok(status == "Succeeded"),
            None => Ok(reply.status != 202),
        }
    }

    /// Deletes and waits for the end, spending a single poll on it.
    pub async fn delete(&self, id: &str) -> Result<(), Failure> {
        let Some(operation) = self.begin_delete(id).await? else {
            return Ok(());
        };
        loop {
            let running = self
                .subscription
                .find(id)
                .is_some_and(|found| found.deleting);
            if !running && self.poll(&operation).await? {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(if running { 20 } else { 500 })).await;
        }
    }
}
