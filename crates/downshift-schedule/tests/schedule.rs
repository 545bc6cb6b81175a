use std::sync::{Arc, Mutex};
use std::time::Duration;

use downshift_core::backoff::Backoff;
use downshift_core::graph::Place;
use downshift_schedule::{Limit, Limiter, Line, Quota, Rank, Recent, Scheduler, Window};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, advance, sleep};

const SECOND: Duration = Duration::from_secs(1);

/// Each node is its name, how many seconds it takes and what it waits for. Returns when each started.
async fn starts(limit: usize, nodes: &[(char, u32, &str)]) -> String {
    let (mut scheduler, began) = (Scheduler::<_, _, (), _>::new(limit), Instant::now());
    for &(name, takes, after) in nodes {
        scheduler.graph.add(
            (name, takes),
            Place {
                classes: vec![name],
                after: after.chars().collect(),
            },
        );
    }
    let start = |(name, takes), _| {
        let at = began.elapsed().as_secs();
        sleep(SECOND * takes)
            .map(move |()| format!("{name}{at}"))
            .boxed()
    };
    let mut starts = Vec::new();
    while let Some((place, started)) = scheduler.next(start).await {
        scheduler.graph.finish(&place.classes);
        starts.push(started);
    }
    starts.sort();
    starts.join(" ")
}

#[tokio::test(start_paused = true)]
async fn a_node_starts_as_soon_as_its_own_dependencies_have_finished() {
    let nodes = [
        ('a', 1, ""),
        ('b', 9, ""),
        ('c', 1, "a"),
        ('d', 1, "cb"),
        ('e', 1, "z"),
    ];
    assert_eq!(starts(9, &nodes).await, "a0 b0 c1 d9 e0");
}

#[tokio::test(start_paused = true)]
async fn only_running_nodes_count_towards_the_limit() {
    let nodes = [('a', 5, ""), ('b', 1, "a"), ('c', 2, ""), ('d', 1, "")];
    assert_eq!(starts(2, &nodes).await, "a0 b5 c0 d2");
}

#[tokio::test(start_paused = true)]
async fn a_whole_graph_is_run_in_its_order() {
    let (mut scheduler, order) = (Scheduler::new(9), &Mutex::new(String::new()));
    for (name, after) in [('c', vec!['b']), ('b', vec!['a']), ('a', Vec::new())] {
        let classes = vec![name];
        scheduler.graph.add(name, Place { classes, after });
    }
    let note = |name| async move { order.lock().unwrap().push(name) }.boxed();
    scheduler.run(note).await;
    assert_eq!(*order.lock().unwrap(), "abc");
}

#[tokio::test(start_paused = true)]
async fn an_answer_of_exactly_its_lifetime_is_too_old() {
    let recent = Recent::new(SECOND);
    assert_eq!(recent.get((), async { Ok::<_, ()>(1) }).await, Ok(1));
    advance(SECOND).await;
    assert_eq!(recent.get((), async { Ok::<_, ()>(2) }).await, Ok(2));
}

