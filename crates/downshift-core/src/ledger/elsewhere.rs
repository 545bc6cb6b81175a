//! What a record takes in on every platform but Azure.

use super::Record;
use crate::guarded::all_guarded;
use crate::model::{Object, Platform};
use crate::orphans::guest;
use crate::resource::{CloudId, Resource, Role};
use crate::view::View;
use crate::{aws, orphans};

impl Record {
    /// A VirtualMachine is left out too: it is in the namespace, which cannot go before it.
    pub(super) fn observe_elsewhere(&mut self, view: &View, can_ask_cloud: bool) {
        let is_named = |resource: &Resource| {
            resource.id.aws().is_some() && resource.role != Role::InstanceSearch
        };
        self.add(all_guarded(view).into_iter().filter(is_named));
        self.add(orphans::abandoned(view));
        self.observe_guest(view);
        self.watched |= view.cluster.platform == Platform::Aws && view.control_plane().is_some();
        let has_search = self
            .entries
            .iter()
            .any(|entry| entry.resource.role == Role::MachineSearch);
        let searches = orphans::searches(view, can_ask_cloud, self.watched).into_iter();
        self.add(searches.filter(|search| search.role.is_search() || !has_search));
        self.observe_unseen_endpoints(view);
    }

    fn observe_guest(&mut self, view: &View) {
        // An earlier version's record has fewer entries, and may have seen the success already.
        let mut entries = self.entries.iter();
        if !entries.any(|entry| guest::is_entry(&entry.resource) && !entry.is_open()) {
            self.add(guest::resources(view));
        }
        for reporter in view.control_plane().into_iter().chain(view.hosted_cluster) {
            self.take_word_on_guest(reporter);
        }
    }

    /// What the guest may have made in a cloud where downshift cannot look, if nobody asked for it to go.
    pub fn unasked_guest(&self) -> Vec<CloudId> {
        let mut made = guest::made_by(&self.cluster);
        let was_asked = self.entries.iter().any(|it| guest::is_entry(&it.resource));
        made.retain(|_| !was_asked && guest::has_a_cloud(&self.cluster));
        made.into_iter().map(|it| it.id).collect()
    }

    /// A search finds the endpoints that went unseen, but not their records.
    fn observe_unseen_endpoints(&mut self, view: &View) {
        let was_named = |it: &Resource| it.role == Role::VpcEndpoint && it.found_through.is_none();
        if !self.watched
            && view.hosted_cluster.is_some_and(|it| it.is_deleting())
            && !self.entries.iter().any(|entry| was_named(&entry.resource))
        {
            self.add(aws::unseen_records(view.cluster));
        }
    }

    /// Opens what `object` guarded, if it has gone and its controller cannot have done its work.
    pub fn take_in_surrender(&mut self, view: &View, object: &Object) {
        self.add(orphans::stripped(view, object));
    }

    /// Closes the guest's resources, where downshift cannot look for them, once its controllers say
    /// that they deleted them all.
    pub fn take_word_on_guest(&mut self, object: &Object) {
        if guest::reports_clean(object) {
            let entries = self.entries.iter_mut();
            for entry in entries.filter(|entry| guest::is_entry(&entry.resource)) {
                entry.close_on_report();
            }
        }
    }
}

#[cfg(test)]
mod tests;
