//! A plan looks past the clusters that the same run destroys, since what they share goes with the last.

use std::collections::HashMap;

use downshift_core::approval::Approval;
use downshift_core::cloud::{Consent, Findings, Owner};
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity};
use downshift_core::resource::Resource;
use downshift_kube::{ApiServer, KubeError};
use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Planned, Prospect};
use crate::Engine;
use crate::settle::{Reprieve, Settler, Surroundings, Turns};

type Leaving<'a> = HashMap<&'a ClusterName, Vec<&'a Identity>>;

/// The rest of the run that a cluster is part of.
#[derive(Default)]
pub struct Company<'a> {
    /// The clusters that it destroys.
    leaving: Leaving<'a>,
    records: &'a [Record],
}

/// The engine's surroundings, as they will be once those have gone.
pub(super) struct Foreseeing<'a, K> {
    engine: &'a Engine<K>,
    leaving: &'a Leaving<'a>,
}

impl<'c> Company<'c> {
    pub fn new(destroyed: impl IntoIterator<Item = &'c Identity>, records: &'c [Record]) -> Self {
        let mut leaving = Leaving::new();
        for cluster in destroyed {
            leaving.entry(&cluster.name).or_default().push(cluster);
        }
        Self { leaving, records }
    }

    pub(super) fn around<'a, K>(&'a self, engine: &'a Engine<K>) -> Foreseeing<'a, K> {
        Foreseeing {
            engine,
            leaving: &self.leaving,
        }
    }

    /// What earlier clusters left for `cluster`, and nobody else will use.
    pub(super) async fn released_by<K: ApiServer>(
        &self,
        cluster: &Identity,
        around: &Foreseeing<'_, K>,
    ) -> Vec<Planned> {
        let contexts = around.engine.options.read().other_contexts.len();
        let mut planned = Vec::new();
        for record in self.records {
            let sees_every_user = record
                .shared
                .as_ref()
                .is_some_and(|it| it.other_contexts <= contexts);
            if !(sees_every_user && record.may_serve(cluster, &around.engine.fleet.inventory())) {
                continue;
            }
            // As in a real run, with its maker's credentials and not its last user's.
            let Ok(cloud) = around.engine.clouds.of(&record.cluster) else {
                continue;
            };
            let findings = Mutex::new(Findings::default());
            let mut open = Vec::from_iter(record.open_entries().map(|it| it.resource.clone()));
            let settler = Settler::new(around, &*cloud, record, &findings);
            open.extend(settler.inspect(open.clone()).await);
            open.retain(|it| findings.lock().is_deletable(&it.id));
            planned.extend(open.iter().map(|it| {
                let why = format!("{}, and this is its last user", it.grounds());
                Planned::new(it.id.clone(), Prospect::Delete, why).of(cluster)
            }));
        }
        planned
    }
}

impl<K: ApiServer> Surroundings for Foreseeing<'_, K> {
    const HAS_LEDGER: bool = true;

    fn now(&self) -> Timestamp {
        self.engine.now()
    }

    fn turns(&self) -> &Turns {
        &self.engine.turns
    }

    async fn owner_of(
        &self,
        cluster: &Identity,
        record: &Record,
        consent: Consent,
        resource: &Resource,
    ) -> Result<Owner, KubeError> {
        // Twins bar each other's proofs, so neither leaves. Nor does a group wait for its last user.
        let has_left = |other: &Identity| {
            let is_twin = other.infra_id.eq_ignore_ascii_case(&cluster.infra_id);
            let may_wait = resource.kind().is_shareable && !resource.is_group();
            may_wait
                && !is_twin
                && (self.leaving.get(&other.name).into_iter().flatten()).any(|it| it.is(other))
        };
        let consent = Consent {
            is_plan: true,
            ..consent
        };
        (self
            .engine
            .owner_without(has_left, cluster, record, consent, resource))
        .await
    }

    fn reprieve(&self, cluster: &Identity, resource: &Resource) -> Option<Reprieve> {
        let has_left = |name: &ClusterName| self.leaving.contains_key(name);
        self.engine.reprieve_without(has_left, cluster, resource)
    }

    fn approval(&self) -> Option<&Approval> {
        None
    }

    async fn leave(&self, _: &Identity, _: &Resource, _: &str) -> Result<(), KubeError> {
        Ok(())
    }
}
