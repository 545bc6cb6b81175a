//! How often a deletion is polled, on a simulated clock.

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::time::Instant;

use super::cloud::STILL_HOLDS;
use crate::arm::{End, Follow};
use crate::wire::{Answer, Question, Wire};
use crate::{Arm, ArmError};

/// Has one group, `doomed`, which goes three seconds after this instant.
struct SlowGroup(Instant);

#[async_trait::async_trait]
impl Wire for SlowGroup {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError> {
        let path = question.url.path();
        let deleting = json!({"id": path, "properties": {"provisioningState": "Deleting"}});
        let (status, body) = match question.method {
            Method::DELETE => (202, json!({})),
            _ if path.ends_with("doomed") && self.0.elapsed().as_secs() < 3 => (200, deleting),
            _ => (404, json!({"error": {"code": "ResourceGroupNotFound"}})),
        };
        let (headers, body) = (Default::default(), body.to_string().into_bytes());
        Ok(Answer {
            status,
            headers,
            body,
        })
    }
}

#[tokio::test(start_paused = true)]
async fn polls_give_way_to_reads_that_wait_for_the_quota() {
    let group = |name| downshift_core::azure::ArmId::group("s", name).unwrap();
    let (doomed, other) = (group("doomed"), group("other"));
    for (other_reads, polls) in [(100, 3), (300, 1)] {
        let (began, endpoint) = (Instant::now(), "https://arm.test".parse().unwrap());
        let arm = Arm::over(SlowGroup(began), endpoint);
        let deleted = arm.delete_following(&doomed, None, Follow::Resource, STILL_HOLDS);
        let (end, _) = tokio::join!(deleted, join_all((0..other_reads).map(|_| arm.get(&other))));
        assert!(end == Ok(End::NotFound) && began.elapsed().as_secs() == 3);
        let reads = arm.calls().into_iter().filter(|it| it.method == "GET");
        assert_eq!(reads.map(|it| it.count).sum::<u64>(), other_reads + polls);
    }
}

/// Has any number of groups, each of which goes three seconds after it is first deleted.
#[derive(Default)]
struct SlowGroups(parking_lot::Mutex<std::collections::HashMap<String, Instant>>);

#[async_trait::async_trait]
impl Wire for SlowGroups {
    async fn carry(&self, question: Question<'_>) -> Result<Answer, ArmError> {
        let path = question.url.path().to_owned();
        let began = *self.0.lock().entry(path).or_insert_with(Instant::now);
        SlowGroup(began).carry(question).await
    }
}

#[tokio::test(start_paused = true)]
async fn while_reads_are_scarce_no_poll_comes_before_any_like_deletion_has_ended() {
    let group = |name| downshift_core::azure::ArmId::group("s", name).unwrap();
    let (first, second, other) = (group("a-doomed"), group("b-doomed"), group("other"));
    for (other_reads, polls) in [(0, 3), (200, 1)] {
        let arm = Arm::over(SlowGroups::default(), "https://arm.test".parse().unwrap());
        let delete = |id| arm.delete_following(id, None, Follow::Resource, STILL_HOLDS);
        assert!(delete(&first).await == Ok(End::NotFound));
        join_all((0..other_reads).map(|_| arm.get(&other))).await;
        let began = Instant::now();
        assert!(delete(&second).await == Ok(End::NotFound) && began.elapsed().as_secs() == 3);
        let reads = arm.calls().into_iter().filter(|it| it.method == "GET");
        assert_eq!(
            reads.map(|it| it.count).sum::<u64>(),
            3 + other_reads + polls
        );
    }
}
