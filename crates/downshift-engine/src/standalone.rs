//! Settles a cluster's cloud resources with no management cluster to work on, and so with no ledger.
//! Their tags are then all that a second run has to go by.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use downshift_core::approval::Approval;
use downshift_core::cloud::{Cloud, Consent, Owner};
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::resource::Resource;
use downshift_kube::{Fleet, Kube, KubeError, Ledger};
use downshift_schedule::Recent;
use futures::future::try_join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::fate::{Settled, fates};
use crate::owners::{ROSTER_FRESH_FOR, claimants};
use crate::settle::{Intent, Reprieve, Settler, Surroundings, Turns};

pub struct Standalone {
    /// The management clusters that are read for other users of a resource. There may be none.
    contexts: Vec<(Kube, Ledger)>,
    /// Their NodePools, which may name a cluster's profile or security group.
    pub pools: Vec<Arc<Fleet>>,
    /// The HostedClusters that are on their way out, and so claim nothing.
    leaving: Vec<Identity>,
    delete_guest_data: bool,
    pub approval: Option<Arc<Approval>>,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    turns: Turns,
    roster: Recent<(), Arc<[Arc<Identity>]>>,
}

impl Standalone {
    pub fn new(
        contexts: Vec<(Kube, Ledger)>,
        leaving: Vec<Identity>,
        delete_guest_data: bool,
    ) -> Self {
        Self {
            contexts,
            pools: Vec::new(),
            leaving,
            delete_guest_data,
            approval: None,
            clock: Box::new(Timestamp::now),
            turns: Turns::default(),
            roster: Recent::from_request(ROSTER_FRESH_FOR),
        }
    }

    /// What became of each entry of `record`, and of all that they led to. Without `on_deleted` it only looks.
    pub async fn settle(
        &self,
        cloud: &dyn Cloud,
        record: &Record,
        on_deleted: Option<&(dyn Fn(&Resource) + Sync)>,
        stop: &CancellationToken,
    ) -> Vec<Settled> {
        let mut resources = Vec::from_iter(record.entries.iter().map(|it| it.resource.clone()));
        let (findings, deleted, found) = (
            Mutex::default(),
            Mutex::new(HashSet::new()),
            Mutex::new(Vec::new()),
        );
        let settler = Settler {
            on_deleted: &|resource| {
                deleted.lock().insert(resource.id.clone());
                on_deleted.inspect(|tell| tell(resource));
            },
            consent: Consent {
                is_plan: on_deleted.is_none(),
                ..record.consent(false)
            },
            on_found: &|resource| found.lock().push(resource.clone()),
            ..Settler::new(self, cloud, record, &findings)
        };
        let intent = on_deleted.map_or(Intent::Inspect, |_| Intent::Delete);
        stop.run_until_cancelled(settler.settle(vec![(resources.clone(), intent)]))
            .await;
        resources.extend(found.into_inner());
        fates(
            resources,
            &findings.into_inner(),
            &deleted.into_inner(),
            &HashMap::new(),
            on_deleted.is_none(),
        )
    }
}

impl Surroundings for Standalone {
    const HAS_LEDGER: bool = false;

    fn now(&self) -> Timestamp {
        (self.clock)()
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    async fn owner_of(
        &self,
        cluster: &Identity,
        _: &Record,
        consent: Consent,
        _: &Resource,
    ) -> Result<Owner, KubeError> {
        let list = async {
            let lists = Vec::from_iter(
                self.contexts
                    .iter()
                    .map(|(kube, ledger)| claimants(kube, ledger)),
            );
            let mut everyone = try_join_all(lists).await?.concat();
            everyone
                .retain(|it| it.uid.is_none() || self.leaving.iter().all(|own| own.uid != it.uid));
            Ok::<_, KubeError>(everyone.into_iter().map(Arc::new).collect())
        };
        let everyone = self.roster.get((), list).await?;
        let consent = Consent {
            guest_data: self.delete_guest_data,
            has_no_ledger: true,
            ..consent
        };
        Ok(Owner::among_all(cluster, everyone.iter().cloned())
            .at(self.now())
            .with(consent))
    }

    fn reprieve(&self, cluster: &Identity, resource: &Resource) -> Option<Reprieve> {
        // Flags do not say which NodePools are its own.
        let cluster = self.leaving.first().unwrap_or(cluster);
        let pools = self.pools.iter().map(|it| it.inventory());
        Reprieve::for_pools(pools, |_| false, cluster, resource)
    }

    fn approval(&self) -> Option<&Approval> {
        self.approval.as_deref()
    }

    async fn leave(&self, _: &Identity, _: &Resource, _: &str) -> Result<(), KubeError> {
        Ok(())
    }
}
