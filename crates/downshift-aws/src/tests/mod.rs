//! The proofs and searches, over an account in memory. Each case that keeps a resource has a twin in
//! which it goes, so that one check alone makes the difference.

mod dns;
mod iam;
mod leads;
mod network;
mod plans;
mod shared_vpc;
mod untagged;

use std::sync::Arc;

use async_trait::async_trait;
use downshift_core::aws::{self, Attributes, AwsKind, AwsSite};
use downshift_core::cloud::{Cloud, Consent, Owner, Ownership, Recheck, Removal, Sighting};
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::resource::{INFRASTRUCTURE, Resource};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::port::{Api, By, Found};
use crate::{Aws, AwsError};

const ACCOUNT: &str = "111111111111";
const REGION: &str = "us-east-1";
const VPC: &str = "vpc-1";
const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

const OWNED: (&str, &str) = ("kubernetes.io/cluster/demo-x7", "owned");
const MADE_BY_CLI: (&str, &str) = ("hypershift.openshift.io/infra-id", "demo-x7");
const PROTECTED: (&str, &str) = ("hypershift.openshift.io/do-not-delete", "true");

#[derive(Clone)]
struct Thing(AwsKind, Found);

fn thing(kind: AwsKind, id: &str) -> Thing {
    let found = Found {
        id: id.to_owned(),
        ..Found::default()
    };
    Thing(kind, found).named(id)
}

impl Thing {
    fn with(mut self, change: impl FnOnce(&mut Attributes)) -> Self {
        change(&mut self.1.attributes);
        self
    }

    fn named(self, name: &str) -> Self {
        self.with(|it| it.name = name.to_owned())
    }

    fn tag(self, (key, value): (&str, &str)) -> Self {
        self.with(|it| it.tags.push((key.to_owned(), value.to_owned())))
    }

    fn link(self, kind: AwsKind, id: &str) -> Self {
        self.with(|it| it.links.push((kind, id.to_owned())))
    }

    fn value(self, value: &str) -> Self {
        self.with(|it| it.values.push(value.to_owned()))
    }

    fn in_vpc(self, vpc: &str) -> Self {
        self.with(|it| it.vpc = Some(vpc.to_owned()))
    }
}

/// As `create infra` makes it.
fn own_vpc() -> Thing {
    let vpc = thing(AwsKind::Vpc, VPC).in_vpc(VPC);
    vpc.tag(OWNED).tag(("Name", "demo-x7-vpc"))
}

struct Account {
    id: &'static str,
    things: Vec<Thing>,
    /// The zone whose list is from before it had any record.
    outdated_zone: Mutex<Option<&'static str>>,
    /// Records that were read ahead.
    sighted: Mutex<Vec<Found>>,
}

impl Account {
    fn new(id: &'static str, things: Vec<Thing>) -> Arc<Self> {
        let outdated_zone = Mutex::default();
        Arc::new(Self {
            id,
            things,
            outdated_zone,
            sighted: Mutex::default(),
        })
    }
}

#[async_trait]
impl Api for Account {
    async fn account(&self) -> Result<String, AwsError> {
        Ok(self.id.to_owned())
    }

    async fn regions(&self) -> Result<Vec<String>, AwsError> {
        Ok(vec![REGION.to_owned()])
    }

    async fn describe(
        &self,
        _: &str,
        kind: AwsKind,
        by: By,
        value: &str,
    ) -> Result<Vec<Found>, AwsError> {
        if by == By::Zone && *self.outdated_zone.lock() == Some(value) {
            return Ok(Vec::new());
        }
        let all = self.things.iter().filter(|it| it.0 == kind).map(|it| &it.1);
        let mut selected = Vec::from_iter(all.filter(|it| by.selects(value, it)).cloned());
        if kind.service() == "iam" && by != By::Id {
            // IAM's lists have no tags.
            (selected.iter_mut()).for_each(|it| it.attributes.tags.clear());
        }
        Ok(selected)
    }

    async fn records_since(&self, zone: &str, _: Instant) -> Result<Vec<Found>, AwsError> {
        self.outdated_zone.lock().take_if(|it| *it == zone);
        self.describe("", AwsKind::Record, By::Zone, zone).await
    }

    fn records_sighted(&self, zone: &str) -> Option<Vec<Found>> {
        let mut all = self.sighted.lock().clone();
        all.retain(|it| By::Zone.selects(zone, it));
        Some(all)
    }

