//! What a record takes in from the cluster's objects: what they guard, and what they report.

mod leaks;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use crate::ledger::{Entry, Record};
use crate::model::{Layer, Object};
use crate::platform;
use crate::platform::guest;
use crate::platform::stage::guest_is_gone;
use crate::resource::{Due, Resource, Role};
use crate::view::View;

/// How often the ledger is written only to say that the HostedCluster is still there.
const SIGHTING_LASTS: SignedDuration = SignedDuration::from_mins(10);

impl Record {
    /// Takes in what the cluster's objects guard now.
    ///
    /// What no adapter can verify is left out until a finalizer is forced: it could never be closed,
    /// and every healthy deletion would end as a leak.
    pub fn observe(&mut self, view: &View, can_ask_cloud: bool, now: Timestamp) {
        // A run that was under way when another handed the cluster over must not undo that.
        if self.handed_over {
            return self.hand_over();
        }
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
                if !self.cluster.location.is_known() && view.cluster.location.is_known() {
                    self.cluster.platform = view.cluster.platform;
                    self.cluster.location = view.cluster.location.clone();
                }
                if self.cluster.base_domain.is_empty() {
                    (self.cluster.base_domain).clone_from(&view.cluster.base_domain);
                }
                self.cluster.gone_since = Some(self.gone_by(now));
            }
        }
        (view.cluster.rules()).observe(self, view, can_ask_cloud, now);
    }

    /// Drops the request for a clean-up that has been called off. A watch may not show an opt-in yet,
    /// so `view` must be a fresh read.
    pub fn heed_withdrawal(&mut self, view: &View) {
        if !self.is_guest_unasked(view) {
            return;
        }
        let is_request = |it: &Resource| it.role == Role::GUEST_SEARCH || guest::is_entry(it);
        let was_asked = self.has(is_request);
        self.entries.retain(|it| !is_request(&it.resource));
        // A destroy that asks no guest still records a DNS record before it frees the address.
        let is_guests =
            |it: &Resource| it.kind().is_guests || (was_asked && it.kind().due == Due::GuestGone);
        let open = self.entries.iter_mut().filter(|it| it.is_open());
        open.filter(|it| is_guests(&it.resource) && !it.resource.is_infrastructure())
            .for_each(Entry::close_unasked);
    }

    /// Until the guest has gone, taking the annotation off calls off its clean-up, and so downshift's.
    fn is_guest_unasked(&self, view: &View) -> bool {
        view.hosted_cluster.is_some()
            && view.control_plane().is_some()
            && !(view.opted_in_to_guest_cleanup() || guest_is_gone(view) || self.guest_cleaned)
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
        guest::take_word_of(self, object);
        self.guest_cleaned |= guest::reports_clean(object);
        if trusts_provider {
            self.cluster.rules().take_word_of(self, object);
        }
    }

    /// Whether the cluster's objects still say why the entry of `resource` is closed.
    pub(crate) fn is_reported_gone(&self, view: &View, resource: &Resource) -> bool {
        let mut alone = Self::open(self.cluster.clone(), self.deleting_since);
        alone.add([resource.clone()]);
        // Mostly its own machine does, and the others need not be asked.
        let holder = resource.holder.rsplit(' ').next().unwrap_or_default();
        let own = view.find(Layer::ProviderMachine, holder);
        own.into_iter().chain(view.objects()).any(|object| {
            alone.take_reports(object, true);
            alone.open_entries().next().is_none()
        })
    }

    /// Opens the searches for what the guest made.
    pub fn add_guest(&mut self, view: &View) {
        self.add(view.cluster.rules().guest_searches(view.cluster));
    }

    /// Opens what `object` guarded, if it has gone and its controller cannot have done its work.
    pub fn take_in_surrender(&mut self, view: &View, object: &Object) {
        self.add(platform::stripped(view, object));
    }

    /// For a destroy that opts in to guest clean-up: the HostedCluster may have gone before that could
    /// reach the control plane. No other command may act on a destroy's wish, which can be stale.
    pub fn add_guest_of_destroyed(&mut self, view: &View) {
        if view.is_gone() && guest_is_gone(view) {
            self.add_guest(view);
        }
    }
}
