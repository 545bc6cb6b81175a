//! The way to EC2, on which its faults are chosen.

use async_trait::async_trait;
use downshift_aws::AwsError;
use downshift_aws::port::{Api, By, Found};
use downshift_core::aws::AwsKind;
use downshift_core::cloud::{Ownership, Recheck, Removal};

use super::Process;
use crate::auditor;
use crate::scenario::Dice;
use crate::world::State;
use crate::world::ec2::{ACCOUNT, REGION};

impl Process {
    async fn ask_ec2<T>(
        &self,
        serve: impl FnOnce(&mut State) -> Result<T, &'static str>,
    ) -> Result<T, AwsError> {
        self.travel(true).await;
        let answer = {
            let state = &mut *self.world.lock();
            state.count("requests: EC2");
            if !state.rng.percent(self.world.weather(state).cloud_fault / 2) {
                serve(state)
            } else if state.rng.percent(30) {
                self.world.happened(state, "fault: EC2's reply is lost");
                serve(state).and(Err("Unavailable"))
            } else {
                self.world
                    .happened(state, "fault: EC2 throttles, fails or forbids a request");
                Err(state.rng.one_of(&[
                    "RequestLimitExceeded",
                    "InternalError",
                    "UnauthorizedOperation",
                ]))
            }
        };
        self.travel(false).await;
        answer.map_err(|code| AwsError::refusal("a request", code, None))
    }
}

#[async_trait]
impl Api for Process {
    async fn account(&self) -> Result<String, AwsError> {
        Ok(ACCOUNT.to_owned())
    }

    async fn regions(&self) -> Result<Vec<String>, AwsError> {
        Ok(vec![REGION.to_owned()])
    }

    async fn revoke(&self, _: &Ownership, _: &str, _: Recheck<'_>) -> Result<(), AwsError> {
        Ok(())
    }

    async fn describe(
        &self,
        _: &str,
        kind: AwsKind,
        by: By,
        value: &str,
    ) -> Result<Vec<Found>, AwsError> {
        self.ask_ec2(|_| Ok(self.world.ec2.describe(kind, by, value)))
            .await
    }

    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Result<Removal, AwsError> {
        if !recheck().await {
            return Ok(Removal::Changed);
        }
        let id = proof.resource().id.to_string();
        self.before_write().await;
        let answer = self.ask_ec2(|state| {
            self.note(state, format_args!("deletes {id}"));
            auditor::deleting(self, state, &id);
            self.world.ec2.delete(&id, state.rng.millis(4_000))
        });
        let answer = answer.await;
        self.after_write().await;
        answer.map(|()| Removal::Requested)
    }
}
