//! The ledger: what outlives a cluster. One record for each deletion.

mod chronicle;
mod handover;
mod receipt;
mod stand_in;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::chronicle::{Author, Chapter, Chronicle, Conclusion, Disposal, Lot, Turn};
pub use self::receipt::{Receipt, Storage};
use crate::cloud::{Consent, Findings, GuestCleanup, Verdict};
use crate::hold::HoldNote;
use crate::model::{ClusterName, Identity, Object};
use crate::resource::{CloudId, Resource, Role};
use crate::text;

pub const FORMAT_VERSION: u32 = 1;
/// Stored in place of a record that is kept compressed, so that an older downshift refuses it.
pub const PACKED_VERSION: u32 = 2;

/// Keeps a record of many failures within a ConfigMap's size.
pub const REASON_LIMIT: usize = 240;

pub const NOT_ASKED: &str = "the cluster did not opt in to the clean-up of the guest's resources";
pub const LEFT_BY_GUEST: &str = "the guest's own clean-up succeeded and left it";
pub const FROM_THE_COPY: &str = "its record came back from the ledger's copy, which may lack a later hold or \
    `leaks forget`; if there was none, run `downshift leaks settle --trust-copy`";
const REPORTED: &str = "its controller reported the deletion";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format_version: u32,
    pub cluster: Identity,
    pub deleting_since: Timestamp,
    /// The cluster showed evidence of a hold, so none of its resources is a leak.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<HoldNote>,
    /// Its cloud resources belong to another copy. It is held too, and nothing overrides that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub handed_over: bool,
    /// The cluster was annotated as protected, which does the same for as long as the annotation stays.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub protected: bool,
    /// The HostedCluster's, for selectors, if it was ever seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<BTreeMap<String, String>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_namespace: bool,
    /// Where the operator can drop machines unasked: the control plane was seen, so none was dropped
    /// before anyone looked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub watched: bool,
    /// The guest's own clean-up was seen to succeed, so what it left was meant to stay.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub guest_cleaned: bool,
    /// A run had `--override-hold`, so machines older than the HostedCluster hold it no longer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold_overridden: bool,
    /// A run has seen the cluster's last object go, and has written the receipt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub concluded: bool,
    /// It came back from the ledger's copy, which may lack a later hold or `leaks forget`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restored: bool,
    /// About when the HostedCluster was last seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen_at: Option<Timestamp>,
    /// Set in a record of what a gone cluster left for others that use it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shared: Option<Sharing>,
    /// Set from the start of a `destroy` to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destroy: Option<DestroyIntent>,
    pub entries: Vec<Entry>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DestroyIntent {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dns_zones: Vec<CloudId>,
    /// `--destroy-cloud-resources=false`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_guest_resources: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sharing {
    /// How many other management clusters were consulted. A run with fewer may miss a user.
    pub other_contexts: usize,
    /// The clusters whose NodePools named something here. By their own end, those pools have gone.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub borrowers: BTreeSet<ClusterName>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub resource: Resource,
    pub state: EntryState,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The user closed it, so what a run has seen of the resource does not open it again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    forgotten: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum EntryState {
    Unverified,
    Present,
    Closed,
}

impl Entry {
    pub fn is_open(&self) -> bool {
        self.state != EntryState::Closed
    }

    /// For an entry that only a controller's report or the user can close.
    pub(crate) fn was_reported(&self) -> bool {
        !self.is_open() && !self.forgotten
    }

    pub(crate) fn close_on_report(&mut self) {
        self.state = EntryState::Closed;
        self.reason = REPORTED.to_owned();
    }

    pub(crate) fn close_unasked(&mut self) {
        (self.state, self.reason) = (EntryState::Closed, NOT_ASKED.to_owned());
    }

    pub fn forget(&mut self) {
        (self.state, self.forgotten) = (EntryState::Closed, true);
        self.reason = "forgotten".to_owned();
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadRecord {
    #[error(
        "it has format version {0}, and this downshift reads up to {PACKED_VERSION}; use a newer one"
    )]
    Newer(u32),
    #[error("it is not a ledger record: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// Names a deletion. A cluster re-created under the same name gets a record of its own.
pub fn record_key(cluster: &Identity) -> Uuid {
    let incarnation = cluster.uid.as_ref().unwrap_or(&cluster.infra_id);
    Uuid::new_v5(
        &Uuid::NAMESPACE_URL,
        format!("{}/{incarnation}", cluster.name).as_bytes(),
    )
}

impl Record {
    pub fn open(cluster: Identity, deleting_since: Timestamp) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            cluster,
            deleting_since,
            held: false,
            hold: None,
            handed_over: false,
            protected: false,
            labels: None,
            keeps_namespace: false,
            watched: false,
            guest_cleaned: false,
            hold_overridden: false,
            concluded: false,
            restored: false,
            seen_at: None,
            shared: None,
            destroy: None,
            entries: Vec::new(),
        }
    }

    pub fn decode(json: &str) -> Result<Self, BadRecord> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Header {
            format_version: u32,
        }
        match serde_json::from_str::<Header>(json)?.format_version {
            newer if newer > FORMAT_VERSION => Err(BadRecord::Newer(newer)),
            _ => Ok(serde_json::from_str(json)?),
        }
    }

    /// Whether its entries must not be taken for leaks.
    pub fn is_withheld(&self) -> bool {
        self.held || self.protected || self.handed_over
    }

    /// Whether it has nothing more to tell. A held record goes on protecting what the cluster's new
    /// copy uses.
    pub fn is_spent(&self) -> bool {
        self.open_entries().next().is_none() && self.destroy.is_none() && !self.held
    }

    /// What stands in for a record that another run has discarded, so that its entries do not come back.
    pub fn spent(&self) -> Self {
        let mut spent = self.clone();
        spent.destroy = None;
        for entry in &mut spent.entries {
            entry.state = EntryState::Closed;
        }
        spent
    }

    /// The record as a run that is no destroy may write it again. The destroy may have finished and
    /// discarded it, and then nobody would close its part.
    pub fn without_destroy(&self) -> Self {
        let mut rest = self.clone();
        if rest.destroy.take().is_some() {
            rest.entries.retain(|it| !it.resource.is_infrastructure());
        }
        rest
    }

    /// Whether it was forgotten, and so stays when a VM or a search leads back to it. Only a destroy
    /// is the user's later word.
    pub fn spares(&self, id: &CloudId) -> bool {
        let is_meant = |it: &Entry| it.forgotten && it.resource.id == *id;
        self.destroy.is_none() && self.entries.iter().any(is_meant)
    }

    /// Whether an object was made too long after the deletion began to be this cluster's.
    pub fn predates(&self, object: &Object) -> bool {
        /// How long an operator may go on creating a deleted cluster's objects.
        const LAST_CREATION: SignedDuration = SignedDuration::from_mins(1);
        (object.created).is_some_and(|at| at.duration_since(self.deleting_since) > LAST_CREATION)
    }

    pub fn is_of(&self, cluster: &Identity) -> bool {
        record_key(&self.cluster) == record_key(cluster)
    }

    /// Whether it holds groups that a sweep found, and so belongs to no known cluster.
    pub fn is_of_a_sweep(&self) -> bool {
        self.has(|it| it.role == Role::SWEPT_GROUP)
    }

    /// Whether a destroy, or a deletion that was seen to be real, has let it search for machines.
    pub fn searches_by_tag(&self) -> bool {
        let searches = [Role::MACHINE_SEARCH, Role::INSTANCE_SEARCH];
        !self.is_withheld()
            && (self.has_infrastructure() || self.has(|it| searches.contains(&it.role)))
    }

    /// Whether it is a sweep's or a shared resource's, so that no objects go with it.
    pub fn has_no_cluster(&self) -> bool {
        self.shared.is_some() || self.is_of_a_sweep()
    }

    pub fn guest_cleanup(&self) -> GuestCleanup {
        match self.guest_cleaned {
            true => GuestCleanup::Succeeded,
            false if self.has(|it| it.role == Role::GUEST_SEARCH) => GuestCleanup::Unfinished,
            false => GuestCleanup::NotAsked,
        }
    }

    /// Whether a destroy or a sweep has set out to delete the cluster's infrastructure.
    pub fn has_infrastructure(&self) -> bool {
        self.has(Resource::is_infrastructure)
    }

    /// What the cluster has allowed, with whether the user lets data go.
    pub fn consent(&self, guest_data: bool) -> Consent {
        Consent {
            guest_cleanup: self.guest_cleanup(),
            infrastructure: self.has_infrastructure(),
            guest_data,
            inherited_machines: self.hold_overridden,
            named_zone: false,
            has_found: false,
            has_no_ledger: false,
            is_plan: false,
        }
    }

    pub fn entry(&self, id: &CloudId) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.resource.id == *id)
    }

    /// Whether any entry, open or closed, is of such a resource.
    pub(crate) fn has(&self, is_meant: impl Fn(&Resource) -> bool) -> bool {
        self.entries.iter().any(|entry| is_meant(&entry.resource))
    }

    /// Closes the open entries of the resources that a controller says it deleted.
    pub(crate) fn close_reported(&mut self, is_reported: impl Fn(&Resource) -> bool) {
        let open = self.entries.iter_mut().filter(|entry| entry.is_open());
        open.filter(|it| is_reported(&it.resource))
            .for_each(Entry::close_on_report);
    }

    pub fn open_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_open())
    }

    /// Opens an entry for each resource that has none.
    pub fn add(&mut self, resources: impl IntoIterator<Item = Resource>) {
        let mut resources = resources.into_iter().peekable();
        if resources.peek().is_none() {
            return;
        }
        let ids = self.entries.iter().map(|entry| entry.resource.id.clone());
        let mut places: HashMap<_, _> = ids.zip(0..).collect();
        let mut moved = HashSet::new();
        for resource in resources {
            let end = self.entries.len();
            let at = *places.entry(resource.id.clone()).or_insert(end);
            match self.entries.get_mut(at) {
                // It moves behind what now leads to it.
                Some(known) if known.resource.yields_to(&resource) => {
                    moved.insert(at);
                    places.insert(resource.id.clone(), end);
                    let entry = Entry {
                        resource,
                        ..known.clone()
                    };
                    self.entries.push(entry);
                }
                // The VM or the address that proves the claim is about to be deleted.
                Some(known) => known.resource.strengthen(&resource),
                None => self.entries.push(Entry {
                    resource,
                    state: EntryState::Unverified,
                    reason: String::new(),
                    forgotten: false,
                }),
            }
        }
        let mut stays = (0..).map(|at| !moved.contains(&at));
        self.entries.retain(|_| stays.next() == Some(true));
    }

    /// Adds closed entries for the guest's resources that have none. An opt-in opens them.
    pub fn keep_in_mind(&mut self, resources: impl IntoIterator<Item = Resource>) {
        let known = self.entries.len();
        self.add(resources);
        self.entries
            .iter_mut()
            .skip(known)
            .for_each(Entry::close_unasked);
    }

    /// As [`add`](Self::add), and opens the entries that were closed.
    pub fn reopen(&mut self, resources: &[Resource]) {
        self.add(resources.iter().cloned());
        let meant: HashSet<_> = resources.iter().map(|it| &it.id).collect();
        let is_meant = |entry: &Entry| meant.contains(&entry.resource.id);
        for entry in (self.entries.iter_mut()).filter(|entry| !entry.is_open() && is_meant(entry)) {
            (entry.state, entry.reason) = (EntryState::Unverified, String::new());
            entry.forgotten = false;
        }
    }

    /// Makes `infrastructure` all that this destroy sets out to delete, in place of an earlier one's.
    pub fn set_out_to_destroy(&mut self, infrastructure: Vec<Resource>, intent: DestroyIntent) {
        let wanted: HashSet<_> = infrastructure.iter().map(|it| &it.id).collect();
        // What a search found comes after it, and is spared with it.
        let mut spared = HashSet::new();
        self.entries.retain(
            |Entry {
                 resource,
                 forgotten,
                 ..
             }| {
                if wanted.contains(&resource.id) {
                    return !forgotten;
                }
                let is_spared = resource.is_infrastructure()
                    && (resource.found_through.as_ref()).is_none_or(|it| spared.contains(it));
                spared.extend((is_spared && resource.is_search()).then(|| resource.id.clone()));
                !is_spared
            },
        );
        self.add(infrastructure);
        self.destroy = Some(intent);
    }

    pub fn apply(&mut self, findings: &Findings) {
        use EntryState::*;
        let was_asked = self.guest_cleanup() == GuestCleanup::Unfinished;
        let is_unwanted = !was_asked && !self.has_infrastructure();
        for entry in self.entries.iter_mut().filter(|it| !it.forgotten) {
            if was_asked && entry.reason == NOT_ASKED {
                (entry.state, entry.reason) = (Unverified, String::new());
            } else if is_unwanted && entry.reason == NOT_ASKED && entry.resource.kind().is_guests {
                // The verdict is from before the clean-up was called off.
                continue;
            }
            let Some(verdict) = findings.verdict(&entry.resource.id) else {
                continue;
            };
            let (state, reason): (_, &str) = match verdict {
                Verdict::Absent(_) | Verdict::Searched => (Closed, ""),
                Verdict::InUse(why) if self.shared.is_some() => (Present, why),
                // The news of the clean-up's success can come after the cloud was asked.
                Verdict::Retained(_) if self.guest_cleaned && entry.resource.kind().is_guests => {
                    (Closed, LEFT_BY_GUEST)
                }
                // The opt-in was recorded after this was looked at.
                Verdict::Kept(why) if was_asked && why == NOT_ASKED => continue,
                Verdict::Retained(why) | Verdict::Present(why) => (Present, why),
                Verdict::Kept(why) | Verdict::Protected(why) | Verdict::InUse(why) => (Closed, why),
                Verdict::Shared => (Present, "other machines still use it"),
                Verdict::Deletable => (Present, "it has not been deleted yet"),
                // Not knowing now does not undo what another run has proved.
                Verdict::Unknown(_) if !entry.is_open() => continue,
                Verdict::Unknown(why) => (Unverified, why),
            };
            (entry.state, entry.reason) = (state, text::cut(reason, REASON_LIMIT).into_owned());
        }
    }

    /// `resources`, and every entry that was found through them.
    pub fn with_discoveries(&self, resources: Vec<Resource>) -> Vec<Resource> {
        let recorded = self.entries.iter().map(|entry| &entry.resource);
        follow(resources, recorded.filter(|it| it.found_through.is_some()))
    }
}

/// A discovery is always recorded after what led to it, so one pass is enough.
fn follow<'r>(
    mut resources: Vec<Resource>,
    discoveries: impl Iterator<Item = &'r Resource>,
) -> Vec<Resource> {
    let mut discoveries = discoveries.peekable();
    if discoveries.peek().is_none() {
        return resources;
    }
    let mut places = HashMap::<_, Vec<_>>::new();
    for (at, known) in resources.iter().enumerate() {
        places.entry(known.id.clone()).or_default().push(at);
    }
    for resource in discoveries {
        if let Some(known) = places.get(&resource.id) {
            (known.iter()).for_each(|at| resources[*at].strengthen(resource));
        } else if (resource.found_through.as_ref()).is_some_and(|it| places.contains_key(it)) {
            places.insert(resource.id.clone(), vec![resources.len()]);
            resources.push(resource.clone());
        }
    }
    resources
}
