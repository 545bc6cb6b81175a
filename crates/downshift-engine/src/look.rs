//! Whether a run would find anything to do about a gone cluster's leaks. Only the cloud is asked:
//! the record and the owners are the watches', so nothing is written or deleted on this word.

use std::sync::Arc;

use downshift_core::approval::Approval;
use downshift_core::cloud::{Consent, Findings, Owner, Verdict};
use downshift_core::ledger::{Entry, EntryState, REASON_LIMIT, Record};
use downshift_core::model::{Identity, Layer};
use downshift_core::resource::Resource;
use downshift_core::text;
use downshift_kube::{ApiServer, KubeError};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::Engine;
use crate::clouds::Connection;
use crate::settle::{Reprieve, Settler, Surroundings, Turns};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    /// The cloud says what the record does.
    Same,
    Unanswered,
    /// A run would delete something, or change the record.
    News,
}

pub struct Looking {
    /// The clusters whose records are held.
    pub held: Arc<[Arc<Identity>]>,
    pub may_delete: bool,
    /// Whether another reason for not knowing is news. It can differ with every request.
    pub minds_reasons: bool,
}

struct Watched<'a, K> {
    engine: &'a Engine<K>,
    everyone: Vec<Arc<Identity>>,
}

impl<K: ApiServer> Engine<K> {
    /// Sends no request.
    pub fn may_ask_about(&self, cluster: &Identity) -> bool {
        self.clouds.of(cluster).is_ok()
    }

    pub async fn look(&self, record: &Record, how: &Looking) -> Look {
        let cluster = &record.cluster;
        // Of the infrastructure, a run that is no destroy learns only whether the cluster's group has gone.
        let home = cluster.rules().home(cluster).map(|it| it.id);
        let is_asked = |Entry { resource, .. }: &&Entry| {
            resource.is_verifiable()
                && (!resource.is_infrastructure() || home.as_ref() == Some(&resource.id))
        };
        let asked = Vec::from_iter(record.open_entries().filter(is_asked));
        if asked.is_empty() {
            return Look::Same;
        }
        let mut connection = Connection::new(&*self.clouds, cluster);
        if connection.sees_machines.is_none() {
            connection = Connection::signed_in(&*self.clouds, cluster).await;
        }
        let Some(cloud) = connection.cloud() else {
            return Look::Unanswered;
        };
        let (around, findings) = (Watched::new(self, &how.held), Mutex::default());
        let resources = Vec::from_iter(asked.iter().map(|it| it.resource.clone()));
        let settler = Settler::new(&around, cloud, record, &findings);
        settler.inspect(resources).await;
        let findings = findings.into_inner();
        let looks = asked.iter().map(|entry| how.judge(entry, &findings));
        looks.max().unwrap_or(Look::Same)
    }
}

impl Looking {
    fn judge(&self, entry: &Entry, findings: &Findings) -> Look {
        let is_unverified = entry.state == EntryState::Unverified;
        match findings.verdict(&entry.resource.id) {
            None => Look::Unanswered,
            Some(Verdict::Absent(_)) => Look::News,
            Some(_) if entry.resource.is_infrastructure() => Look::Same,
            Some(Verdict::Unknown(why)) => {
                let is_new = text::cut(why, REASON_LIMIT) != entry.reason;
                match self.minds_reasons && is_unverified && is_new {
                    true => Look::News,
                    false => Look::Unanswered,
                }
            }
            Some(Verdict::Deletable) if self.may_delete => Look::News,
            Some(
                Verdict::Deletable | Verdict::Shared | Verdict::Present(_) | Verdict::Retained(_),
            ) if !is_unverified => Look::Same,
            Some(_) => Look::News,
        }
    }
}

impl<'a, K: ApiServer> Watched<'a, K> {
    fn new(engine: &'a Engine<K>, held: &[Arc<Identity>]) -> Self {
        let inventory = engine.fleet.inventory();
        let present = inventory.all_of(Layer::HostedCluster);
        let present = present.filter_map(|it| it.identity().cloned().map(Arc::new));
        let everyone = present.chain(held.iter().cloned()).collect();
        Self { engine, everyone }
    }
}

impl<K: ApiServer> Surroundings for Watched<'_, K> {
    /// With no page to write to, nothing can be deleted.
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
        Ok((self.engine).owner_among(self.everyone.iter(), cluster, record, consent, resource))
    }

    fn reprieve(&self, cluster: &Identity, resource: &Resource) -> Option<Reprieve> {
        self.engine.reprieve(cluster, resource)
    }

    fn approval(&self) -> Option<&Approval> {
        None
    }

    async fn leave(&self, _: &Identity, _: &Resource, _: &str) -> Result<(), KubeError> {
        Ok(())
    }
}
