//! The part of the fleet that one controller answers for.

use std::sync::Arc;

use downshift_core::ledger::Record;
use downshift_core::model::{Inventory, Layer, Object};
use downshift_kube::{LabelSelector, Lease};

pub struct Shard {
    pub namespace: Option<String>,
    pub selector: LabelSelector,
}

impl Shard {
    pub fn reaches(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    pub fn includes(&self, hosted_cluster: &Object) -> bool {
        self.reaches(&hosted_cluster.namespace) && self.selector.matches(&hosted_cluster.labels)
    }

    /// Whether a record that has outlived its HostedCluster is this shard's. If nobody saw its labels,
    /// it is every shard's.
    pub fn inherits(&self, record: &Record) -> bool {
        let labels = record.labels.clone().map(Vec::from_iter);
        labels.is_none_or(|labels| self.selector.matches(&labels))
    }

    /// Its HostedClusters that `wanted` accepts.
    pub fn members(
        &self,
        inventory: &Inventory,
        wanted: impl Fn(&Object) -> bool,
    ) -> Vec<Arc<Object>> {
        let all = inventory.all_of(Layer::HostedCluster);
        let members = all.filter(|object| wanted(object) && self.includes(object));
        members.cloned().collect()
    }

    /// Replicas of one shard share a Lease, and no two shards do.
    pub fn lease_name(&self) -> String {
        let shard = match &self.namespace {
            Some(namespace) => format!("{namespace}:{}", self.selector),
            None => self.selector.to_string(),
        };
        Lease::name_for("downshift-controller", &shard)
    }
}
