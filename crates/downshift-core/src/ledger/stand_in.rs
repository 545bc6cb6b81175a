//! The entry for an orphan that a sweep could not see whole. Its record's location is only a guess.

use super::Record;
use crate::model::Identity;
use crate::resource::{CloudId, Resource, Role};

impl Record {
    pub fn stand_in(cluster: &Identity) -> Resource {
        let id = CloudId::Opaque(format!("the infrastructure of {}", cluster.infra_id));
        Resource::new(id, Role::UNVERIFIABLE, "a sweep", None)
    }

    pub fn has_stand_in(&self) -> bool {
        self.entry(&Self::stand_in(&self.cluster).id).is_some()
    }

    /// For a run that has `located` all of the cluster, and records that in its place.
    pub fn drop_stand_in(&mut self, located: &Identity) {
        if self.has_stand_in() {
            let id = Self::stand_in(&self.cluster).id;
            self.entries.retain(|it| it.resource.id != id);
            self.cluster.location.clone_from(&located.location);
        }
    }
}
