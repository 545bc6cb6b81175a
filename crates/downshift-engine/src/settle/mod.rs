//! Settles cloud resources, each as soon as those before it have been.

mod resolve;
mod surroundings;
mod turns;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use downshift_core::cloud::{Cloud, Consent, Findings, Verdict};
use downshift_core::graph::{Place, TypeKey};
use downshift_core::ledger::Record;
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, Due, Pins, Resource};
use downshift_kube::Page;
use downshift_schedule::{Grace, Rank, Scheduler, Vigil};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) use self::surroundings::{Reprieve, Surroundings};
pub(crate) use self::turns::Turns;

/// In place of a batch's number. A fleet's graphs hold many keys, and an `Option` makes each a quarter larger.
const ALL_BATCHES: usize = usize::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Intent {
    Inspect,
    Delete,
}

/// How far the settling of one resource has come.
enum Progress<'w> {
    /// The cloud says that it is deleted, which lets those after it begin. The rest confirms that.
    Accepted(CloudId, BoxFuture<'w, Progress<'w>>),
    /// With the number of its batch, and what it brought to light.
    Settled(Box<Resource>, usize, Verdict, Vec<Resource>),
}

pub struct Settler<'a, S> {
    pub around: &'a S,
    pub cloud: &'a dyn Cloud,
    pub cluster: &'a Identity,
    /// The cluster's place among those that are settled at the same time.
    pub rank: Rank,
    pub findings: &'a Mutex<Findings>,
    /// One for all of a run's attempts, so that only the first sits out a cloud that is stuck.
    pub vigil: Arc<Vigil>,
    /// What the cluster has allowed.
    pub record: &'a Record,
    /// The record's. It takes a pass over every entry, which is too much for each proof.
    pub consent: Consent,
    /// The record to start from if the ledger no longer has one.
    pub blank: &'a Record,
    /// Where discoveries are written before anything is deleted. Without it nothing is deleted.
    pub page: Option<&'a Page>,
    /// Whether the guest's clean-up is over, so that the volumes which a machine reveals are due too.
    pub guest_is_gone: bool,
    pub on_deleted: &'a (dyn Fn(&Resource) + Sync),
    /// Told of each discovery at once, for a caller that may be cut off and has no ledger to show them.
    pub on_found: &'a (dyn Fn(&Resource) + Sync),
}

impl<'a, S: Surroundings> Settler<'a, S> {
    /// One that only looks, and writes nothing.
    pub fn new(
        around: &'a S,
        cloud: &'a dyn Cloud,
        record: &'a Record,
        findings: &'a Mutex<Findings>,
    ) -> Self {
        Self {
            around,
            cloud,
            cluster: &record.cluster,
            rank: Rank::last(),
            findings,
            vigil: Arc::new(Vigil::new(Grace::of_command())),
            record,
            consent: record.consent(false),
            blank: record,
            page: None,
            guest_is_gone: false,
            on_deleted: &|_| {},
            on_found: &|_| {},
        }
    }

    pub async fn inspect(&self, resources: Vec<Resource>) -> Vec<Resource> {
        let discovered = self.settle(vec![(resources, Intent::Inspect)]).await;
        discovered.into_iter().map(|(part, _)| part).collect()
    }

    fn plans(&self, intent: Intent) -> bool {
        self.page.is_none() && intent == Intent::Inspect
    }

    /// Order holds across batches, but a resource that stays blocks only the batches that name it.
    /// So each class comes once for all batches, and once for each of those.
    fn place(&self, resource: &Resource, batches: &[usize]) -> Place<(TypeKey, usize)> {
        let Place { classes, after } = Place::of(self.cluster, resource);
        let scopes = batches.iter().copied().chain([ALL_BATCHES]);
        let scoped = |key: TypeKey| scopes.clone().map(move |scope| (key.clone(), scope));
        let [classes, after] = [classes, after].map(|it| it.into_iter().flat_map(scoped).collect());
        Place { classes, after }
    }

