//! Which clusters a command can mean. After a kill, this is how the next run finds its work.

use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity, Inventory};
use downshift_core::view::{self, View};
use downshift_kube::{ApiServer, KubeError};

use crate::{Engine, Job};

/// How a cluster came to be known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Live,
    Deleting,
    /// Only by objects that outlived it, which others could have edited, or be restoring.
    ByLeftovers,
    /// Only by objects above its HostedCluster, which [`known_clusters`] does not read.
    OnlyAbove,
}

/// Every cluster that has objects or a record.
pub fn known_clusters(inventory: &Inventory, records: &[Record]) -> Vec<(Identity, Known)> {
    let mut known = Vec::new();
    for cluster in view::clusters(inventory) {
        match View::new(inventory, &cluster).hosted_cluster {
            Some(object) if object.is_deleting() => known.push((cluster, Known::Deleting)),
            Some(_) => known.push((cluster, Known::Live)),
            None if records
                .iter()
                .any(|record| record.cluster.name == cluster.name) => {}
            None => known.push((cluster, Known::ByLeftovers)),
        }
    }
    let outlived = records.iter().filter(|record| {
        View::new(inventory, &record.cluster).is_gone() && !record.has_no_cluster()
    });
    known.extend(outlived.map(|record| (record.cluster.clone(), Known::Deleting)));
    known
}

/// The cluster by its HostedCluster, or else by the ledger, or else by what is left in its namespace.
pub fn find(
    engine: &Engine<impl ApiServer>,
    records: &[Record],
    name: &ClusterName,
    infra_id: Option<&str>,
) -> Vec<Identity> {
    let inventory = engine.excerpt(name);
    let is_meant = |cluster: &Identity| {
        cluster.name == *name && infra_id.is_none_or(|id| id == cluster.infra_id)
    };
    let recorded = records.iter().map(|record| record.cluster.clone());
    let recorded: Vec<_> = recorded.filter(is_meant).collect();
    let present = inventory
        .hosted_cluster(name)
        .and_then(|object| object.identity());
    // An infraID that the ledger knows means that cluster, and not a new one of its name.
    if let Some(cluster) = present.filter(|it| is_meant(it) || recorded.is_empty()) {
        return vec![cluster.clone()];
    }
    match recorded.as_slice() {
        [] => view::clusters(&inventory)
            .into_iter()
            .filter(|cluster| is_meant(cluster) && !cluster.infra_id.is_empty())
            .collect(),
        _ => recorded,
    }
}

impl<K: ApiServer> Engine<K> {
    /// The records with the cluster's name and infraID, its own among them. Leftovers may not tell the infraID.
    pub(crate) async fn namesakes_of(&self, ours: &Identity) -> Result<Vec<Record>, KubeError> {
        let namesakes = self.ledger.select(|record| {
            let infra_id = &record.cluster.infra_id;
            let is_no_older = ours.created.is_some_and(|at| at <= record.deleting_since);
            record.cluster.name == ours.name
                && (ours.infra_id.is_empty()
                    || *infra_id == ours.infra_id
                    || (infra_id.is_empty() && is_no_older))
        });
        Ok(namesakes.await?.records)
    }

    /// The job for a cluster that was chosen by its leftovers or by flags, if another run has since recorded it by
    /// its HostedCluster. A second record would keep doubts that the first can settle.
    pub(crate) async fn as_recorded(&self, job: &Job) -> Option<Box<Job>> {
        let ours = &job.cluster;
        if ours.uid.is_some() {
            return None;
        }
        // The run itself reports a ledger that cannot be read.
        let [record] = <[_; 1]>::try_from(self.namesakes_of(ours).await.ok()?).ok()?;
        let is_gone = View::new(&self.excerpt(&ours.name), &record.cluster).is_gone();
        // A destroy has checked its flags against one place.
        let is_same = job.teardown.is_none() || ours.location.has_home_of(&record.cluster.location);
        (record.cluster.uid.is_some() && is_gone && is_same).then(|| {
            Box::new(Job {
                cluster: record.cluster,
                ..job.clone()
            })
        })
    }
}
