//! What a record takes in from the cluster's objects: what they guard, and what they report.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Entry, EntryState, Record};
use crate::guarded::{all_guarded, search};
use crate::model::{Object, Platform};
use crate::resource::{Resource, Role};
use crate::view::View;
use crate::{aws, azure, finalizer, orphans};

/// How often the ledger is written only to say that the HostedCluster is still there.
const SIGHTING_LASTS: SignedDuration = SignedDuration::from_mins(10);

impl Entry {
    pub(super) fn close_on_report(&mut self) {
        self.state = EntryState::Closed;
        self.reason = "its controller reported the deletion".to_owned();
    }
}

/// Whether the guest's clean-up is over. The control plane may stay on for another finalizer.
pub(super) fn guest_is_gone(view: &View) -> bool {
    let is_done = |it: &Arc<Object>| it.is_deleting() && !it.has_finalizer(finalizer::HYPERSHIFT);
    view.control_plane().is_none_or(is_done) && !view.has_workers()
}

impl Record {
    /// Takes in what the cluster's objects guard now.
    ///
    /// What no adapter can verify is left out until a finalizer is forced: it could never be closed,
    /// and every healthy deletion would end as a leak.
    pub fn observe(&mut self, view: &View, can_ask_cloud: bool, now: Timestamp) {
        self.drop_lifted_hold(view, now);
        match view.hosted_cluster {
            Some(hosted_cluster) => {
                self.cluster = view.cluster.clone();
                self.labels = Some(hosted_cluster.labels.iter().cloned().collect());
                self.keeps_namespace = view.keeps_namespace;
                if (self.seen_at).is_none_or(|at| now.duration_since(at) >= SIGHTING_LASTS) {
                    self.seen_at = Some(now);
                }
            }
            None => {
                // Leftovers may not have said where the cluster ran, and a destroy's flags do.
                if self.cluster.azure.is_none() && view.cluster.azure.is_some() {
                    (self.cluster.platform, self.cluster.azure) =
                        (view.cluster.platform, view.cluster.azure.clone());
                }
                if self.cluster.base_domain.is_empty() {
                    (self.cluster.base_domain).clone_from(&view.cluster.base_domain);
                }
                self.cluster.gone_since = Some(self.gone_by(now));
            }
        }
        match view.cluster.platform {
            Platform::Azure => self.observe_azure(view, can_ask_cloud, now),
            _ => self.observe_elsewhere(view, can_ask_cloud),
        }
    }

    /// For a HostedCluster that has gone: the time after which what is made is a successor's. If
    /// nobody was looking when it went, that is soon after it was last seen.
    pub fn gone_by(&self, now: Timestamp) -> Timestamp {
        let unwatched = self
            .seen_at
            .and_then(|at| at.checked_add(SIGHTING_LASTS).ok());
        (self.cluster.gone_since).unwrap_or(unwatched.map_or(now, |at| at.min(now)))
    }

    /// Takes in what controllers report on `object`. A provider's word on a machine counts only for a
    /// run that cannot ask the cloud.
    pub fn take_reports(&mut self, object: &Object, trusts_provider: bool) {
        self.take_word_on_guest(object);
        if object
            .condition_is("CloudResourcesDestroyed", true)
            .is_some()
        {
            self.guest_cleaned = true;
        }
        if trusts_provider {
            self.take_word_of(object);
        }
    }

    /// Whether the entry of `resource` is closed, and the cluster's objects still say why.
    pub fn is_reported_gone(&self, view: &View, resource: &Resource) -> bool {
        if self.entry(&resource.id).is_none_or(Entry::is_open) {
            return false;
        }
        let mut alone = Self::open(self.cluster.clone(), self.deleting_since);
        alone.add([resource.clone()]);
        view.objects().for_each(|it| alone.take_reports(it, true));
        alone.open_entries().next().is_none()
    }

    /// Opens the search for what the guest made in Azure, and its `*.apps` records.
    pub fn add_guest(&mut self, view: &View) {
        self.add(search(view, Role::GuestSearch));
        self.add(azure::wildcards(view.cluster, None));
    }