/// The second at which the read that served this question was sent.
async fn ask(recent: &Recent<(), u64>, began: Instant, after: u32) -> u64 {
    sleep(SECOND * after).await;
    let read = async {
        let sent = began.elapsed().as_secs();
        sleep(SECOND * 5).await;
        Ok::<_, ()>(sent)
    };
    recent.get((), read).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_shared_for_its_lifetime() {
    for (recent, sent) in [
        (Recent::new(SECOND * 2), [0, 0, 0, 0, 7]),
        (Recent::from_request(SECOND * 2), [0, 0, 5, 5, 10]),
    ] {
        let began = Instant::now();
        assert_eq!(
            join_all([0, 1, 2, 6, 7].map(|after| ask(&recent, began, after))).await,
            sent
        );
    }
}

#[tokio::test(start_paused = true)]
async fn neither_an_error_nor_a_forgotten_answer_is_served() {
    let recent = Recent::new(SECOND);
    assert_eq!(recent.get("key", async { Err("down") }).await, Err("down"));
    assert_eq!(recent.get("key", async { Ok::<_, ()>(1) }).await, Ok(1));
    assert_eq!(recent.get("other", async { Ok::<_, ()>(2) }).await, Ok(2));
    assert_eq!(recent.get("key", async { Ok::<_, ()>(3) }).await, Ok(1));
    recent.forget();
    assert_eq!(recent.get("key", async { Ok::<_, ()>(4) }).await, Ok(4));
}

#[test]
fn a_backoff_doubles_up_to_its_longest_wait() {
    let backoff = Backoff::new(SECOND, SECOND * 5);
    assert_eq!(
        [0, 1, 2, 3, u32::MAX].map(|it| backoff.after(it).as_secs()),
        [1, 2, 4, 5, 5]
    );
}

#[tokio::test(start_paused = true)]
async fn an_old_answer_is_dropped_although_nobody_asks_for_it_again() {
    let (recent, answer) = (Recent::new(SECOND), Arc::new(()));
    let keep = |key, answer| recent.get(key, async { Ok::<_, ()>(answer) });
    keep("old", answer.clone()).await.unwrap();
    advance(SECOND).await;
    keep("new", Arc::default()).await.unwrap();
    assert_eq!(Arc::strong_count(&answer), 1);
}

#[tokio::test(start_paused = true)]
async fn an_amended_answer_is_served_for_the_rest_of_its_lifetime() {
    let recent = Recent::new(SECOND * 2);
    let get = |answer| recent.get((), async move { Ok::<_, ()>(answer) });
    assert_eq!(get(1).await, Ok(1));
    advance(SECOND).await;
    recent.amend(&(), |it| it + 10).await;
    assert_eq!(get(2).await, Ok(11));
    advance(SECOND).await;
    assert_eq!(get(3).await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn a_quota_serves_urgent_work_and_then_finishes_the_oldest() {
    let (limiter, order) = (&Limiter::default(), &Mutex::new(String::new()));
    let quotas = &[Quota {
        scope: String::new(),
        limit: Limit::Window(1, SECOND),
    }];
    let job = |(name, rank): (char, Rank)| {
        rank.scope(async move {
            for _ in 0..3 {
                limiter.admit_by_rank(quotas).await;
                order.lock().unwrap().push(name);
                sleep(SECOND / 2).await;
            }
        })
    };
    let [a, b, c] = [(); 3].map(|()| Rank::last());
    limiter.close(&quotas[0], SECOND);
    join_all([('b', b), ('a', a), ('c', c.urgent())].map(job)).await;
    assert_eq!(*order.lock().unwrap(), "cccaaabbb");
}

#[tokio::test(start_paused = true)]
async fn a_bucket_at_its_full_rate_is_never_outrun_and_loses_only_what_clocks_drift() {
    let quotas = &[Quota {
        scope: String::new(),
        limit: Limit::Bucket(3, 5, SECOND),
    }];
    let seconds_for_502 = async |limiter: Limiter| {
        let began = Instant::now();
        for _ in 0..502 {
            limiter.admit_by_rank(quotas).await;
        }
        began.elapsed().as_secs()
    };
    // Two go at once.
    assert_eq!(seconds_for_502(Limiter::at_full_rate()).await, 100);
    assert_eq!(seconds_for_502(Limiter::default()).await, 102);
}

#[tokio::test(start_paused = true)]
async fn a_batch_gathers_only_once_some_of_the_burst_is_spent() {
    let limiter = Limiter::at_full_rate();
    let quotas = &[Quota {
        scope: String::new(),
        limit: Limit::Bucket(4, 1, 8 * SECOND),
    }];
    let mut gathered = Vec::new();
    for _ in 0..4 {
        let began = Instant::now();
        limiter.spare_burst(quotas).await;
        gathered.push(began.elapsed().as_secs_f64().round());
        limiter.admit_by_rank(quotas).await;
    }
    assert_eq!(gathered, [0., 1., 2., 4.]);
}

#[tokio::test]
async fn a_turn_passes_over_those_who_were_cancelled() {
    let line = Line::new(1);
    let first = line.enter(Rank::last()).await;
    let [mut waiting, mut called, mut last] = [(); 3].map(|()| line.enter(Rank::last()).boxed());
    for it in [&mut waiting, &mut called, &mut last] {
        assert!(it.now_or_never().is_none());
    }
    drop((waiting, first, called));
    assert!(line.is_full() && last.now_or_never().is_some());
    assert!(!line.is_full());
}

#[tokio::test]
async fn only_earlier_groups_keep_one_out_of_a_window() {
    let (window, [a, b, c]) = (Window::default(), [(); 3].map(|()| Rank::last()));
    let enter = |group| window.enter(group, 1).boxed();
    let (one, other) = (enter(b).await, enter(b).await);
    let mut later = enter(c);
    assert!((&mut later).now_or_never().is_none());
    assert!(enter(a).now_or_never().is_some());
    drop(one);
    assert!((&mut later).now_or_never().is_none());
    drop(other);
    assert!(later.now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn those_who_need_an_answer_from_after_some_moment_share_one() {
    let (recent, requests) = (Recent::new(60 * SECOND), Mutex::new(0));
    let read = || async {
        sleep(SECOND).await;
        *requests.lock().unwrap() += 1;
        Ok::<_, ()>(*requests.lock().unwrap())
    };
    let start = Instant::now();
    // The first request is on its way when they come, so its answer may be from before them.
    let latecomer = async |delay| {
        sleep(delay).await;
        recent.get_since((), Instant::now(), read()).await
    };
    let answers = tokio::join!(
        recent.get((), read()),
        latecomer(SECOND / 4),
        latecomer(SECOND / 2)
    );
    assert_eq!(answers, (Ok(1), Ok(2), Ok(2)));
    assert_eq!(recent.get_since((), start, read()).await, Ok(2));
    assert_eq!(recent.take(&()).await, Some(2));
    assert_eq!(recent.take(&()).await, None);
}
