//! The look at a cluster's cloud that comes before the first step.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::cloud::{self, Cloud, Collateral, Consent, Owner, Survey};
use downshift_core::ledger::Record;
use downshift_core::plan::{self, Policy};
use downshift_core::platform::{Loan, all_guarded};
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};
use tokio::time::timeout;

use crate::clouds::Connection;
use crate::{Engine, Job};

const LIMIT: Duration = Duration::from_mins(2);
const LATE: &str = "the cloud did not answer in time";

impl<K: ApiServer> Engine<K> {
    /// Lists the cluster's machines, and what a run with `policy` would have HyperShift delete.
    /// Without a cloud, only the other HostedClusters can tell anything.
    pub(crate) async fn survey(
        &self,
        cloud: Option<&dyn Cloud>,
        view: &View<'_>,
        policy: &Policy,
        overrides_hold: bool,
    ) -> Result<Survey, KubeError> {
        let deleters = plan::deleters_set_to_work(view, policy);
        let everyone = match cloud.is_some() || deleters.contains(&Deleter::Publisher) {
            true => Some(self.everyone().await?),
            false => None,
        };
        let everyone = || everyone.iter().flat_map(|it| it.iter()).map(Arc::as_ref);
        let owner = &Owner::new(view.cluster, everyone()).with(Consent {
            inherited_machines: overrides_hold,
            ..Consent::default()
        });
        let guarded = &all_guarded(view);
        let settled = |answer: Exposure| match policy.override_hold {
            true => answer.waived(),
            false => answer,
        };
        let exposure = async |deleter| {
            let Some(cloud) = cloud.filter(|_| deleters.contains(&deleter)) else {
                return Exposure::None;
            };
            let answer = timeout(LIMIT, cloud.exposure(owner, deleter, guarded)).await;
            settled(answer.unwrap_or_else(|_| Exposure::Unknown(LATE.to_owned())))
        };
        let machines = async {
            match cloud {
                Some(cloud) => cloud::survey(cloud, owner, guarded, self.now()).await,
                None => Survey::default(),
            }
        };
        let (survey, of_provider, of_operators, mut of_guest, of_publisher) = tokio::join!(
            biased;
            timeout(LIMIT, machines),
            exposure(Deleter::Provider),
            exposure(Deleter::Operators),
            exposure(Deleter::GuestCleanup),
            exposure(Deleter::Publisher),
        );
        let mut survey = survey.unwrap_or_else(|_| Survey::doubting(LATE.to_owned()));
        survey.doubt.take_if(|_| overrides_hold);
        // Only the guest knows all its volumes, and it is not going to be asked.
        let is_spared = of_guest != Exposure::None && !view.opted_in_to_guest_cleanup();
        if let Some(cloud) = cloud.filter(|_| is_spared) {
            let listed = timeout(LIMIT, cloud.possible_volumes(owner)).await;
            match listed.unwrap_or_else(|_| Err(LATE.to_owned())) {
                Ok(volumes) => survey.volumes.extend(volumes),
                Err(why) => of_guest = settled(Exposure::Unknown(why)),
            }
        }
        survey.collateral = Collateral {
            deleters,
            loan: Loan::find(view, everyone(), &of_publisher),
            of_provider,
            of_operators: match of_publisher {
                // The loan spares it.
                Exposure::Of(_) => of_operators,
                unread => of_operators.max(unread),
            },
            of_guest,
        };
        Ok(survey)
    }

    /// For a command to refuse a cluster before it starts.
    pub async fn survey_ahead(
        &self,
        job: &Job,
        view: &View<'_>,
        record: Option<&Record>,
    ) -> Result<Survey, KubeError> {
        // For one that is deleting, the ledger comes before a slow sign-in.
        let connection = match view.is_live() {
            true => Connection::signed_in(&*self.clouds, &job.cluster).await,
            false => Connection::new(&*self.clouds, &job.cluster),
        };
        match connection.cloud_of_machines() {
            None => Ok(Survey::default()),
            cloud => (self.survey(cloud, view, &job.policy, job.overrides_hold(record))).await,
        }
    }
}
