//! Deleting, and following the operation to its end.

use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::cloud::Recheck;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::error::ErrorBody;
use super::quota::Verb;
use super::transport::Request;
use super::wire::Answer;
use super::{Arm, ArmError, ErrorKind, Lookup, absence, versions};

const FORCED_TYPES: &str =
    "Microsoft.Compute/virtualMachines,Microsoft.Compute/virtualMachineScaleSets";
const STATUS_HEADER: &str = "azure-asyncoperation";
const GROUP_DEADLINE: Duration = Duration::from_secs(2 * 3600);
const RESOURCE_DEADLINE: Duration = Duration::from_secs(30 * 60);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// Azure may ask for ten minutes, in which a run with a short grace period would give up.
const LONGEST_TOLD_PAUSE: Duration = Duration::from_secs(60);
/// Reads can lag behind a deletion, so one look at an idle resource does not show that it stopped.
const IDLE_LOOKS: u32 = 3;

/// An operation can fail and leave its resource marked as deleting.
const READS_PER_POLL: u32 = 8;
/// How many polls in a row are left out while other reads wait for the quota.
const POLLS_YIELDED: u32 = 3;
/// The share of the quota's burst below which a poll must stand a chance.
const SCARCE: f64 = 0.9;

/// What to read while a deletion runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Follow {
    Operation,
    /// The read that finds it gone also serves as proof, which saves one in three. The operation is
    /// asked only when the resource does not show as deleting.
    Resource,
}

#[derive(PartialEq, Eq)]
pub(crate) enum End {
    /// The operation is over.
    Reported,
    /// The request was answered with a not-found, as one about a young resource can be.
    Denied,
    /// A read of the resource itself has just not found it.
    NotFound,
}

#[derive(Deserialize)]
struct OperationStatus {
    status: String,
    error: Option<ErrorBody>,
}

enum Progress {
    Running(Answer),
    Ended(Result<(), ArmError>),
    /// Says nothing about the operation itself.
    Unreadable,
}

impl Arm {
    /// Deletes a resource or a group, and waits. `Ok` means that the operation ended or that there
    /// was nothing to delete; only [`Arm::get`] proves absence.
    pub(crate) async fn delete(
        &self,
        id: &ArmId,
        if_match: Option<&str>,
        recheck: Recheck<'_>,
    ) -> Result<(), ArmError> {
        self.delete_following(id, if_match, Follow::Operation, recheck)
            .await
            .map(drop)
    }

    pub(crate) async fn delete_following(
        &self,
        id: &ArmId,
        if_match: Option<&str>,
        follow: Follow,
        recheck: Recheck<'_>,
    ) -> Result<End, ArmError> {
        let deadline = match id.is_group() {
            true => GROUP_DEADLINE,
            false => RESOURCE_DEADLINE,
        };
        let deletion = Box::pin(self.delete_when_free(id, if_match, follow, recheck));
        timeout(deadline, deletion).await.unwrap_or_else(|_| {
            let minutes = deadline.as_secs() / 60;
            let message = format!("the deletion has not ended after {minutes} minutes");
            Err(ArmError::new(ErrorKind::Transient, "Timeout", message))
        })
    }

    /// [`Arm::delete`], where `Ok` means that a read has then proved absence.
    pub(crate) async fn delete_and_confirm(
        &self,
        id: &ArmId,
        if_match: Option<&str>,
        recheck: Recheck<'_>,
    ) -> Result<(), ArmError> {
        self.delete(id, if_match, recheck).await?;
        self.watch(id).await
    }

    async fn delete_when_free(
        &self,
        id: &ArmId,
        if_match: Option<&str>,
        follow: Follow,
        recheck: Recheck<'_>,
    ) -> Result<End, ArmError> {
        let mut url = self.transport.url(id.segments(), &self.version(id).await?);
        let plain = url.clone();
        if id.is_group() {
            url.query_pairs_mut()
                .append_pair("forceDeletionTypes", FORCED_TYPES);
        } else if id.is_a(versions::VM) {
            url.query_pairs_mut().append_pair("forceDeletion", "true");
        }
        let mut request = Request {
            if_match,
            ..Request::about(id, Verb::Delete, url)
        };
        let started = Instant::now();
        loop {
            let result = match self.transport.send_checked(&request, Some(recheck)).await {
                Ok(answer) if is_unfinished(&answer) => self.follow(id, answer, follow).await,
                Ok(_) => Ok(End::Reported),
                Err(error) if absence(id, &error).is_some() => Ok(End::Denied),
                Err(error) if id.is_group() && error.kind() == ErrorKind::GroupBeingDeleted => {
                    self.watch(id).await.map(|()| End::NotFound)
                }
                Err(error) => Err(error),
            };
            let Err(error) = &result else { return result };
            // A VM under maintenance control refuses only the forced kind.
            if error.not_allowed && request.url != plain {
                request.url = plain.clone();
                continue;
            }
            let pause = pause(error.retry_after(), started);
            if started.elapsed() + pause > patience(error) {
                return result;
            }
            sleep(pause).await;
        }
    }

