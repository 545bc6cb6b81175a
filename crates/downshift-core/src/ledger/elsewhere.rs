//! What a record takes in on every platform but Azure.

use super::Record;
use crate::guarded::all_guarded;
use crate::model::{Object, Platform};
use crate::orphans;
use crate::resource::{Resource, Role};
use crate::view::View;

impl Record {
    /// A VirtualMachine is left out too: it is in the namespace, which cannot go before it.
    pub(super) fn observe_elsewhere(&mut self, view: &View, can_ask_cloud: bool) {
        let is_named = |resource: &Resource| {
            resource.id.aws().is_some() && resource.role != Role::InstanceSearch
        };
        self.add(all_guarded(view).into_iter().filter(is_named));
        self.add(orphans::abandoned(view, self.watched));
        self.watched |= view.cluster.platform == Platform::Aws && view.control_plane().is_some();
        let has_search = self
            .entries
            .iter()
            .any(|entry| entry.resource.role == Role::MachineSearch);
        let searches = orphans::searches(view, can_ask_cloud, self.watched).into_iter();
        self.add(searches.filter(|search| search.role.is_search() || !has_search));
    }

    /// Opens the guest's resources if a control plane, in its last state, says that it gave up on
    /// them. The HostedCluster's copy can miss that.
    pub fn take_in_surrender(&mut self, view: &View, object: &Object) {
        if orphans::gave_up_on_guest(object) {
            self.add(orphans::guest_resources(view));
        }
    }

    /// Closes the guest's resources, where downshift cannot look for them, once its controllers say
    /// that they deleted them all.
    pub fn take_word_on_guest(&mut self, object: &Object) {
        if object
            .condition_is("CloudResourcesDestroyed", true)
            .is_none()
        {
            return;
        }
        let id = orphans::guest_resources_id(&self.cluster);
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| entry.resource.id == id)
        {
            entry.close_on_report();
        }
    }
}
