//! Who else could claim a cluster's resources, and what may be done to them.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::plan::Refusal;
use downshift_core::proof::{Consent, Owner, Survey};
use downshift_core::resource::{Resource, Role};
use downshift_kube::{ApiServer, KubeError};
use tokio::time::Instant;

use crate::clouds::Cloud;
use crate::{Engine, Job};

/// The other HostedClusters are listed afresh for every proof of ownership; proofs made within this
/// time share one list.
const ROSTER_FRESH_FOR: Duration = Duration::from_secs(2);
const SURVEY_LIMIT: Duration = Duration::from_mins(2);

impl<K: ApiServer> Engine<K> {
    /// Every HostedCluster, and those that the ledger knows to have been migrated away.
    async fn everyone(&self) -> Result<Arc<[Identity]>, KubeError> {
        let asked = Instant::now();
        let mut roster = self.roster.lock().await;
        if let Some((_, everyone)) = roster
            .as_ref()
            .filter(|(listed, _)| *listed + ROSTER_FRESH_FOR > asked)
        {
            return Ok(everyone.clone());
        }
        let listed = Instant::now();
        // The clusters come first: one that goes in between has its record by then.
        let objects = self.kube.all_hosted_clusters().await?;
        let present = objects
            .iter()
            .filter_map(|object| object.identity().cloned());
        let everyone = present.chain(self.ledger.held_clusters().await?).collect();
        Ok(roster.insert((listed, everyone)).1.clone())
    }

    /// For a proof that must not count a cluster which has only just gone.
    pub(crate) async fn forget_roster(&self) {
        *self.roster.lock().await = None;
    }

    pub(crate) async fn owner(&self, cluster: &Identity) -> Result<Owner, KubeError> {
        Ok(Owner::new(cluster, self.everyone().await?.iter()))
    }

    fn consent(&self, record: &Record) -> Consent {
        Consent {
            guest_cleanup: record.guest_cleanup(),
            guest_data: self.options.read().delete_guest_data,
            inherited_machines: record.hold_overridden,
            named_zone: false,
        }
    }

    /// All that the proof of one resource of `record` rests on, besides the cloud's word.
    pub(crate) async fn owner_of(
        &self,
        cluster: &Identity,
        record: &Record,
        resource: &Resource,
    ) -> Result<Owner, KubeError> {
        let (everyone, consent) = (self.everyone().await?, self.consent(record));
        let options = self.options.read();
        let everyone = everyone.iter().chain(&options.elsewhere);
        let owner = match resource.role {
            role if role.is_group() => Owner::among_all(cluster, everyone),
            Role::RoleAssignment | Role::Wildcard => Owner::among_all(cluster, everyone),
            _ => Owner::new(cluster, everyone),
        };
        let asked = record.destroy.iter().flat_map(|intent| &intent.dns_zones);
        let mut zones = asked.chain(&options.dns_zones);
        let named_zone =
            (resource.id.azure()).is_some_and(|id| zones.any(|zone| id.is_within(zone)));
        Ok(owner.at(self.now()).with(Consent {
            named_zone,
            ..consent
        }))
    }

    /// Lists the cluster's machines before anything is done to them. If the cloud does not answer,
    /// that shows nothing, and each machine's own proof still stands in the way.
    pub(crate) async fn survey(
        &self,
        cloud: &Cloud,
        cluster: &Identity,
        overrides_hold: bool,
    ) -> Result<Survey, KubeError> {
        let consent = Consent {
            inherited_machines: overrides_hold,
            ..Consent::default()
        };
        let owner = self.owner(cluster).await?.with(consent);
        let survey = tokio::time::timeout(SURVEY_LIMIT, cloud.survey(&self.kube, &owner));
        Ok(survey.await.unwrap_or_default())
    }

    /// The hold that only the cloud shows, for a command to refuse a cluster before it starts.
    pub async fn hold_in_cloud(
        &self,
        job: &Job,
        record: Option<&Record>,
    ) -> Result<Option<Refusal>, KubeError> {
        // On AWS nothing may come before the ledger, and finding credentials is slow.
        let Ok(cloud @ Cloud::Azure(_)) = self.clouds.of(&job.cluster) else {
            return Ok(None);
        };
        let survey = self
            .survey(&cloud, &job.cluster, job.overrides_hold(record))
            .await?;
        Ok(survey.inherited.map(Refusal::Held))
    }
}
