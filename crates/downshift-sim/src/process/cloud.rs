//! The wire to Azure, on which its faults are chosen.

use std::time::Duration;

use async_trait::async_trait;
use downshift_azure::ArmError;
use downshift_azure::wire::{Answer, Question, Wire};
use downshift_emulator::{ArmError as Refusal, Fault, Method, When};
use tokio::time::Instant;

use super::Process;
use crate::auditor;
use crate::scenario::{Dice, Sabotage};
use crate::world::{Class, State};

/// The promise takes two not-founds a second apart, so replicas must agree within that.
const DENIED_FOR: Duration = Duration::from_millis(990);

impl Process {
    /// Azure's own not-found for a resource that exists, if it is young enough for that.
    fn deny(&self, state: &State, path: &str) -> Option<Refusal> {
        let id = path.strip_suffix("/resources").unwrap_or(path);
        let asset = state
            .assets
            .iter()
            .find(|asset| asset.young && asset.id == id)?;
        let first = *self
            .denied
            .lock()
            .entry(id.to_owned())
            .or_insert_with(Instant::now);
        (first.elapsed() < DENIED_FOR).then_some(match asset.class {
            Class::Group => Refusal::ResourceGroupNotFound,
            _ => Refusal::ResourceNotFound,
        })
    }

    fn choose_fault(
        &self,
        state: &mut State,
        path: &str,
        deletes: bool,
    ) -> Option<(&'static str, Fault)> {
        match self.world.options.sabotage {
            Some(Sabotage::CloudDeniesVms) if path.contains("/virtualmachines/") => {
                return Some(("sabotage", Refusal::ResourceNotFound.into()));
            }
            Some(Sabotage::DeletionsNeverEnd) if deletes => {
                return Some(("sabotage", Fault::OperationNeverEnds));
            }
            _ => {}
        }
        if !state.rng.percent(self.world.weather(state).cloud_fault) {
            return None;
        }
        let lists = path.ends_with("/resources");
        let rng = &mut state.rng;
        let seconds = rng.u32(1..6);
        Some(match rng.u8(..10) {
            0 => {
                let throttles = [
                    Refusal::SubscriptionRequestsThrottled(seconds),
                    Refusal::ResourceRequestsThrottled(seconds),
                ];
                ("fault: Azure throttles", rng.one_of(&throttles).into())
            }
            1 => {
                let errors = [
                    Refusal::Transient(500),
                    Refusal::Transient(503),
                    Refusal::AuthorizationFailed,
                ];
                (
                    "fault: Azure fails or forbids a request",
                    rng.one_of(&errors).into(),
                )
            }
            2 => ("fault: a request to Azure is lost", Fault::DropRequest),
            3 => ("fault: Azure's reply is lost", Fault::DropReply),
            4 => {
                let errors = [
                    Refusal::HtmlNotFound,
                    Refusal::EmptyNotFound,
                    Refusal::UnknownNotFound,
                    Refusal::SubscriptionNotFound,
                ];
                (
                    "fault: a 404 that proves nothing",
                    rng.one_of(&errors).into(),
                )
            }
            5 | 6 => (
                "fault: Azure denies a young resource",
                self.deny(state, path)?.into(),
            ),
            7 if lists => ("fault: a list shows what has gone", Fault::KeepDeleted),
            _ if lists => {
                // Nothing but a list can find the guest's resources.
                let lags = |asset: &&crate::world::Asset| {
                    asset.young && !matches!(asset.class, Class::Guest | Class::Volume)
                };
                let ids: Vec<_> = state
                    .assets
                    .iter()
                    .filter(lags)
                    .map(|it| it.id.clone())
                    .collect();
                (
                    "fault: a list lacks what is young",
                    Fault::Hide((!ids.is_empty()).then_some(ids)?),
                )
            }
            7 if deletes => (
                "fault: a deletion reports success and deletes nothing",
                Fault::OperationLies,
            ),
            8 if deletes => ("fault: a deletion is rolled back", Fault::OperationCanceled),
            _ if deletes => {
                let error = Refusal::ResourceGroupDeletionBlocked;
                (
                    "fault: a deletion is rolled back",
                    Fault::OperationFails(error),
                )
            }
            _ => return None,
        })
    }
}

#[async_trait]
impl Wire for Process {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError> {
        let (world, deletes) = (&self.world, question.method == Method::DELETE);
        self.travel(true).await;
        if deletes {
            self.before_write().await;
        }
        let path = question.url.path().to_ascii_lowercase();
        {
            let state = &mut *world.lock();
            state.count(if deletes {
                "requests: Azure deletes"
            } else {
                "requests: Azure reads"
            });
            if deletes {
                auditor::deleting(self, state, &path);
            }
            if let Some((name, fault)) = self.choose_fault(state, &path, deletes) {
                world.happened(state, name);
                world.azure.inject(When::any().times(1), fault);
            }
        }
        // The emulator has no latency here, so no other request can take that fault.
        let sent = world.client.send(
            question.method.clone(),
            question.url.as_str(),
            question.if_match,
        );
        let reply = sent.await;
        if world.options.trace {
            let subject = path
                .rsplit('/')
                .next()
                .filter(|_| !path.contains("operation"));
            let (method, status) = (&question.method, reply.as_ref().map(|it| it.status));
            let line = format!("{method} {} {status:?}", subject.unwrap_or("an operation"));
            self.note(&mut world.lock(), format_args!("{line}"));
        }
        if deletes {
            self.after_write().await;
        }
        self.travel(false).await;
        let reply = reply.ok_or_else(|| question.unanswered("connection reset"))?;
        let mut answer = Answer {
            status: reply.status,
            headers: Default::default(),
            body: Vec::new(),
        };
        for name in ["location", "azure-asyncoperation", "retry-after"] {
            if let Some(value) = reply.header(name) {
                answer
                    .headers
                    .insert(name, value.parse().expect("a valid header"));
            }
        }
        answer.body = reply.body.into_bytes();
        Ok(answer)
    }
}
