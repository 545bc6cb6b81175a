//! The clusters that the management clusters know, whose resources are no leaks.

use std::collections::{HashMap, HashSet};

use crate::ledger::Record;
use crate::model::Identity;
use crate::resource::CloudId;

/// What one management cluster has.
#[derive(Debug, Default)]
pub struct Management {
    pub clusters: Vec<Identity>,
    pub records: Vec<Record>,
}

impl Management {
    /// Adds what an earlier reading had. A cluster that came or went in between counts as present.
    pub fn include(&mut self, earlier: Self) {
        let uids = HashSet::<_>::from_iter(self.clusters.iter().map(|it| it.uid.clone()));
        let gone = (earlier.clusters.into_iter()).filter(|it| !uids.contains(&it.uid));
        self.clusters.extend(gone);
        for record in earlier.records.into_iter().filter(Record::is_withheld) {
            if !self.withheld().any(|it| *it == record.cluster) {
                self.records.push(record);
            }
        }
    }

    /// The clusters that its ledger holds as migrated, handed over or protected.
    pub fn withheld(&self) -> impl Iterator<Item = &Identity> {
        let records = self.records.iter().filter(|it| it.is_withheld());
        records.map(|it| &it.cluster)
    }
}

pub struct Known<'a> {
    /// Each with its management cluster, if it is a HostedCluster there.
    present: Vec<(Option<usize>, &'a Identity)>,
    infra_ids: HashSet<String>,
    records: HashMap<String, (usize, &'a Record)>,
    entries: HashSet<&'a CloudId>,
}

impl<'a> Known<'a> {
    pub fn new(all: &'a [Management]) -> Self {
        let (mut present, mut records, mut entries) = (Vec::new(), HashMap::new(), HashSet::new());
        for (context, management) in all.iter().enumerate() {
            present.extend(management.clusters.iter().map(|it| (Some(context), it)));
            present.extend(management.withheld().map(|it| (None, it)));
            for record in management.records.iter().filter(|it| !it.is_withheld()) {
                entries.extend(record.open_entries().map(|it| &it.resource.id));
                if !record.has_no_cluster() && !record.is_spent() {
                    records.insert(record.cluster.infra_id.to_lowercase(), (context, record));
                }
            }
        }
        let infra_ids = present.iter().map(|(_, it)| it.infra_id.to_lowercase());
        Self {
            infra_ids: infra_ids.collect(),
            present,
            records,
            entries,
        }
    }

    pub fn has(&self, infra_id: &str) -> bool {
        self.infra_ids.contains(&infra_id.to_lowercase())
    }

    pub fn clusters(&self) -> impl Iterator<Item = &'a Identity> {
        self.present.iter().map(|(_, cluster)| *cluster)
    }

    /// Each cluster, with the context in which a `destroy` would see it.
    pub(crate) fn present(&self) -> &[(Option<usize>, &'a Identity)] {
        &self.present
    }

    /// The unfinished record of a gone cluster, and its context.
    pub(crate) fn record_of(&self, infra_id: &str) -> Option<(usize, &'a Record)> {
        self.records.get(&infra_id.to_lowercase()).copied()
    }

    pub(super) fn has_entry(&self, id: &CloudId) -> bool {
        self.entries.contains(id)
    }
}