    /// Puts all the batches in one graph. Returns what it discovered, each with the number of the batch that led to it.
    pub async fn settle(&self, batches: Vec<(Vec<Resource>, Intent)>) -> Vec<(Resource, usize)> {
        let intents = Vec::from_iter(batches.iter().map(|(_, intent)| *intent));
        let mut scheduler = Scheduler::new(usize::MAX);
        let has_infrastructure =
            (batches.iter().flat_map(|it| &it.0)).any(Resource::is_infrastructure);
        // The strongest claim on each resource that is in the graph.
        let claims = Mutex::new(HashMap::new());
        let mut batches = Vec::from_iter(batches.into_iter().enumerate());
        batches.sort_by_key(|(_, (_, intent))| Reverse(*intent));
        let mut named_by = HashMap::<_, Vec<_>>::new();
        let listed =
            || (batches.iter()).flat_map(|(batch, (all, _))| all.iter().map(|it| (it, *batch)));
        listed().for_each(|(it, batch)| named_by.entry(&it.id).or_default().push(batch));
        for (resource, batch) in listed() {
            if let Some(batches) = named_by.remove(&resource.id) {
                claims.lock().insert(resource.id.clone(), resource.clone());
                let place = self.place(resource, &batches);
                scheduler.graph.add((resource.clone(), batch), place);
            }
        }
        let start = |(mut resource, batch): (Resource, usize), blocker: Option<String>| {
            claims
                .lock()
                .get(&resource.id)
                .inspect(|it| resource.strengthen(it));
            let intent = intents[batch];
            // A run tries these again in other company, so a plan must not count on their being pinned.
            let blocker = blocker.filter(|_| !self.plans(intent) || resource.is_infrastructure());
            let (id, (accepted, is_accepted)) = (resource.id.clone(), oneshot::channel());
            let mut whole = async move {
                let settle = self.settle_one(&resource, intent, blocker.as_deref(), Some(accepted));
                // All of a teardown waits for these, so they go before what other clusters have begun since.
                let (verdict, parts) = match has_infrastructure && !resource.is_infrastructure() {
                    true => self.rank.scope(settle).await,
                    false => settle.await,
                };
                Progress::Settled(Box::new(resource), batch, verdict, parts)
            }
            .boxed();
            async move {
                tokio::select! {
                    biased;
                    settled = &mut whole => settled,
                    Ok(()) = is_accepted => Progress::Accepted(id, whole),
                }
            }
            .boxed()
        };
        let (mut discovered, mut unconfirmed) = (Vec::new(), HashMap::new());
        while let Some((place, progress)) = scheduler.next(&start).await {
            let (resource, batch, verdict, parts) = match progress {
                Progress::Settled(resource, batch, verdict, parts) => {
                    (resource, batch, verdict, parts)
                }
                Progress::Accepted(id, rest) => {
                    scheduler.graph.finish(&place.classes);
                    unconfirmed.insert(id, place.classes);
                    scheduler.carry_on(rest);
                    continue;
                }
            };
            for part in parts {
                let mut claims = claims.lock();
                if let Some(known) = claims.get_mut(&part.id) {
                    known.strengthen(&part);
                    continue;
                }
                // A machine only shows whose a volume is. Its fate is the guest clean-up's.
                // A record has had its try by now, just before its address.
                let kind = part.kind();
                if resource.is_search()
                    || (self.plans(intents[batch]) && !kind.is_guests)
                    || kind.due != Due::GuestGone
                    || (kind.is_guests && self.guest_is_gone)
                {
                    claims.insert(part.id.clone(), part.clone());
                    let place = self.place(&part, &[batch]);
                    scheduler.graph.add((part.clone(), batch), place);
                }
                (self.on_found)(&part);
                discovered.push((part, batch));
            }
            let pins = match self.cluster.rules().type_of(self.cluster, &resource).pins {
                Pins::Never => false,
                Pins::IfPresent => matches!(verdict, Verdict::Present(_)),
                Pins::IfPresentOrUnknown => verdict.problem().is_some(),
            };
            scheduler.graph.finish(&place.classes);
            let mut classes = unconfirmed.remove(&resource.id).unwrap_or(place.classes);
            if pins {
                classes.retain(|(_, batch)| *batch != ALL_BATCHES);
                scheduler.graph.block(&classes, &resource.label());
            }
        }
        discovered
    }
}
