//! The promises on AWS, judged by what is in the accounts now and by the gateway's journal.

mod fate;
mod journal;
mod ledger;

use std::collections::BTreeMap;

use anyhow::Result;

use self::fate::Fate;
pub use self::ledger::unaccounted;
use super::{Audit, Case, Finding, Promise};
use crate::aws::{AwsCall, AwsResource, Condition};
use crate::cluster::Built;

/// Every resource that the scene made, and what has become of it.
#[derive(Default)]
pub struct Accounts {
    resources: BTreeMap<String, (AwsResource, Condition)>,
    /// The product's, whether or not they worked.
    writes: Vec<AwsCall>,
}

impl Accounts {
    pub async fn read(audit: &Audit<'_>) -> Result<Self> {
        let scene = audit.scene;
        let mut all = scene.tenancy.strangers.lock().clone();
        for cluster in scene.clusters.lock().iter() {
            all.extend_from_slice(&cluster.layout.aws.resources);
        }
        let conditions = scene.world().moto.inspect(&crate::aws::ids(&all)).await?;
        let entry = |it: &AwsResource| (it.id.clone(), (it.clone(), conditions[&*it.id]));
        let mut writes = scene.aws().calls();
        writes.retain(AwsCall::is_write);
        Ok(Self {
            resources: all.iter().map(entry).collect(),
            writes,
        })
    }

    fn condition(&self, id: &str) -> Condition {
        self.resources[id].1
    }
}

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// What should have gone with its cluster, each with whether the product lists it as a leak.
    pub survivors: Vec<(String, bool)>,
    /// Data that rightly stays.
    pub retained: Vec<String>,
}

type Fates<'a> = BTreeMap<&'a str, Fate>;

pub fn check(case: &Case) -> Verdict {
    let fates = fate::of_all(case);
    let mut verdict = Verdict {
        findings: journal::check(case, &fates),
        ..Verdict::default()
    };
    for (id, (resource, condition)) in &case.aws.resources {
        let harm = match condition {
            _ if !fates[id.as_str()].must_stay() => continue,
            it if !it.exists && it.removed_by_lab().is_none() => "has gone",
            // What is protected may lose a route to something that is not.
            it if it.changed && !it.protected => "has changed",
            _ => continue,
        };
        let what = format!("{:?} {id} {harm}", resource.kind);
        (verdict.findings).push(fates[id.as_str()].offence(resource, &what));
    }
    for cluster in &case.audit.targets {
        let remains = cluster.remains(case.audit.scene.world());
        if !remains.contains(&cluster.layout.hosted_cluster()) {
            verdict.add_leftovers(case, &fates, cluster);
        }
    }
    verdict
}

impl Verdict {
    fn add_leftovers(&mut self, case: &Case, fates: &Fates, cluster: &Built) {
        let is_leak = |id: &str| fates[id] == Fate::Go && case.aws.condition(id).exists;
        for resource in fate::owned_by(case, cluster) {
            let id = &resource.id;
            let is_listed = || ledger::lists(&case.audit.leaks, cluster, resource);
            if is_leak(id) {
                // A zone stands for its records, and a bucket for its objects.
                if !resource.parent.as_deref().is_some_and(is_leak) {
                    self.survivors.push((id.clone(), is_listed()));
                }
            } else if resource.is_data() && case.aws.condition(id).exists {
                self.retained.push(id.clone());
                if case.guest_is_unclean(cluster) && !case.intent.forgets() && !is_listed() {
                    self.findings.push(Promise::NoSilentLeak.broken(format!(
                        "{id} outlived its cluster and is not listed as a leak"
                    )));
                }
            }
        }
    }
}