    async fn delete(&self, _: &Ownership, _: Recheck<'_>) -> Result<Removal, AwsError> {
        panic!("an inspection deleted something")
    }

    async fn revoke(&self, _: &Ownership, _: &str, _: Recheck<'_>) -> Result<(), AwsError> {
        panic!("an inspection revoked a rule")
    }
}

fn cluster(namespace: &str, name: &str, infra_id: &str, vpc: &str) -> Identity {
    let site = AwsSite {
        vpc: Some(vpc.to_owned()),
        ..AwsSite::in_account("aws", REGION, ACCOUNT).unwrap()
    };
    Identity {
        uid: Some(format!("uid-{infra_id}")),
        infra_id: infra_id.to_owned(),
        platform: Platform::Aws,
        location: site.into(),
        ..Identity::named(ClusterName::new(namespace, name))
    }
}

/// A destroy of the cluster `demo`, whose nodes have gone.
#[derive(Clone)]
struct Destroy {
    cluster: Identity,
    neighbours: Vec<Identity>,
    consent: Consent,
    kept_vpcs: Vec<String>,
    outdated_zone: Option<&'static str>,
    sighted: Vec<Found>,
    things: Vec<Thing>,
}

impl Destroy {
    fn of(things: &[&Thing]) -> Self {
        Self {
            cluster: cluster("clusters", "demo", "demo-x7", VPC),
            neighbours: Vec::new(),
            consent: Consent {
                infrastructure: true,
                ..Consent::default()
            },
            kept_vpcs: Vec::new(),
            outdated_zone: None,
            sighted: Vec::new(),
            things: things.iter().copied().cloned().collect(),
        }
    }

    fn site(&mut self) -> &mut AwsSite {
        self.cluster.location.aws.as_mut().unwrap()
    }

    fn resource(&self, kind: AwsKind, name: &str) -> Resource {
        let site = self.cluster.location.aws.as_ref().unwrap();
        let id = site.id(kind, name).unwrap();
        Resource::new(id, kind.role(), INFRASTRUCTURE, None)
    }

    /// With a new adapter, which remembers no list.
    async fn inspect(&self, resource: &Resource) -> Sighting {
        let account = Account::new(ACCOUNT, self.things.clone());
        *account.outdated_zone.lock() = self.outdated_zone;
        account.sighted.lock().clone_from(&self.sighted);
        let aws = Aws::over(account, None, None);
        aws.keep_vpcs(&self.kept_vpcs);
        let everyone = self.neighbours.iter().cloned().map(Arc::new);
        let owner = Owner::among_all(&self.cluster, everyone).published_by(vec!["here".to_owned()]);
        aws.inspect(&owner.with(self.consent).at(NOW), resource)
            .await
    }

    /// `Ours`, or the kind of objection with its reason.
    async fn verdict(&self, Thing(kind, found): &Thing) -> String {
        match self.inspect(&self.resource(*kind, &found.id)).await {
            Sighting::Ours(_) => "Ours".to_owned(),
            Sighting::Attached(id) => format!("Attached: {}", id.name()),
            Sighting::Kept(why) => format!("Kept: {why}"),
            Sighting::Protected(why) => format!("Protected: {why}"),
            Sighting::Retained(why) => format!("Retained: {why}"),
            Sighting::Occupied(why) => format!("Occupied: {why}"),
            Sighting::InUse(why) => format!("InUse: {why}"),
            other => format!("{other:?}"),
        }
    }

    async fn parts(&self, search: AwsKind) -> Vec<Resource> {
        let search = aws::infrastructure(&self.cluster, search).remove(0);
        match self.inspect(&search).await {
            Sighting::Listed(parts) => parts,
            other => panic!("{other:?}"),
        }
    }

    /// The names of what a search finds of one kind.
    async fn found(&self, search: AwsKind, kind: AwsKind) -> Vec<String> {
        let parts = self.parts(search).await;
        let ids = parts.iter().filter_map(|it| it.id.aws());
        let ids = ids.filter(|it| it.kind() == kind);
        ids.map(|it| it.name().to_owned()).collect()
    }
}

#[track_caller]
fn assert_begins(verdict: String, beginning: &str) {
    assert!(verdict.starts_with(beginning), "{verdict}");
}