    fn observe_azure(&mut self, view: &View, can_ask_cloud: bool, now: Timestamp) {
        const OPERATOR_ORPHANS_AFTER: SignedDuration = SignedDuration::from_mins(10);
        let guarded = all_guarded(view).into_iter();
        self.add(guarded.filter(|resource| resource.role != Role::Unverifiable));
        if view.opted_in_to_guest_cleanup() && !view.is_live() {
            self.add(azure::wildcards(view.cluster, None));
        }
        // A migrated cluster's new copy carries the same tags.
        if !orphans::is_really_deleting(view) {
            return;
        }
        // Without the cloud a search can never be closed, so it takes a reason to suspect orphans.
        let machines_went_unseen = !view.cluster.token_needs_guest()
            && now.duration_since(self.deleting_since) >= OPERATOR_ORPHANS_AFTER
            && self
                .entries
                .iter()
                .all(|entry| entry.resource.role != Role::Vm);
        if can_ask_cloud || machines_went_unseen {
            self.add_machine_search(view);
        }
        if view.opted_in_to_guest_cleanup() && guest_is_gone(view) {
            self.add(search(view, Role::GuestSearch));
        }
    }

    /// A destroy lists the same search as infrastructure, which would be too late for it.
    fn add_machine_search(&mut self, view: &View) {
        let Some(search) = search(view, Role::MachineSearch) else {
            return;
        };
        let listed = self.entries.iter_mut().map(|entry| &mut entry.resource);
        match listed.into_iter().find(|it| it.id == search.id) {
            Some(listed) => listed.holder = search.holder,
            None => self.add([search]),
        }
    }

    /// For a destroy that opts in to guest clean-up: the HostedCluster may have gone before that could
    /// reach the control plane. No other command may act on a destroy's wish, which can be stale.
    pub fn add_guest_of_destroyed(&mut self, view: &View) {
        if view.is_gone() && guest_is_gone(view) {
            self.add_guest(view);
        }
    }

    /// Closes what a controller says that it deleted. Only for a run that cannot ask the cloud.
    fn take_word_of(&mut self, object: &Object) {
        let holder = object.to_string();
        let guest_is_clean = object
            .condition_is("CloudResourcesDestroyed", true)
            .is_some();
        for entry in self.entries.iter_mut().filter(|entry| entry.is_open()) {
            let reported = match entry.resource.role {
                role if role.is_of_the_guest() || role == Role::Wildcard => guest_is_clean,
                _ if entry.resource.id.aws().is_some() => {
                    aws::reported_deleted(object, &entry.resource)
                }
                Role::AvailabilitySet => false,
                role => entry.resource.holder == holder && azure::reported_deleted(object, role),
            };
            if reported {
                entry.close_on_report();
            }
        }
        // The provider reports a set as deleted when it skips one that is in use, and it takes the
        // set before the NIC. So only the last machine's word counts.
        let is_of_a_machine = |entry: &Entry| matches!(entry.resource.role, Role::Vm | Role::Nic);
        if azure::reported_deleted(object, Role::AvailabilitySet)
            && !self.open_entries().any(is_of_a_machine)
        {
            let open = self.entries.iter_mut().filter(|entry| entry.is_open());
            open.filter(|entry| entry.resource.role == Role::AvailabilitySet)
                .for_each(Entry::close_on_report);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ClusterName, Identity};

    #[test]
    fn a_cluster_that_went_unwatched_is_taken_to_have_gone_soon_after_it_was_last_seen() {
        let at = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let mut record = Record::open(Identity::named(ClusterName::new("clusters", "a")), at(0));
        assert_eq!(record.gone_by(at(500)), at(500));
        record.seen_at = Some(at(100));
        assert_eq!(record.gone_by(at(103)), at(103));
        assert_eq!(record.gone_by(at(500)), at(110));
        record.cluster.gone_since = Some(at(101));
        assert_eq!(record.gone_by(at(500)), at(101));
    }
}
