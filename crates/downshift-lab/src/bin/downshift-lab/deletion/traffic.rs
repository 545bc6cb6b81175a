//! downshift's requests, by the API server's audit log and the clouds' journals.

use downshift_lab::emulator::{JournalEntry, Kind, Method};
use downshift_lab::{AwsCall, Request, Scene};
use jiff::Timestamp;

use super::figures::Tally;

pub struct Traffic {
    kubernetes: Vec<Request>,
    azure: Vec<JournalEntry>,
}

impl Traffic {
    pub fn so_far(scene: &Scene) -> Self {
        Self {
            kubernetes: scene.requests(),
            azure: scene.cloud_requests(),
        }
    }

    pub fn to_kubernetes(&self) -> Tally {
        tally(self.kubernetes.iter().map(|request| {
            let kind = match request.resource.as_str() {
                "" => "discovery",
                resource => resource,
            };
            (kind.to_owned(), request.verb.as_str())
        }))
    }

    pub fn to_azure(&self) -> Tally {
        tally(self.azure.iter().map(kind_and_verb))
    }

    /// A line for each request, in order, with the seconds since `started`.
    pub fn log(&self, aws: &[AwsCall], started: Timestamp) -> String {
        let kubernetes = self.kubernetes.iter().map(|it| {
            let line = format!("kube  {} {} {}", it.code, it.verb, it.uri);
            (it.received, line)
        });
        let azure = self.azure.iter().map(|it| {
            let status = it.status.unwrap_or_default();
            (it.time, format!("azure {status} {} {}", it.method, it.path))
        });
        let aws = aws.iter().map(|it| {
            let (service, ids) = (it.service, it.ids.join(" "));
            let line = format!("aws   {} {service:?} {} {ids}", it.status, it.action);
            (it.time, line)
        });
        let mut lines = Vec::from_iter(kubernetes.chain(azure).chain(aws));
        lines.sort();
        let timed = |(time, line): (Timestamp, _)| {
            format!(
                "{:8.3} {line}\n",
                time.duration_since(started).as_secs_f64()
            )
        };
        lines.into_iter().map(timed).collect()
    }
}

fn kind_and_verb(entry: &JournalEntry) -> (String, &'static str) {
    let path = entry.path.to_lowercase();
    if path.contains("operation") {
        return ("operations".to_owned(), "poll");
    }
    // An id has a name after each type, and a collection lacks the last.
    let verb = match entry.method {
        Method::DELETE => "delete",
        _ if path.matches('/').count().is_multiple_of(2) => "get",
        _ => "list",
    };
    let kind = match Kind::of(&path) {
        Kind::Other if verb == "list" => "resources".to_owned(),
        kind => format!("{kind:?}"),
    };
    (kind, verb)
}

fn tally<'a>(requests: impl Iterator<Item = (String, &'a str)>) -> Tally {
    let mut tally = Tally::new();
    for (kind, verb) in requests {
        *tally
            .entry(kind)
            .or_default()
            .entry(verb.into())
            .or_default() += 1;
    }
    tally
}
