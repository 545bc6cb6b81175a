//! What a gone cluster made and others still use. It gets a record of its own, so that the cluster's
//! can end, and is a leak only once its last user has gone.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Entry, Record};
use crate::azure::{Grant, Use};
use crate::model::{AzureSite, ClusterName, Identity, Inventory, Layer, Platform};

/// Stands where a cluster's record has its namespace.
const NAMESPACE: &str = "downshift-shared";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sharing {
    /// How many other management clusters were consulted. A run with fewer may miss a user.
    pub other_contexts: usize,
}

impl Record {
    /// An empty record of what `maker` leaves for others.
    pub fn left_by(maker: &Identity, sharing: Sharing, now: Timestamp) -> Self {
        let cluster = Identity {
            infra_id: maker.infra_id.clone(),
            platform: Platform::Azure,
            azure: maker.azure.clone(),
            gone_since: Some(now),
            ..Identity::named(ClusterName::new(NAMESPACE, &maker.infra_id))
        };
        Self {
            shared: Some(sharing),
            ..Self::open(cluster, now)
        }
    }

    /// Whether it holds something for a cluster such as this one.
    pub fn may_serve(&self, site: &AzureSite) -> bool {
        self.shared.is_some() && self.open_entries().any(|it| self.may_use(site, it))
    }

    fn may_use(&self, site: &AzureSite, entry: &Entry) -> bool {
        let id = entry.resource.id.azure();
        let grant = id.and_then(|id| Grant::of(&self.cluster, id));
        grant.is_some_and(|grant| grant.use_by(site) != Use::No)
    }

    pub(super) fn unused_entries(&self, inventory: &Inventory) -> Vec<&Entry> {
        let is_used = |entry: &Entry| {
            (inventory.all_of(Layer::HostedCluster))
                .filter_map(|object| object.identity()?.azure.as_ref())
                .any(|site| self.may_use(site, entry))
        };
        let sees_all = self.shared.is_some_and(|it| it.other_contexts == 0);
        let open = self.open_entries();
        open.filter(|entry| sees_all && !is_used(entry)).collect()
    }
}
