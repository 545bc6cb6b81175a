//! What a proof of ownership rests on, besides the cloud's word.

use std::cell::LazyCell;
use std::sync::Arc;

use jiff::Timestamp;

use super::Sighting;
use crate::model::Identity;
use crate::resource::CloudId;

/// A cluster, with the other HostedClusters that could claim the same resources.
#[derive(Debug, Clone)]
pub struct Owner {
    cluster: Identity,
    /// Shared, since a fleet has hundreds of proofs at once that each name every cluster.
    neighbours: Vec<Arc<Identity>>,
    /// The ids of its management cluster's external-dns.
    dns_owners: Vec<String>,
    consent: Consent,
    now: Option<Timestamp>,
}

/// What the user and the cluster have allowed beyond the defaults.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Consent {
    pub guest_cleanup: GuestCleanup,
    /// The resource is a record in a zone that `--dns-zone` names.
    pub named_zone: bool,
    /// The resource is a search, and the ledger has something that it found.
    pub has_found: bool,
    /// A destroy set out to delete what `create cluster` made.
    pub infrastructure: bool,
    /// `--delete-guest-data`.
    pub guest_data: bool,
    /// `--override-hold`: machines that another copy of the cluster made are this one's now.
    pub inherited_machines: bool,
    /// Nothing keeps what a search finds, so a second run has only what is left to go by.
    pub has_no_ledger: bool,
    /// It is a dry run, so what would have gone first is still there.
    pub is_plan: bool,
}

/// How the removal of what the guest made in the cloud stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GuestCleanup {
    #[default]
    NotAsked,
    /// Asked for, and not seen to succeed.
    Unfinished,
    /// What remains was meant to.
    Succeeded,
}

impl Owner {
    /// `everyone` must be every HostedCluster that exists.
    pub fn new<'a>(cluster: &Identity, everyone: impl IntoIterator<Item = &'a Identity>) -> Self {
        let groups = LazyCell::new(|| {
            cluster
                .location
                .groups(&cluster.name.name, &cluster.infra_id)
        });
        let near = |other: &&Identity| could_contest(cluster, &groups, other);
        let near = everyone.into_iter().filter(near).cloned().map(Arc::new);
        Self::among_all(cluster, near)
    }

    /// For a role or a group, which a cluster that has nothing else in common with this one may use.
    pub fn among_all(
        cluster: &Identity,
        everyone: impl IntoIterator<Item = Arc<Identity>>,
    ) -> Self {
        let neighbours = everyone.into_iter().filter(|other| !other.is(cluster));
        Self {
            cluster: cluster.clone(),
            neighbours: neighbours.collect(),
            dns_owners: Vec::new(),
            consent: Consent::default(),
            now: None,
        }
    }

    pub fn at(self, now: Timestamp) -> Self {
        let now = Some(now);
        Self { now, ..self }
    }

    pub fn published_by(self, dns_owners: Vec<String>) -> Self {
        Self { dns_owners, ..self }
    }

    pub fn is_published_by(&self, dns_owner: &str) -> bool {
        self.dns_owners.iter().any(|it| it == dns_owner)
    }

    pub fn now(&self) -> Option<Timestamp> {
        self.now
    }

    /// Whether the cluster has been gone long enough for a successor to have made anything.
    pub fn may_have_successor(&self) -> bool {
        self.cluster.was_gone_by(self.now)
    }

    /// Whether no cluster has come, or changed, since `earlier`. Both list them in the same order.
    pub fn has_no_news_since(&self, earlier: &Self) -> bool {
        let mut known = earlier.neighbours.iter();
        self.neighbours.iter().all(|it| known.any(|old| old == it))
    }

    pub fn with(self, consent: Consent) -> Self {
        Self { consent, ..self }
    }

    pub fn consent(&self) -> Consent {
        self.consent
    }

    /// [`Sighting::Inherited`], if the machine of this name is so much older than the HostedCluster
    /// that another copy once had it, and the user has not overridden that hold.
    pub fn inherited(&self, machine: &str, made: Option<Timestamp>) -> Option<Sighting> {
        let holds = !self.consent.inherited_machines && self.cluster.is_predated_by(made);
        holds.then(|| {
            Sighting::Inherited(format!("machine {machine} is older than the HostedCluster"))
        })
    }

    pub fn cluster(&self) -> &Identity {
        &self.cluster
    }

    pub fn neighbours(&self) -> &[Arc<Identity>] {
        &self.neighbours
    }

    /// Another HostedCluster with the same infraID, whose resources would carry the same tags.
    pub fn twin(&self) -> Option<&Identity> {
        let infra_id = &self.cluster.infra_id;
        (self.neighbours.iter().map(Arc::as_ref))
            .find(|other| other.infra_id.eq_ignore_ascii_case(infra_id))
    }

    pub fn neighbour_using(&self, id: &(impl Clone + Into<CloudId>)) -> Option<&Identity> {
        let id = id.clone().into();
        (self.neighbours.iter().map(Arc::as_ref)).find(|other| other.location.depends_on(&id))
    }

    /// Why no tag or name can prove anything to be this cluster's.
    pub fn contested(&self) -> Option<String> {
        if self.cluster.infra_id.is_empty() {
            return Some("the cluster has no infraID to prove ownership by".to_owned());
        }
        let twin = self.twin()?;
        Some(format!("HostedCluster {} has the same infraID", twin.name))
    }
}

/// A cheap filter, so that an owner in a large fleet carries few neighbours.
fn could_contest(cluster: &Identity, groups: &[CloudId], other: &Identity) -> bool {
    other.infra_id.eq_ignore_ascii_case(&cluster.infra_id)
        || other.name.name == cluster.name.name
        || (!other.cluster_id.is_empty()
            && other.cluster_id.eq_ignore_ascii_case(&cluster.cluster_id))
        || groups.iter().any(|group| other.location.depends_on(group))
}
