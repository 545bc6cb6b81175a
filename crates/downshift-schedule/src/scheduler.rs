//! Starts each node of a graph as soon as those before it have finished.

use std::hash::Hash;

use downshift_core::graph::{Graph, Place};
use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

/// Only running nodes count towards its limit. Dropping it drops them.
pub struct Scheduler<'w, K, T, B, R> {
    pub graph: Graph<K, T, B>,
    running: FuturesUnordered<BoxFuture<'w, (Place<K>, R)>>,
    limit: usize,
}

impl<'w, K: Clone + Eq + Hash + Send + 'w, T, B: Clone, R: 'w> Scheduler<'w, K, T, B, R> {
    pub fn new(limit: usize) -> Self {
        Self {
            graph: Graph::default(),
            running: FuturesUnordered::new(),
            limit,
        }
    }

    /// Starts what is ready, and waits for one result. The caller adds what that brought to light,
    /// and then calls [`Graph::finish`]. Nothing runs in between, so it must not await there.
    pub async fn next(
        &mut self,
        start: impl Fn(T, Option<B>) -> BoxFuture<'w, R>,
    ) -> Option<(Place<K>, R)> {
        while self.running.len() < self.limit
            && let Some((node, place, blocker)) = self.graph.take_ready()
        {
            let work = start(node, blocker);
            self.running.push(Box::pin(async { (place, work.await) }));
        }
        self.running.next().await
    }

    /// Goes on with what is left of a finished node's work. Nothing waits for it but the end.
    pub fn carry_on(&mut self, rest: BoxFuture<'w, R>) {
        let (classes, after) = (Vec::new(), Vec::new());
        let nowhere = Place { classes, after };
        self.running.push(Box::pin(async { (nowhere, rest.await) }));
    }
}

impl<'w, K: Clone + Eq + Hash + Send + 'w, T, R: 'w> Scheduler<'w, K, T, (), R> {
    /// Works through a graph whose nodes reveal nothing and block nothing.
    pub async fn run(mut self, start: impl Fn(T) -> BoxFuture<'w, R>) {
        while let Some((place, _)) = self.next(|node, _| start(node)).await {
            self.graph.finish(&place.classes);
        }
    }
}
