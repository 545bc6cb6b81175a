//! The way to AWS, on which its faults are chosen.

use std::sync::Arc;

use async_trait::async_trait;
use downshift_aws::port::{Api, By, Found};
use downshift_aws::{Aws, AwsError};
use downshift_core::aws::{AwsId, AwsKind};
use downshift_core::cloud::{Ownership, Recheck, Removal};
use tokio::time::sleep;

use super::Process;
use crate::auditor;
use crate::scenario::Dice;
use crate::world::State;
use crate::world::aws::{ACCOUNT, MANAGEMENT, OWNER, REGION};

/// A process, signed in to one account.
struct Session(Process, &'static str);

impl std::ops::Deref for Session {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl Process {
    pub(super) fn aws(&self, knows_management: bool) -> Aws {
        let session = |account| -> Arc<dyn Api> { Arc::new(Session(self.clone(), account)) };
        let owner = (self.world.scenario.has(|it| it.is_lent)).then(|| session(OWNER));
        let management = knows_management.then(|| (MANAGEMENT.to_owned(), session(MANAGEMENT)));
        Aws::over(session(ACCOUNT), owner, management)
    }

    async fn ask_aws<T>(
        &self,
        action: &str,
        serve: impl FnOnce(&mut State) -> Result<T, &'static str>,
    ) -> Result<T, AwsError> {
        self.travel(true).await;
        let answer = {
            let state = &mut *self.world.lock();
            state.count("requests: AWS");
            if !state.rng.percent(self.world.weather(state).cloud_fault / 2) {
                serve(state)
            } else if state.rng.percent(30) {
                self.world.happened(state, "fault: AWS's reply is lost");
                serve(state).and(Err("Unavailable"))
            } else {
                self.world
                    .happened(state, "fault: AWS throttles, fails or forbids a request");
                Err(state.rng.one_of(&[
                    "RequestLimitExceeded",
                    "InternalError",
                    "UnauthorizedOperation",
                ]))
            }
        };
        self.travel(false).await;
        answer.map_err(|code| AwsError::refusal(action, code, None))
    }

    async fn change_aws(
        &self,
        action: &str,
        serve: impl FnOnce(&mut State) -> Result<(), &'static str>,
    ) -> Result<(), AwsError> {
        self.before_write().await;
        let answer = self.ask_aws(action, serve).await;
        self.after_write().await;
        answer
    }
}

#[async_trait]
impl Api for Session {
    async fn account(&self) -> Result<String, AwsError> {
        Ok(self.1.to_owned())
    }

    async fn regions(&self) -> Result<Vec<String>, AwsError> {
        Ok(vec![REGION.to_owned()])
    }

    async fn revoke(
        &self,
        proof: &Ownership,
        holder: &str,
        recheck: Recheck<'_>,
    ) -> Result<(), AwsError> {
        if !recheck().await {
            return Err(AwsError::changed());
        }
        let id = proof.resource().id.to_string();
        let revoke = |state: &mut State| {
            self.note(state, format_args!("takes {id} out of {holder}"));
            auditor::revoking(self, state, &id, holder);
            self.world.aws.revoke(&id, Some(holder));
            Ok(())
        };
        self.change_aws("RevokeSecurityGroupIngress", revoke).await
    }

    async fn describe(
        &self,
        _: &str,
        kind: AwsKind,
        by: By,
        value: &str,
    ) -> Result<Vec<Found>, AwsError> {
        let describe = |_: &mut State| match kind {
            // Whether it is there or not.
            AwsKind::Document if self.1 != MANAGEMENT => Err("AccessDenied"),
            _ => Ok(self.world.aws.describe(self.1, kind, by, value)),
        };
        self.ask_aws("Describe", describe).await
    }

    async fn inline_policies(&self, role: &str) -> Result<Vec<String>, AwsError> {
        let lent = self.world.scenario.has(|it| it.is_lent);
        let assumer = format!(
            "{}-control-plane-operator",
            self.world.scenario.clusters[0].infra_id
        );
        let found = self.describe("", AwsKind::IamRole, By::Id, role).await?;
        let has_it = lent && role == assumer && !found.is_empty();
        Ok(Vec::from_iter(has_it.then(|| format!("{role}-assume"))))
    }

    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Result<Removal, AwsError> {
        if !recheck().await {
            return Ok(Removal::Changed);
        }
        let id = proof.resource().id.to_string();
        // Only this action's name bears on what a refusal means.
        let action = if id.contains(":elastic-ip/") {
            "ReleaseAddress"
        } else {
            "Delete"
        };
        let answers_when_done = id.contains(":route53:") || id.contains(":iam:");
        let delete = |state: &mut State| {
            auditor::deleting(self, state, &id);
            if !self.world.aws.is_in(self.1, &id) {
                return Err("InvalidID.NotFound");
            }
            if answers_when_done && state.rng.percent(self.world.weather(state).cloud_fault) {
                (self.world).happened(state, "fault: AWS accepts a deletion and does nothing");
                return Ok(());
            }
            let answer = self.world.aws.delete(&id, state.rng.millis(4_000));
            self.note(state, format_args!("deletes {id}: {answer:?}"));
            answer
        };
        self.change_aws(action, delete).await?;
        Ok(match answers_when_done {
            true => Removal::Accepted,
            false => Removal::Requested,
        })
    }

    async fn is_gone(&self, id: &AwsId) -> Result<bool, AwsError> {
        // As when it waits for a fleet's next list.
        let wait = self.world.lock().rng.millis(1_500);
        sleep(wait).await;
        let found = self.describe("", id.kind(), By::Id, id.name()).await?;
        Ok(found.is_empty())
    }
}
