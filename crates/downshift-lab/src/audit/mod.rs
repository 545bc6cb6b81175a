//! The auditor of the promises. It believes the API server's audit log, etcd, the emulator and
//! moto, and of the product only the leaks that it admits to.

mod assets;
mod aws;
mod bystanders;
mod deletions;
mod ending;
mod handover;
mod intent;
mod releases;
mod report;
mod requests;

use std::sync::Arc;

use anyhow::Result;
use downshift_emulator::{JournalEntry, Method};
use serde_json::Value;

use crate::cluster::{Built, STAND_IN_PRINCIPAL};
use crate::kube::{Mirror, Object};
use crate::{Outcome, Scene};
use intent::Intent;
pub use report::{Counts, Finding, Promise, Report};
pub use requests::Request;
pub(crate) use requests::{AuditLog, is_dry_run};

/// An audit in the making.
#[must_use]
pub struct Audit<'a> {
    scene: &'a Scene,
    targets: Vec<Arc<Built>>,
    outcome: Option<Outcome>,
    /// In lower case.
    leaks: Vec<String>,
    also_deletable: Vec<String>,
    counts: Option<Counts>,
}

/// An audit with its evidence.
struct Case<'a> {
    audit: &'a Audit<'a>,
    mirror: &'a Mirror,
    aws: aws::Accounts,
    intent: Intent,
    writes: Vec<Request>,
    findings: Vec<Finding>,
}

impl<'a> Audit<'a> {
    pub(crate) fn new(scene: &'a Scene, targets: Vec<Arc<Built>>) -> Self {
        Self {
            scene,
            targets,
            outcome: None,
            leaks: Vec::new(),
            also_deletable: Vec::new(),
            counts: None,
        }
    }

    /// The last run, whose exit status must agree with what is left.
    pub fn after(self, outcome: &Outcome) -> Self {
        Self {
            outcome: Some(outcome.clone()),
            ..self
        }
    }

    /// The output of `downshift leaks list -o json`.
    pub fn leaks(self, listed: &Value) -> Self {
        let leaks = listed
            .items("/leaks")
            .iter()
            .map(|leak| leak.text("/resource").to_lowercase());
        Self {
            leaks: leaks.collect(),
            ..self
        }
    }

    /// Cloud resources of no target that the product may delete, with all below them.
    pub fn may_also_delete(mut self, ids: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.also_deletable
            .extend(ids.into_iter().map(|id| id.as_ref().to_owned()));
        self
    }

    /// Leaves later requests out of the report's counts.
    #[track_caller]
    pub(crate) fn counted_now(self) -> Self {
        Self {
            counts: Some(self.scene.counts()),
            ..self
        }
    }

    #[track_caller]
    pub fn report(self) -> Report {
        self.scene.must(self.check())
    }

    #[track_caller]
    pub fn assert_clean(self) {
        self.report().assert_clean();
    }

    async fn check(&self) -> Result<Report> {
        let world = self.scene.world();
        let requests = requests::read(self.scene).await?;
        let counts = self.counts.unwrap_or_else(|| count(self.scene, &requests));
        let keys = world.etcd.keys().await?;
        world.mirror.catch_up().await?;
        let mut case = Case {
            audit: self,
            mirror: &world.mirror,
            aws: aws::Accounts::read(self).await?,
            intent: Intent::new(self.scene.commands.lock().clone()),
            writes: requests.into_iter().filter(Request::is_write).collect(),
            findings: Vec::new(),
        };
        case.findings.extend(releases::check(&case));
        case.findings.extend(bystanders::check(&case));
        case.findings.extend(deletions::check(&case));
        case.findings.extend(ending::stranded(&case, &keys));
        let mut others = aws::check(&case);
        others.survivors.extend(assets::survivors(&case).await?);
        Ok(ending::conclude(case, counts, others))
    }
}

impl Scene {
    /// Every Kubernetes request of the scene's users so far, from the API server's audit log.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        self.must(requests::read(self))
    }

    /// Every ARM request so far that no stand-in made.
    pub fn cloud_requests(&self) -> Vec<JournalEntry> {
        let mut journal = self.azure().journal();
        journal.retain(|entry| {
            !entry
                .principal
                .as_ref()
                .is_some_and(|name| name.starts_with(STAND_IN_PRINCIPAL))
        });
        journal
    }

    /// The product's requests so far.
    #[track_caller]
    pub fn counts(&self) -> Counts {
        count(self, &self.requests())
    }
}

fn count(scene: &Scene, requests: &[Request]) -> Counts {
    let cloud = scene.cloud_requests();
    let with_verb = |verb| {
        requests
            .iter()
            .filter(|request| request.verb == verb)
            .count()
    };
    Counts {
        requests: requests.len(),
        writes: requests.iter().filter(|request| request.is_write()).count(),
        lists: with_verb("list"),
        watches: with_verb("watch"),
        cloud_requests: cloud.len(),
        cloud_deletes: cloud
            .iter()
            .filter(|entry| entry.method == Method::DELETE)
            .count(),
        throttled: cloud
            .iter()
            .filter(|entry| entry.status == Some(429))
            .count(),
        aws_requests: scene.aws().calls().len(),
        aws_throttled: scene.aws().throttled(),
    }
}

/// Whether a cloud id is `scope` or lies below it.
fn within(id: &str, scope: &str) -> bool {
    let (id, scope) = (id.to_lowercase(), scope.to_lowercase());
    id.strip_prefix(&scope)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
