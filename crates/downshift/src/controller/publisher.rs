//! Keeps the conditions of the shard's HostedClusters current. It reads only the watches and never
//! waits for a cloud.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::diagnosis::{self, Phase};
use downshift_core::model::{Condition, Object};
use downshift_core::view::View;
use downshift_kube::{KubeError, Written};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::conditions::Verdict;
use super::progress::Progress;
use super::retry::Retries;
use super::{SETTLE_DOWN, TICK, Term};

/// Live clusters get few of the writes in flight, so that a first pass over a large fleet delays no phase.
const WRITES: usize = 32;
const WRITES_FOR_LIVE: usize = 4;
const RETRY: Retries = Retries::new(Duration::from_millis(500), Duration::from_secs(60));

type Uid = String;

struct Tracked {
    /// As last seen. It is the watch's own, so that a large fleet is held only once.
    hosted_cluster: Arc<Object>,
    control_plane_namespace: String,
    /// From the first sight of it deleting.
    progress: Option<Progress>,
    /// Whether its conditions may be out of date.
    is_due: bool,
    is_writing: bool,
    /// The resourceVersion last written over, and with what. The watch shows a write a moment later.
    sent: Option<(String, Vec<Condition>)>,
    /// The resourceVersion that proved stale. A newer one is worth a write at once.
    refused: Option<String>,
    backoff: Retries,
}

struct Publisher {
    term: Term,
    tracked: HashMap<Uid, Tracked>,
    writes: JoinSet<(Uid, Result<Written, KubeError>)>,
}

pub async fn run(term: Term) {
    let listener = term.controller.engine.fleet.listen(None);
    let stop = term.stop.clone();
    let mut publisher = Publisher {
        term,
        tracked: HashMap::new(),
        writes: JoinSet::new(),
    };
    let mut tick = interval(TICK);
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    publisher.notice(|_| true);
    loop {
        tokio::select! {
            () = stop.cancelled() => return,
            changed = listener.changed() => {
                sleep(SETTLE_DOWN).await;
                publisher.notice(|namespace| changed.contains(namespace));
            }
            Some(Ok((uid, written))) = publisher.writes.join_next() => publisher.wrote(&uid, written),
            _ = tick.tick() => publisher.tick(),
        }
        publisher.publish();
    }
}

impl Publisher {
    /// Takes up the clusters whose control-plane namespaces have changed.
    fn notice(&mut self, has_changed: impl Fn(&str) -> bool) {
        let controller = &self.term.controller;
        let is_new = |object: &Object| !self.tracked.contains_key(&object.uid);
        let shard = &controller.settings.shard;
        for object in shard.members(&controller.engine.fleet.inventory(), is_new) {
            let tracked = object.identity().map(|cluster| Tracked {
                hosted_cluster: object.clone(),
                control_plane_namespace: cluster.name.control_plane_namespace(),
                progress: None,
                is_due: true,
                is_writing: false,
                sent: None,
                refused: None,
                backoff: RETRY,
            });
            self.tracked
                .extend(tracked.map(|tracked| (object.uid.clone(), tracked)));
        }
        for tracked in self.tracked.values_mut() {
            tracked.is_due |= has_changed(&tracked.control_plane_namespace);
        }
    }

    fn tick(&mut self) {
        let (mut live, mut deletions) = (0, Vec::new());
        for tracked in self.tracked.values_mut() {
            match &tracked.progress {
                Some(progress) => {
                    tracked.is_due = true;
                    let cluster = tracked.hosted_cluster.identity();
                    deletions.extend(cluster.and_then(|it| progress.gauges(it)));
                }
                None => live += 1,
            }
        }
        self.term.controller.metrics.set_fleet(live, deletions);
    }

