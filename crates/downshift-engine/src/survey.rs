//! The look at a cluster's cloud that comes before the first step.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::cloud::{self, Cloud, Collateral, Consent, Owner, Survey};
use downshift_core::ledger::Record;
use downshift_core::plan::{self, Policy};
use downshift_core::platform::{Loan, all_guarded};
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::Role;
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
        record: Option<&Record>,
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
        // A volume's tie to the cluster goes with its machine.
        let entries = record.into_iter().flat_map(|it| &it.entries);
        let volumes = entries.filter(|it| it.resource.role == Role::ATTACHED_VOLUME);
        let mut guarded = all_guarded(view);
        guarded.extend(volumes.map(|it| it.resource.clone()));
        let guarded = &guarded;
        let exposure = async |deleter| {
            let Some(cloud) = cloud.filter(|_| deleters.contains(&deleter)) else {
                return Exposure::None;
            };
            let answer = timeout(LIMIT, cloud.exposure(owner, deleter, guarded)).await;
            let answer = answer.unwrap_or_else(|_| Exposure::Unknown(LATE.to_owned()));
            match policy.override_hold {
                true => answer.waived(),
                false => answer,
            }
        };
        let machines = async {
            match cloud {
                Some(cloud) => cloud::survey(cloud, owner, guarded, self.now()).await,
                None => Survey::default(),
            }
        };
        let (survey, of_provider, of_operators, of_guest, of_ingress, of_publisher) = tokio::join!(
            biased;
            timeout(LIMIT, machines),
            exposure(Deleter::Provider),
            exposure(Deleter::Operators),
            exposure(Deleter::GuestCleanup),
            exposure(Deleter::Ingress),
            exposure(Deleter::Publisher),
        );
        let of_guest = of_guest.max(of_ingress);
        let mut survey = survey.unwrap_or_else(|_| Survey::doubting(LATE.to_owned()));
        survey.doubt.take_if(|_| overrides_hold);
        let loan = Loan::find(view, everyone(), &of_publisher);
        survey.collateral = Collateral {
            deleters,
            of_provider,
            of_operators,
            of_guest,
            of_publisher: loan.as_ref().map_or(of_publisher, |_| Exposure::None),
            loan,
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
            cloud => {
                let overrides = job.overrides_hold(record);
                (self.survey(cloud, view, &job.policy, record, overrides)).await
            }
        }
    }
}
