//! What a scan of a cloud finds: resources with the marks of a cluster that nobody here knows.
//!
//! Each platform reads its own marks. `destroy` takes a group's derived name for proof, and sees one
//! management cluster, so a command is suggested only where that is enough.

mod known;
mod removal;

use std::borrow::Cow;

use derive_more::Display;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use self::known::{Known, Management};
pub(crate) use self::removal::{Removal, is_name};
use crate::resource::CloudId;
use crate::text;

/// `create infra` runs before there is a HostedCluster.
const MAY_BE_NEW: SignedDuration = SignedDuration::from_hours(1);

/// What kind of cluster the marks point to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
pub enum Origin {
    HyperShift,
    /// Its marks fit several kinds, or contradict each other.
    #[display("undetermined")]
    Undetermined,
    #[display("standalone OpenShift")]
    StandaloneOpenShift,
    #[display("plain Cluster API")]
    ClusterApi,
    #[display("AKS")]
    Aks,
    #[display("EKS")]
    Eks,
}

/// One resource of a finding.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub resource: CloudId,
    #[serde(rename = "type")]
    pub noun: Cow<'static, str>,
    /// What ties it to the cluster.
    pub evidence: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
    #[serde(rename = "runningVCPUs", skip_serializing_if = "Option::is_none")]
    pub running_vcpus: Option<u64>,
    #[serde(rename = "diskGiB", skip_serializing_if = "Option::is_none")]
    pub disk_gib: Option<u64>,
    /// It is a machine or a disk, and the cloud did not give its size or its state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmeasured: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub data: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_ledger: bool,
    /// Why `destroy` does not delete it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stays: Option<&'static str>,
}

impl Part {
    pub(crate) fn new(resource: impl Into<CloudId>, evidence: &'static str) -> Self {
        let resource = resource.into();
        Self {
            noun: resource.noun(),
            resource,
            evidence,
            created: None,
            running_vcpus: None,
            disk_gib: None,
            unmeasured: false,
            data: false,
            in_ledger: false,
            stays: None,
        }
    }
}

/// All that was found of one cluster.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// `None` if its marks have only a name.
    #[serde(rename = "infraID")]
    pub infra_id: Option<String>,
    pub name: Option<String>,
    pub origin: Origin,
    /// When its oldest resource was made.
    pub created: Option<Timestamp>,
    #[serde(rename = "runningVCPUs")]
    pub running_vcpus: u64,
    #[serde(rename = "diskGiB")]
    pub disk_gib: u64,
    /// Its resource groups or regions.
    pub places: Vec<String>,
    /// What shows its origin.
    pub evidence: Vec<String>,
    pub in_ledger: bool,
    /// Which tag protects which resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<String>,
    pub notes: Vec<String>,
    pub commands: Vec<String>,
    /// The management cluster that its commands are for.
    #[serde(skip)]
    pub context: usize,
    pub resources: Vec<Part>,
}

impl Finding {
    pub(crate) fn new(infra_id: Option<&str>, origin: Origin, evidence: Vec<String>) -> Self {
        Self {
            infra_id: infra_id.map(str::to_owned),
            name: None,
            origin,
            created: None,
            running_vcpus: 0,
            disk_gib: 0,
            places: Vec::new(),
            evidence,
            in_ledger: false,
            protection: None,
            notes: Vec::new(),
            commands: Vec::new(),
            context: 0,
            resources: Vec::new(),
        }
    }

    /// Its infraID, or else its name.
    pub fn label(&self) -> &str {
        (self.infra_id.as_deref().or(self.name.as_deref())).unwrap_or_default()
    }

    /// Whether a command may be suggested for it.
    pub(crate) fn is_leak(&self) -> bool {
        self.origin == Origin::HyperShift && self.protection.is_none()
    }

    pub(crate) fn withhold(&mut self, why: impl std::fmt::Display) {
        self.commands.clear();
        self.notes.push(format!("There is no command: {why}."));
    }

    /// Adds up its resources, and looks for them in the ledgers.
    fn complete(&mut self, known: &Known, now: Timestamp) {
        for part in &mut self.resources {
            part.in_ledger = known.has_entry(&part.resource);
        }
        let parts = || self.resources.iter();
        self.created = parts().filter_map(|it| it.created).min();
        self.running_vcpus = sum(parts().filter_map(|it| it.running_vcpus));
        self.disk_gib = sum(parts().filter_map(|it| it.disk_gib));
        let record = self.infra_id.as_deref().and_then(|it| known.record_of(it));
        self.in_ledger = record.is_some() || parts().any(|it| it.in_ledger);
        let is_new = (self.created).is_some_and(|it| now.duration_since(it) < MAY_BE_NEW);
        if is_new && self.is_leak() && !self.in_ledger {
            self.notes.push(
                "It is under an hour old, so its HostedCluster may not have been created yet."
                    .to_owned(),
            );
        }
        let unmeasured = parts().filter(|it| it.unmeasured).count();
        if unmeasured > 0 {
            self.notes.push(format!(
                "The figures leave out {} whose size or state the cloud did not give.",
                text::count(unmeasured, "resource")
            ));
        }
    }
}