    fn wrote(&mut self, uid: &Uid, written: Result<Written, KubeError>) {
        let outcome = match written {
            Ok(Written::Applied) => "ok",
            Ok(Written::Stale | Written::Unconfirmed) => "stale",
            Err(_) => "failed",
        };
        let metrics = &self.term.controller.metrics;
        metrics.count_write("conditions", outcome);
        let Some(tracked) = self.tracked.get_mut(uid) else {
            return;
        };
        tracked.is_writing = false;
        if let (Err(error), Some(cluster)) = (&written, tracked.hosted_cluster.identity()) {
            tracing::warn!(cluster = %cluster.name, %error, "cannot write its conditions");
        }
        if written == Ok(Written::Applied) {
            tracked.refused = None;
            tracked.backoff.reset();
            return;
        }
        let sent = tracked.sent.take().map(|(version, _)| version);
        tracked.refused = sent.filter(|_| written.is_ok());
        tracked.is_due = true;
        tracked.backoff.extend();
    }

    fn publish(&mut self) {
        if !self.term.controller.sees_hosted_clusters() {
            return;
        }
        let Self { term, writes, .. } = self;
        self.tracked.retain(|uid, tracked| {
            if !tracked.is_due {
                return true;
            }
            match tracked.look(term, writes.len()) {
                Next::Forget => return false,
                Next::Later => {}
                Next::Rest => tracked.is_due = false,
                Next::Write(object, conditions) => {
                    (tracked.is_due, tracked.is_writing) = (false, true);
                    let (controller, uid) = (term.controller.clone(), uid.clone());
                    writes.spawn(term.tenure.guard(async move {
                        let kube = &controller.engine.kube;
                        (uid, kube.set_conditions(&object, &conditions).await)
                    }));
                }
            }
            true
        });
    }
}

enum Next {
    Write(Arc<Object>, Vec<Condition>),
    Rest,
    Later,
    Forget,
}

impl Tracked {
    fn look(&mut self, term: &Term, in_flight: usize) -> Next {
        let (settings, now) = (&term.controller.settings, Timestamp::now());
        let inventory = term.controller.engine.fleet.inventory();
        let last = &self.hosted_cluster;
        let found = inventory.get(&last.kind, &last.namespace, &last.name);
        if let Some(latest) = found.filter(|it| it.uid == last.uid) {
            self.hosted_cluster = latest.clone();
        }
        let Some(cluster) = self.hosted_cluster.identity() else {
            return Next::Forget;
        };
        let is_live = found.is_some_and(|object| !object.is_deleting());
        if is_live && in_flight >= WRITES_FOR_LIVE {
            return Next::Later;
        }
        let mut view = View::new(&inventory, cluster);
        match view.hosted_cluster {
            Some(object) if !settings.shard.includes(object) => return Next::Forget,
            Some(_) => {}
            None => {
                view.keeps_namespace = self.progress.as_ref().is_some_and(|it| it.keeps_namespace)
            }
        }
        let verdict = if view.is_live() {
            Verdict::of(&view, settings.clock(now))
        } else if view.gaps().next().is_some() {
            // What cannot be listed would look deleted.
            match Verdict::in_the_dark(&view) {
                Some(verdict) => verdict,
                None => return Next::Later,
            }
        } else if self.progress.is_none()
            && view.is_gone()
            && diagnosis::phase(&view).0 != Phase::DeletionCompleted
        {
            // It was removed by hand, over what it still has.
            return Next::Forget;
        } else {
            let progress = self
                .progress
                .get_or_insert_with(|| Progress::start(&view, now));
            progress.advance(term, &view, now)
        };

        let Some(object) = view.hosted_cluster else {
            return match verdict.phase {
                Phase::DeletionCompleted => Next::Forget,
                _ => Next::Rest,
            };
        };
        let Some(conditions) = verdict.changes(object) else {
            self.sent = None;
            return Next::Rest;
        };
        let attempt = (object.resource_version.clone(), conditions);
        if self.sent.as_ref() == Some(&attempt) {
            return Next::Rest;
        }
        let has_caught_up = self.refused.as_ref().is_some_and(|old| *old != attempt.0);
        if self.is_writing || !(has_caught_up || self.backoff.is_over()) || in_flight >= WRITES {
            return Next::Later;
        }
        Next::Write(object.clone(), self.sent.insert(attempt).1.clone())
    }
}
