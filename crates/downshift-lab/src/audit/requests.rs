//! The API server's audit log.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use crate::Scene;
use crate::kube::{Kind, Object, Ref, parse};

/// One request to the API server.
#[derive(Clone, Debug)]
pub struct Request {
    pub audit_id: String,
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

/// A deletion that has a body takes its options from there alone: kubernetes/apiserver
/// `pkg/endpoints/handlers/delete.go`.
pub(crate) fn is_dry_run(is_deletion: bool, uri: &str, body: &Value) -> bool {
    match is_deletion && !body.is_null() {
        true => body["dryRun"][0] == "All",
        false => uri.contains("dryRun=All"),
    }
}

impl Request {
    /// Whether it tried to change what is stored. Access reviews and server-side dry runs do not.
    pub fn is_write(&self) -> bool {
        ["create", "update", "patch", "delete", "deletecollection"].contains(&self.verb.as_str())
            && !["authorization.k8s.io", "authentication.k8s.io"].contains(&self.group.as_str())
            && !is_dry_run(self.verb.starts_with("delete"), &self.uri, &self.body)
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
            audit_id: event.text("/auditID").into(),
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

/// The log, of which each line is parsed once, however many scenes ask.
pub struct AuditLog {
    path: PathBuf,
    parsed: Mutex<Parsed>,
}

#[derive(Default)]
struct Parsed {
    bytes: u64,
    /// With each request, where its line ends.
    by_user: HashMap<String, Vec<(u64, Request)>>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            parsed: Mutex::default(),
        }
    }

    /// In the order in which they were logged.
    fn requests_of(&self, users: &[String]) -> Result<Vec<Request>> {
        let parsed = &mut *self.parsed.lock();
        let mut log = BufReader::new(File::open(&self.path)?);
        log.seek(SeekFrom::Start(parsed.bytes))?;
        let mut line = Vec::new();
        // A line without its end is still being written.
        while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let event = parse(&line)?;
            parsed.bytes += line.len() as u64;
            let own = parsed.by_user.entry(event.text("/user/username").into());
            let request = Request::from_event(event).map(|request| (parsed.bytes, request));
            own.or_default().extend(request);
            line.clear();
        }
        let theirs = users.iter().filter_map(|user| parsed.by_user.get(user));
        let in_order: BTreeMap<_, _> = theirs.flatten().cloned().collect();
        Ok(in_order.into_values().collect())
    }
}

pub(super) async fn read(scene: &Scene) -> Result<Vec<Request>> {
    // A request is logged just after it has been answered.
    tokio::time::sleep(Duration::from_millis(200)).await;
    let users = scene.users.lock().clone();
    scene.plane().audit_log.requests_of(&users)
}
