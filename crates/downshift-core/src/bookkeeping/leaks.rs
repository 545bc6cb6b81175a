//! Which of a record's open entries are leaks.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use crate::finalizer;
use crate::ledger::{Entry, Record, Sharing};
use crate::model::{ClusterName, Identity, Inventory, Layer};
use crate::platform::{all_guarded, guest, stage};
use crate::resource::{CloudId, Due};
use crate::view::View;

/// Stands where a cluster's record has its namespace.
const SHARED: &str = "downshift-shared";

impl Record {
    /// The open entries that no object guards any more.
    pub fn leaks(&self, view: &View) -> Vec<&Entry> {
        if self.is_withheld() || self.open_entries().next().is_none() {
            return Vec::new();
        }
        if self.shared.is_some() {
            return self.unused_entries(view.inventory);
        }
        let guarded = self.with_discoveries(all_guarded(view));
        let guarded: HashSet<_> = guarded.iter().map(|resource| &resource.id).collect();
        let (control_plane, has_workers) = (view.control_plane(), view.has_workers());
        let is_unasked = self.is_guest_unasked(view);
        let is_leak = |Entry { resource, .. }: &&Entry| match resource.kind().due {
            _ if resource.is_infrastructure() => view.hosted_cluster.is_none(),
            _ if is_unasked && resource.kind().is_guests => false,
            _ if guest::is_entry(resource) => !guest::is_pending(view),
            Due::Unguarded => !guarded.contains(&resource.id),
            _ if has_workers => false,
            // Not only once the Cluster has gone: that waits for the guest's volumes, which an
            // orphaned machine may hold.
            Due::MachinesGone => view.capi_cluster().is_none_or(|it| it.is_deleting()),
            Due::AutoscaledMachinesGone => control_plane
                .is_none_or(|it| it.is_deleting() && !it.has_finalizer(finalizer::KARPENTER)),
            Due::GuestGone => stage::guest_is_gone(view),
            Due::Unpublished(guard)
                if view
                    .hosted_cluster
                    .is_some_and(|it| it.has_finalizer(guard)) =>
            {
                false
            }
            Due::ServicesGone | Due::Unpublished(_) => {
                control_plane.is_none() && view.layer(Layer::PlatformService).is_empty()
            }
        };
        self.open_entries().filter(is_leak).collect()
    }

    /// An empty record of what `maker` leaves for others. That gets a record of its own, so that the
    /// cluster's can end, and is a leak only once its last user has gone.
    pub fn left_by(maker: &Identity, sharing: Sharing, now: Timestamp) -> Self {
        let cluster = Identity {
            infra_id: maker.infra_id.clone(),
            platform: maker.platform,
            location: maker.location.clone(),
            gone_since: Some(now),
            maker_namespace: Some(maker.acts_for().to_owned()),
            ..Identity::named(ClusterName::new(SHARED, &maker.infra_id))
        };
        let mut record = Self::open(cluster, now);
        record.shared = Some(sharing);
        record
    }

    /// Whether it was left by a cluster in the same place, and so is settled with the same identity.
    pub fn has_maker_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.cluster, &other.cluster);
        (ours.acts_for(), &ours.infra_id, &ours.location)
            == (theirs.acts_for(), &theirs.infra_id, &theirs.location)
    }

    /// The clusters whose NodePools name what it holds.
    pub fn borrowers_in(&self, fleet: &Inventory) -> BTreeSet<ClusterName> {
        let rules = self.cluster.rules();
        (self.open_entries())
            .flat_map(|it| rules.borrowers(fleet, &self.cluster, &it.resource))
            .map(|it| it.cluster)
            .collect()
    }

    pub fn add_borrowers(&mut self, more: impl IntoIterator<Item = ClusterName>) {
        if let Some(sharing) = &mut self.shared {
            sharing.borrowers.extend(more);
        }
    }

    /// Whether it holds something for a cluster such as this one.
    pub fn may_serve(&self, other: &Identity, fleet: &Inventory) -> bool {
        self.shared.as_ref().is_some_and(|sharing| {
            let has_borrowed = other.location.has_account_of(&self.cluster.location)
                && (sharing.borrowers.contains(&other.name)
                    || self.borrowers_in(fleet).contains(&other.name));
            self.open_entries()
                .any(|it| has_borrowed || self.may_use(other, it))
        })
    }

    fn may_use(&self, other: &Identity, entry: &Entry) -> bool {
        (self.cluster.rules()).may_use(other, &self.cluster, &entry.resource)
    }

    fn unused_entries(&self, inventory: &Inventory) -> Vec<&Entry> {
        let is_used = |entry: &Entry| {
            let rules = self.cluster.rules();
            inventory.identities().any(|it| self.may_use(it, entry))
                || !rules
                    .borrowers(inventory, &self.cluster, &entry.resource)
                    .is_empty()
        };
        let sees_all = self
            .shared
            .as_ref()
            .is_some_and(|it| it.other_contexts == 0);
        self.open_entries()
            .filter(|entry| sees_all && !is_used(entry))
            .collect()
    }

    /// What the guest may have made in a cloud where downshift cannot look, if nobody asked for it to go.
    pub fn unasked_guest(&self) -> Vec<CloudId> {
        let was_asked = self.has(guest::is_entry) || self.has_infrastructure();
        let may_be_left = !was_asked && self.cluster.rules().guest_has_cloud(&self.cluster);
        let made = guest::made_by(&self.cluster).into_iter();
        made.filter(|_| may_be_left).map(|it| it.id).collect()
    }
}
