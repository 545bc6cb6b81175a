//! The look at a cluster's cloud that comes before the first step.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::cloud::{self, Cloud, Collateral, Consent, Owner, Survey};
use downshift_core::ledger::Record;
use downshift_core::plan::{self, Policy, Refusal};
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
    pub(crate) async fn survey(
        &self,
        cloud: &dyn Cloud,
        view: &View<'_>,
        policy: &Policy,
        overrides_hold: bool,
    ) -> Result<Survey, KubeError> {
        let consent = Consent {
            inherited_machines: overrides_hold,
            ..Consent::default()
        };
        let everyone = self.everyone().await?;
        let everyone = || everyone.iter().map(Arc::as_ref);
        let owner = &Owner::new(view.cluster, everyone()).with(consent);
        let (guarded, deleters) = (
            &all_guarded(view),
            &plan::deleters_set_to_work(view, policy),
        );
        let exposure = async |deleter| {
            if !deleters.contains(&deleter) {
                return Exposure::None;
            }
            let answer = timeout(LIMIT, cloud.exposure(owner, deleter, guarded)).await;
            match answer.unwrap_or_else(|_| Exposure::Unknown(LATE.to_owned())) {
                Exposure::Unknown(why) if policy.override_hold => Exposure::Denied(why),
                answer => answer,
            }
        };
        let (survey, of_provider, of_operators, of_guest) = tokio::join!(
            biased;
            timeout(LIMIT, cloud::survey(cloud, owner, guarded, self.now())),
            exposure(Deleter::Provider),
            exposure(Deleter::Operators),
            exposure(Deleter::GuestCleanup),
        );
        let mut survey = survey.unwrap_or_else(|_| Survey::doubting(LATE.to_owned()));
        survey.doubt.take_if(|_| overrides_hold);
        survey.collateral = Collateral {
            of_provider,
            of_operators,
            of_guest,
            loan: Loan::find(view, everyone()),
        };
        Ok(survey)
    }

    /// For a command to refuse a cluster before it starts.
    pub async fn refusal_in_cloud(
        &self,
        job: &Job,
        view: &View<'_>,
        record: Option<&Record>,
    ) -> Result<Option<Refusal>, KubeError> {
        // For one that is deleting, the ledger comes before a slow sign-in.
        let connection = match view.is_live() {
            true => Connection::signed_in(&*self.clouds, &job.cluster).await,
            false => Connection::new(&*self.clouds, &job.cluster),
        };
        let Some(cloud) = connection.cloud_of_machines() else {
            return Ok(None);
        };
        let survey = self.survey(cloud, view, &job.policy, job.overrides_hold(record));
        Ok(plan::refusal_in_cloud(view, &survey.await?))
    }
}