/// The numbers come from a server.
fn sum(numbers: impl Iterator<Item = u64>) -> u64 {
    numbers.fold(0, u64::saturating_add)
}

/// What is known of a record's target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Target {
    /// It was in the subscription or the account, and is not now.
    Gone,
    /// It is not here, and may be alive somewhere else.
    Unverified,
}

/// A DNS record that points at nothing here.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dangling {
    pub resource: CloudId,
    pub name: String,
    pub target: String,
    pub state: Target,
    /// The cluster that wrote it.
    #[serde(rename = "infraID")]
    pub infra_id: Option<String>,
    pub in_ledger: bool,
    pub reason: &'static str,
}

/// What one cloud holds.
#[derive(Debug, Default)]
pub struct Harvest {
    pub findings: Vec<Finding>,
    pub records: Vec<Dangling>,
    /// Unattached volumes that name no cluster and are in no finding.
    pub unattributed_disks: usize,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub clusters: usize,
    pub resources: usize,
    #[serde(rename = "runningVCPUs")]
    pub running_vcpus: u64,
    #[serde(rename = "diskGiB")]
    pub disk_gib: u64,
}

/// The findings, by what a person should do about them.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    /// Of `clusters`.
    pub totals: Totals,
    /// What HyperShift clusters left, the costliest first.
    pub clusters: Vec<Finding>,
    pub dns_records: Vec<Dangling>,
    pub undetermined: Vec<Finding>,
    pub protected: Vec<Finding>,
    pub other_clusters: Vec<Finding>,
    /// How many were left out for their age.
    pub younger: usize,
    /// Unattached volumes that name no cluster, so that any of them may be a leak.
    pub unattributed_disks: usize,
}

impl Results {
    /// A finding of unknown age is never too young.
    pub fn of(all: Harvest, known: &Known, now: Timestamp, older_than: SignedDuration) -> Self {
        let mut results = Self {
            unattributed_disks: all.unattributed_disks,
            ..Self::default()
        };
        let mut spared = std::collections::HashSet::new();
        for mut finding in all.findings {
            finding.complete(known, now);
            let is_young = |made| older_than.is_positive() && now.duration_since(made) < older_than;
            let is_young = finding.created.is_some_and(is_young);
            if is_young || finding.protection.is_some() {
                spared.extend(finding.infra_id.clone());
            }
            match finding.origin {
                Origin::HyperShift | Origin::Undetermined if is_young => results.younger += 1,
                Origin::HyperShift | Origin::Undetermined if finding.protection.is_some() => {
                    results.protected.push(finding);
                }
                Origin::HyperShift => results.clusters.push(finding),
                Origin::Undetermined => results.undetermined.push(finding),
                _ => results.other_clusters.push(finding),
            }
        }
        for mut record in all.records {
            record.in_ledger = known.has_entry(&record.resource);
            if (record.infra_id.as_ref()).is_none_or(|it| !spared.contains(it)) {
                results.dns_records.push(record);
            }
        }
        for list in [&mut results.clusters, &mut results.undetermined] {
            list.sort_by_key(|it| std::cmp::Reverse((it.running_vcpus, it.disk_gib)));
        }
        (results.dns_records).sort_by_key(|it| it.state != Target::Gone);
        let clusters = || results.clusters.iter();
        results.totals = Totals {
            clusters: clusters().len(),
            resources: clusters().map(|it| it.resources.len()).sum(),
            running_vcpus: sum(clusters().map(|it| it.running_vcpus)),
            disk_gib: sum(clusters().map(|it| it.disk_gib)),
        };
        results
    }
}

/// The name from which HyperShift would generate `infra_id`, as far as that shows it: the name is
/// cut to 21 characters, and five random ones follow.
pub(crate) fn stem(infra_id: &str) -> Option<&str> {
    let (stem, suffix) = infra_id.rsplit_once('-')?;
    (suffix.len() == 5 && (1..=21).contains(&stem.len())).then_some(stem)
}

/// Whether a cluster of this name gets such an infraID by default, or in the end-to-end suites.
pub(crate) fn is_generated(name: &str, infra_id: &str) -> bool {
    let cut = || name[..name.floor_char_boundary(21)].replace('.', "-");
    name == infra_id || stem(infra_id).is_some_and(|it| it == cut().trim_end_matches('-'))
}
