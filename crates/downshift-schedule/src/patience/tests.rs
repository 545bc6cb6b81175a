use std::future::{pending, ready};

use super::*;

const SHORT: Grace = Grace(Duration::from_secs(15));
const SECOND: Duration = Duration::from_secs(1);

async fn seconds(work: impl Future) -> u64 {
    let began = Instant::now();
    work.await;
    began.elapsed().as_secs()
}

async fn hang(patience: &Patience, scope: &str) -> u64 {
    let mut allowance = patience.request(scope.to_owned(), SHORT);
    seconds(allowance.spend(pending::<()>())).await
}

#[test]
fn the_limits_follow_the_grace_period_between_a_floor_and_a_ceiling() {
    for (grace, answer, progress) in [
        (0, 30, 90),
        (60, 60, 180),
        (600, 120, 1800),
        (u64::MAX, 120, 7200),
    ] {
        let grace = Grace(Duration::from_secs(grace));
        let limits = [grace.for_answer(), grace.for_progress()];
        assert_eq!(limits.map(|it| it.as_secs()), [answer, progress]);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_shortens_only_its_own_scope_until_an_answer_or_for_five_minutes() {
    let patience = Patience::default();
    for (scope, waits) in [("a", 30), ("a", 5), ("b", 30), ("a", 5)] {
        assert_eq!(hang(&patience, scope).await, waits);
    }
    patience.request("a".to_owned(), SHORT).answered();
    assert_eq!(hang(&patience, "a").await, 30);
    sleep(LAPSE_KEPT_FOR - SECOND).await;
    assert_eq!(hang(&patience, "a").await, 5);
    assert_eq!(hang(&patience, "a").await, 30);
}

#[tokio::test(start_paused = true)]
async fn pauses_count_and_our_own_pacing_does_not() {
    let patience = Patience::default();
    let mut allowance = patience.request(String::new(), SHORT);
    sleep(SECOND * 100).await;
    assert!(allowance.pause(SECOND * 20).await);
    assert!(!allowance.pause(SECOND * 10).await);
    assert_eq!(seconds(allowance.spend(pending::<()>())).await, 10);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_its_caller_drops_late_counts_as_silence() {
    let patience = Patience::default();
    for (dropped_after, next_waits) in [(1, 1), (20, 20), (20, 5)] {
        let waited = seconds(timeout(SECOND * dropped_after, hang(&patience, ""))).await;
        assert_eq!(waited, next_waits);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_ends_by_its_length_or_once_it_is_long_by_its_time() {
    for (millis_a_page, lengths) in [(0, [2000; 2]), (100, [900, 150]), (5000, [100; 2])] {
        let patience = Patience::default();
        for length in lengths {
            let mut pages = patience.list(String::new(), SHORT);
            loop {
                sleep(Duration::from_millis(millis_a_page)).await;
                if !pages.may_go_on() {
                    break;
                }
            }
            assert_eq!(pages.read, length);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn work_waits_while_other_work_moves_and_gets_less_time_after_a_stall() {
    let (vigil, pulse) = (Vigil::new(SHORT), Pulse::default());
    let stuck = || seconds(vigil.keep(&pulse, pending::<()>(), pending));
    let fleet = async {
        for _ in 0..10 {
            sleep(SECOND * 80).await;
            pulse.beat();
        }
    };
    assert_eq!(tokio::join!(stuck(), fleet).0, 800 + 90);
    assert_eq!(stuck().await, 15);
}

#[tokio::test(start_paused = true)]
async fn a_deletion_is_awaited_for_as_long_as_its_parts_get_fewer() {
    let keep = async |parts_after: fn(u64) -> u64| {
        let (vigil, pulse, began) = (Vigil::new(SHORT), Pulse::default(), Instant::now());
        let parts = || ready(Some(parts_after(began.elapsed().as_secs()) as usize));
        vigil.keep(&pulse, sleep(SECOND * 1200), parts).await
    };
    assert_eq!(keep(|seconds| 30 - seconds / 60).await, Ok(()));
    assert_eq!(keep(|_| 30).await, Err(Stalled(SECOND * 90)));
    // Lists lag both ways.
    assert!(keep(|seconds| 30 - seconds / 20 % 2).await.is_err());
}
