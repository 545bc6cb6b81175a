//! The API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;

use crate::Scene;
use crate::kube::{Kind, Object, Ref};

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Request {
    pub received: Timestamp,
    pub verb: String,
    pub uri: String,
    pub group: String,
    /// The plural; empty for discovery.
    pub resource: String,
    pub subresource: String,
    /// Empty for a cluster-scoped object, a Namespace included.
    pub namespace: String,
    pub name: String,
    pub code: u64,
    /// The object, patch or DeleteOptions of a write.
    pub body: Value,
    pub response: Value,
}

impl Request {
    /// Whether it tried to change what is stored. Access reviews and server-side dry runs do not.
    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&self.verb.as_str())
            && !["authorization.k8s.io", "authentication.k8s.io"].contains(&self.group.as_str())
            && !self.uri.contains("dryRun=All")
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// `None` for a kind that the lab does not know.
    pub fn target(&self) -> Option<Ref> {
        let kind =
            Kind::known().find(|kind| kind.group == self.group && kind.plural == self.resource)?;
        Some(Ref::new(kind, &self.namespace, &self.name))
    }

    fn from_event(mut event: Value) -> Option<Self> {
        // A watch is logged when it starts and again when it ends.
        if (event["verb"] == "watch") != (event["stage"] == "ResponseStarted") {
            return None;
        }
        let (body, response) = (
            event["requestObject"].take(),
            event["responseObject"].take(),
        );
        let object = |field: &str| {
            event["objectRef"][field]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        Some(Self {
            received: event.time("/requestReceivedTimestamp")?,
            verb: event.text("/verb").into(),
            uri: event.text("/requestURI").into(),
            group: object("apiGroup"),
            resource: object("resource"),
            subresource: object("subresource"),
            namespace: if object("resource") == "namespaces" {
                String::new()
            } else {
                object("namespace")
            },
            name: Some(object("name"))
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| body.name().into()),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            body,
            response,
        })
    }
}

pub(super) async fn read(scene: &Scene) -> Result<Vec<Request>> {
    // A request is logged just after it has been answered.
    tokio::time::sleep(Duration::from_millis(200)).await;
    let users: Vec<_> = scene
        .users
        .lock()
        .iter()
        .map(|user| format!(r#""user":{{"username":"{user}""#))
        .collect();
    let mut requests = Vec::new();
    let mut log = BufReader::new(File::open(scene.plane().audit_log())?);
    let mut line = String::new();
    // A line without its end is still being written.
    while log.read_line(&mut line)? > 0 && line.ends_with('\n') {
        if users.iter().any(|user| line.contains(user)) {
            requests.extend(Request::from_event(serde_json::from_str(&line)?));
        }
        line.clear();
    }
    Ok(requests)
}