    async fn follow(
        &self,
        id: &ArmId,
        mut answer: Answer,
        follow: Follow,
    ) -> Result<End, ArmError> {
        let started = Instant::now();
        let pace = self.transport.pace(id.subscription());
        let status_url = answer.link(STATUS_HEADER);
        let (mut location, mut looks) = (None, 0);
        loop {
            location = answer.link("location").or(location);
            let pause = pause(answer.retry_after(), started);
            sleep(pause).await;
            looks += 1;
            if follow == Follow::Resource && looks % READS_PER_POLL != 0 {
                self.yield_to_other_reads(id, started, pause).await;
                let asked = started.elapsed();
                match self.get(id).await {
                    Ok(Lookup::NotFound | Lookup::GroupNotFound) => {
                        pace.note_ended(id, started.elapsed());
                        return Ok(End::NotFound);
                    }
                    Ok(Lookup::Found(found)) if found.is_deleting() => {
                        pace.note_running(id, asked);
                        continue;
                    }
                    _ => {}
                }
            }
            let progress = match (&status_url, &location) {
                (Some(url), _) => read_status(self.poll(id, url).await),
                (None, Some(url)) => read_location(self.poll(id, url).await),
                (None, None) => Progress::Unreadable,
            };
            match progress {
                Progress::Running(next) => answer = next,
                Progress::Ended(result) => return result.map(|()| End::Reported),
                Progress::Unreadable => return self.watch(id).await.map(|()| End::NotFound),
            }
        }
    }

    /// A poll may find nothing new, while the read that it would displace lets a deletion start.
    async fn yield_to_other_reads(&self, id: &ArmId, started: Instant, pause: Duration) {
        let reads = || self.transport.reads_left(id.subscription());
        let pace = self.transport.pace(id.subscription());
        let is_wasted = || reads() < SCARCE && pace.is_too_early(id, started.elapsed(), pause);
        if is_wasted() {
            while is_wasted() {
                sleep(pause).await;
            }
            return;
        }
        for _ in 0..POLLS_YIELDED {
            if reads() > 0. {
                break;
            }
            sleep(pause.min(LONGEST_PAUSE)).await;
        }
    }

    async fn poll(&self, id: &ArmId, url: &Url) -> Result<Answer, ArmError> {
        let request = Request::about(id, Verb::Poll, url.clone());
        self.transport.send(&request).await
    }

    /// Follows a deletion by reading the resource itself, until it is gone or no longer deleting.
    pub(crate) async fn watch(&self, id: &ArmId) -> Result<(), ArmError> {
        let started = Instant::now();
        let mut idle_looks = 0;
        while let Lookup::Found(resource) = self.get(id).await? {
            idle_looks = if resource.is_deleting() {
                0
            } else {
                idle_looks + 1
            };
            if idle_looks == IDLE_LOOKS {
                let (kind, code) = if id.is_group() {
                    (ErrorKind::InUse, "DeletionRolledBack")
                } else {
                    (ErrorKind::Transient, "DeletionUnconfirmed")
                };
                let message = format!("{} still exists and is not being deleted", id.name());
                return Err(ArmError::new(kind, code, message));
            }
            sleep(pause(None, started)).await;
        }
        Ok(())
    }
}

/// Microsoft's clients follow an operation whichever success it came with.
fn is_unfinished(answer: &Answer) -> bool {
    answer.status == 202 || answer.link(STATUS_HEADER).is_some()
}

/// `Azure-AsyncOperation` answers 200 even for a failure; only `status` tells. `Completed` and
/// `Cancelled` are not in the contract, but some providers send them.
fn read_status(polled: Result<Answer, ArmError>) -> Progress {
    let read = polled.and_then(|answer| Ok((answer.json::<OperationStatus>()?, answer)));
    let Ok((operation, answer)) = read else {
        return Progress::Unreadable;
    };
    match (operation.status.to_lowercase().as_str(), operation.error) {
        ("succeeded" | "completed", _) => Progress::Ended(Ok(())),
        ("failed" | "canceled" | "cancelled", body) => body.map_or(Progress::Unreadable, |body| {
            failed(ArmError::from_body(answer.status, body))
        }),
        _ => Progress::Running(answer),
    }
}

fn failed(error: ArmError) -> Progress {
    // Someone else's deletion may have got there first, or taken over.
    if error.code().ends_with("NotFound") || error.code() == "OperationPreempted" {
        Progress::Unreadable
    } else {
        Progress::Ended(Err(error))
    }
}

/// `Location` answers 202 until it gives what a synchronous call would have.
fn read_location(polled: Result<Answer, ArmError>) -> Progress {
    match polled {
        Ok(answer) if answer.status == 202 => Progress::Running(answer),
        Ok(_) => Progress::Ended(Ok(())),
        Err(error) if matches!(error.status, Some(400 | 409 | 412)) => failed(error),
        Err(_) => Progress::Unreadable,
    }
}

/// Reads are the scarce quota: unless told otherwise, look less often the longer it takes.
fn pause(retry_after: Option<Duration>, started: Instant) -> Duration {
    match retry_after {
        Some(told) => told.clamp(SHORTEST_PAUSE, LONGEST_TOLD_PAUSE),
        None => (started.elapsed() / 4).clamp(Duration::from_secs(1), LONGEST_PAUSE),
    }
}

/// How long a refusal may take to clear by itself.
fn patience(error: &ArmError) -> Duration {
    Duration::from_secs(match error.code() {
        // A NIC stays reserved for 180 s after its VM has gone.
        "NicReservedForAnotherVm" => 210,
        "RetryableErrorDueToAnotherOperation" | "AnotherOperationInProgress" => 120,
        // A private zone may refuse for a moment after its last link has gone.
        "CannotDeleteResource" => 5,
        _ => 0,
    })
}
