//! When a run surveys its cluster's cloud: before its first step, and again while the answer holds it up.

use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::cloud::{Survey, Verdict};
use downshift_core::ledger::Record;
use downshift_core::plan::{self, Refusal};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};
use itertools::Itertools;

use super::{Run, TICK};
use crate::settle::Surroundings;

const RESURVEY: Backoff = Backoff::new(TICK, Duration::from_mins(5));

impl<K: ApiServer> Run<'_, K> {
    /// Returns the reason that the cloud shows to stop.
    pub(super) async fn survey(
        &mut self,
        view: &View<'_>,
        record: Option<&Record>,
        fresh: bool,
    ) -> Result<Option<Refusal>, KubeError> {
        let is_going = match view.is_live() {
            true => self.case.job.policy.destroy.is_some(),
            false => view.objects().next().is_some() || record.is_some(),
        };
        let (now, policy) = (self.case.engine.now(), &self.case.job.policy);
        let is_due = match &self.books.survey {
            None => fresh,
            Some(Survey {
                doubt, collateral, ..
            }) => {
                let deleters = plan::deleters_set_to_work(view, policy);
                let is_in_doubt =
                    doubt.is_some() || collateral.may_hold_up(view.opted_in_to_guest_cleanup());
                // As when a dead guest comes back.
                deleters.iter().any(|it| !collateral.deleters.contains(it))
                    || (is_in_doubt && !deleters.is_empty() && now >= self.survey_again.0)
            }
        };
        if is_due && is_going {
            self.books
                .reach_cloud(self.case, view, &self.listener)
                .await?;
            let (connection, overrides) =
                (self.case.connection(), self.case.job.overrides_hold(record));
            let cloud = connection.cloud_of_machines();
            let turns = self.case.engine.turns();
            let _turn = match cloud.and_then(|it| it.clusters_at_once()) {
                Some(at_once) => Some(turns.among_surveys(self.case.rank, at_once).await),
                None => None,
            };
            let survey = (self.case.engine).survey(cloud, view, policy, record, overrides);
            let mut survey = Box::pin(survey).await?;
            if let Some(earlier) = self.books.survey.take() {
                survey.collateral.recall(&earlier.collateral);
                let both = earlier.volumes.into_iter().chain(survey.volumes);
                survey.volumes = both.unique_by(|it| it.id.clone()).collect();
            }
            let mut findings = self.case.findings.lock();
            findings.doubt.clone_from(&survey.doubt);
            findings.collateral.clone_from(&survey.collateral);
            // A live cluster could yet get its group back, and make machines in it.
            if let Some((home, absence)) = survey.absent_home.clone().filter(|_| !view.is_live()) {
                findings.inspected(home, Verdict::Absent(absence));
            }
            self.books.survey = Some(survey);
            let made = self.survey_again.1;
            self.survey_again = (self.case.engine.now() + RESURVEY.after(made), made + 1);
        }
        Ok((self.books.survey.as_ref()).and_then(|it| plan::refusal_in_cloud(view, it)))
    }
}
