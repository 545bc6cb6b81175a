//! A process's watches: one for each kind, each late by its own amount, and sometimes broken.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use downshift_core::model::Coverage;
use downshift_kube::{Mirror, Source};
use tokio::time::Instant;

use super::Process;
use crate::scenario::Dice;
use crate::world::State;

const LONGEST_LAG_MILLIS: u64 = 4_000;
/// A change is heard of within this time: a lag, and then a break.
pub const LONGEST_SILENCE: Duration = Duration::from_millis(2 * LONGEST_LAG_MILLIS);

static SOURCES: LazyLock<Vec<Source>> = LazyLock::new(Source::all);

enum Delivery {
    /// The store's event of this number.
    Event(usize),
    Relist(usize),
}

#[derive(Clone, Copy)]
struct Watch {
    /// Events keep their order within one watch.
    busy_until: Instant,
    broken: bool,
}

fn relist(state: &State, mirror: &Mirror, source: &Source) {
    let objects = state.store.objects.all_of(source.kind.layer);
    let objects = objects
        .filter(|object| source.feeds(object))
        .cloned()
        .collect();
    mirror.relist(source, "", Some(objects), Coverage::Complete);
}

/// Lists everything now, and returns the task that keeps the mirror up.
pub fn start(process: &Process, mirror: &Arc<Mirror>) -> impl Future<Output = ()> + use<> {
    let (world, mirror) = (process.world.clone(), mirror.clone());
    let mut heard = {
        let state = world.lock();
        SOURCES
            .iter()
            .for_each(|source| relist(&state, &mirror, source));
        state.store.events.len()
    };
    let mut watches = vec![
        Watch {
            busy_until: Instant::now(),
            broken: false
        };
        SOURCES.len()
    ];
    let mut due = BTreeMap::new();
    let mut catch_up = move || {
        let (state, now) = (&mut *world.lock(), Instant::now());
        let weather = world.weather(state);
        for number in heard..state.store.events.len() {
            let object = &state.store.events[number].object;
            let source = SOURCES.iter().position(|source| source.feeds(object));
            let Some(source) = source.filter(|source| !watches[*source].broken) else {
                continue;
            };
            let watch = &mut watches[source];
            watch.broken = state.rng.percent(weather.watch_break);
            let (delivery, most) = if watch.broken {
                state.count("fault: a watch breaks and misses events");
                (Delivery::Relist(source), LONGEST_LAG_MILLIS)
            } else if state.rng.percent(weather.watch_lag) {
                state.count("fault: a watch event is late");
                (Delivery::Event(number), LONGEST_LAG_MILLIS)
            } else {
                (Delivery::Event(number), 0)
            };
            watch.busy_until = watch.busy_until.max(now + state.rng.millis(most));
            due.insert((watch.busy_until, number), delivery);
        }
        heard = state.store.events.len();
        while let Some(next) = due.first_entry().filter(|next| next.key().0 <= now) {
            match next.remove() {
                Delivery::Event(number) => {
                    let event = &state.store.events[number];
                    mirror.observe(event.object.clone(), event.gone);
                }
                Delivery::Relist(source) => {
                    watches[source].broken = false;
                    relist(state, &mirror, &SOURCES[source]);
                }
            }
        }
        due.first_key_value().map(|((at, _), _)| *at)
    };
    let world = process.world.clone();
    async move {
        loop {
            let next = catch_up().unwrap_or(Instant::now() + Duration::from_hours(1));
            world.change_or(next).await;
        }
    }
}
