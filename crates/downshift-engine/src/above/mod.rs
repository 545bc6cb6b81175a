//! The loop for the layers above: read the hub once for all clusters, plan, act, and go round.
//!
//! It runs before a cluster's own loop, to release a deletion, and after it, to see the rest go.
//! The controller never runs it.

mod errand;

use std::time::Duration;

use downshift_core::above::{Above, Consent, Guest, Layers, Remedies, Remedy, Sightings, Stacks};
use downshift_core::diagnosis::Clock;
use downshift_core::evidence::Evidence;
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Inventory, Kind, Object};
use downshift_core::plan::{self, Step};
use downshift_core::view::View;
use downshift_kube::{ApiServer, Hub, KubeError, Written};
pub use errand::{Errand, Purpose, Reached};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::{Engine, Event, Job, Reporter};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A large hub takes long to list, and is then left alone for this many times as long.
const REST: u32 = 3;

/// One reading of everything.
struct Round<'r> {
    hub: &'r Hub,
    layers: &'r Layers,
    inventory: Inventory,
    stacks: Stacks,
}

impl<'r> Round<'r> {
    fn new(hub: &'r Hub, layers: &'r Layers, inventory: Inventory, errands: &[Errand]) -> Self {
        let remembered = Vec::from_iter(errands.iter().map(|it| (&it.job.cluster, &it.keys)));
        Self {
            stacks: Stacks::new(layers, &inventory, &remembered),
            hub,
            layers,
            inventory,
        }
    }

    fn above<'a>(&'a self, view: &'a View, evidence: &'a Evidence, clock: Clock) -> Above<'a> {
        Above {
            view,
            stack: self.stacks.of(&view.cluster.name),
            layers: self.layers,
            evidence,
            clock,
        }
    }

    /// Whether another cluster has taken the name, and with it whatever is above.
    fn is_replaced(&self, cluster: &Identity) -> bool {
        let present = self.inventory.hosted_cluster(&cluster.name);
        present.is_some_and(|it| Some(&it.uid) != cluster.uid.as_ref())
    }
}

/// All that can protect or hold a HostedCluster, or tell that it is deleting.
fn marks(it: &Object) -> impl PartialEq {
    (
        &it.uid,
        it.generation,
        &it.labels,
        &it.annotations,
        it.deleting_since,
    )
}

impl Engine {
    fn clock_of(&self, errand: &Errand) -> Clock {
        Clock {
            now: self.now(),
            stall_after: errand.job.stall_after,
            watch: None,
        }
    }

    async fn stored_record(&self, cluster: &Identity) -> Result<Option<Record>, KubeError> {
        if cluster.name.namespace.is_empty() {
            return Ok(None);
        }
        let page = self.ledger.page(cluster);
        page.reload().await?;
        Ok(page.receipt().await.map(|it| it.record().clone()))
    }

    /// Reads what the remedies rest on, and plans. `evidence` gets the hooks.
    async fn consider(
        &self,
        round: &Round<'_>,
        errand: &Errand,
        evidence: &mut Evidence,
    ) -> Result<Remedies, KubeError> {
        let (job, clock) = (&errand.job, self.clock_of(errand));
        let view = View::new(&round.inventory, &job.cluster);
        let namespaces = round.above(&view, evidence, clock).hook_namespaces();
        let hooks = round.hub.read_hooks(evidence, &namespaces).await;
        if let (Err(why @ KubeError::Forbidden(_)), Purpose::Follow) = (&hooks, errand.purpose) {
            return Err(why.clone());
        }
        let mut sightings = Sightings {
            hooks: Some(hooks.map_err(|why| why.to_string())),
            ..Sightings::default()
        };
        let above = round.above(&view, evidence, clock);
        if !above.has_a_remedy() {
            return Ok(Remedies::default());
        }
        for target in above.to_look_up() {
            let exists = round.hub.exists(&target).await;
            (sightings.objects).insert(target, exists.map_err(|why| why.to_string()));
        }
        let record = self.stored_record(&job.cluster).await?;
        let consent = Consent {
            policy: &job.policy,
            is_named: errand.is_named,
            record: record.as_ref(),
            last_change: errand.last_change,
        };
        let mut remedies = above.remedies(&consent, &sightings);
        // Once it is released, its owner deletes a live cluster.
        let releasing = Job {
            policy: job.policy.starting_deletion(),
            ..job.clone()
        };
        if view.hosted_cluster.is_some() && !remedies.due.is_empty() {
            let survey = (self.survey_ahead(&releasing, &view, record.as_ref())).await?;
            let refusal = plan::refusal_in_cloud(&view, &survey).map(|it| it.to_string());
            let doubt = plan::why_not_yet(survey.doubt.as_deref(), &survey.collateral);
            if let Some(why) = refusal.or(doubt.filter(|_| view.is_live())) {
                remedies.bar(&why);
            }
        }
        if !remedies.due.is_empty()
            && let Some(why) = above.held_namesake(&self.ledger.held_clusters().await?)
        {
            remedies.bar(&why);
        }
        Ok(remedies)
    }

    /// Lists take time, so the HostedCluster is read once more just before each write.
    async fn apply(
        &self,
        round: &Round<'_>,
        errand: &Errand,
        remedy: &Remedy,
    ) -> Result<Written, KubeError> {
        let name = &errand.job.cluster.name;
        if !name.namespace.is_empty() {
            let kind = Kind::HOSTED_CLUSTER;
            let current = self
                .kube
                .look_up(&kind, &name.namespace, &name.name)
                .await?;
            let planned = round.inventory.hosted_cluster(name);
            if current.as_ref().map(marks) != planned.map(|it| marks(it)) {
                return Ok(Written::Stale);
            }
        }
        downshift_kube::for_cluster(&errand.job.cluster, round.hub.apply(remedy)).await
    }

    /// One look at one cluster. It acts only if `round` is fresh, and otherwise says whether it would.
    async fn attend(
        &self,
        round: &Round<'_>,
        errand: &mut Errand,
        reporter: &dyn Reporter,
        is_fresh: bool,
    ) -> Result<bool, KubeError> {
        let cluster = errand.job.cluster.clone();
        let (view, mut evidence) = (View::new(&round.inventory, &cluster), Evidence::default());
        let guest = round.above(&view, &evidence, self.clock_of(errand)).guest();
        if round.is_replaced(&cluster) {
            errand.reached = Some(Reached::Replaced);
            return Ok(false);
        }
        if errand.purpose == Purpose::Release && matches!(guest, Guest::Deleting | Guest::Gone) {
            errand.reached = Some(Reached::Begun);
            return Ok(false);
        }
        errand.observe(round.stacks.of(&cluster.name), self.now());
        let mut remedies = self.consider(round, errand, &mut evidence).await?;
        if remedies.due.iter().any(|it| errand.has_applied(it)) {
            remedies.bar("it came back, so something still makes it");
        }
        let is_unplanned = |step: &Step| {
            let approval = self.approval.get();
            self.is_unapproved(step)
                || approval.is_some_and(|it| !it.objects.contains(&step.object))
        };
        if remedies.due.iter().any(|it| is_unplanned(it.step())) {
            remedies.bar("it is not in the plan; plan again");
        }
        if !remedies.due.is_empty() && !is_fresh {
            return Ok(true);
        }
        for remedy in &remedies.due {
            if self.apply(round, errand, remedy).await?.may_have_landed() {
                reporter.report(&cluster, Event::Acted(remedy.step()));
                errand.note(remedy, self.now());
            }
        }
        let above = round.above(&view, &evidence, self.clock_of(errand));
        if let Some(words) = errand.weigh(&above, &remedies) {
            reporter.report(&cluster, Event::Waiting(&words));
        }
        Ok(false)
    }

    /// The watches decide whether to act, and a fresh read decides what.
    async fn go_round(&self, hub: &Hub, errands: &mut [Errand], reporter: &dyn Reporter) {
        let layers = hub.read().await;
        let mut inventory = self.fleet.inventory().clone();
        let is_open = |at: &usize| errands[*at].reached.is_none();
        let mut open = Vec::from_iter((0..errands.len()).filter(is_open));
        for is_fresh in [false, true] {
            let round = Round::new(hub, &layers, inventory, errands);
            for at in std::mem::take(&mut open) {
                let errand = &mut errands[at];
                match self.attend(&round, errand, reporter, is_fresh).await {
                    Ok(would_act) => open.extend(would_act.then_some(at)),
                    Err(why) if why.is_transient() && !errand.is_overdue(self.now()) => {
                        reporter.report(&errand.job.cluster, Event::Trouble(&why.to_string()));
                    }
                    // The cluster has gone, which is all that these rights can be asked for.
                    Err(KubeError::Forbidden(why)) if errand.purpose == Purpose::Follow => {
                        let words = format!("what is above it was left to its controllers: {why}");
                        errand.reached = Some(Reached::Clear(Some(words)));
                    }
                    Err(why) => errand.reached = Some(Reached::Blocked(why.to_string())),
                }
            }
            if open.is_empty() {
                return;
            }
            inventory = self.fleet.read_again().await;
        }
    }

    /// Goes round until each errand has [`reached`](Errand::reached) its end.
    pub async fn run_above(
        &self,
        hub: &Hub,
        errands: &mut [Errand],
        reporter: &dyn Reporter,
        stop: &CancellationToken,
    ) {
        let work = async {
            let mut pause = Duration::ZERO;
            while errands.iter().any(|it| it.reached.is_none()) {
                sleep(pause).await;
                let began = Instant::now();
                self.go_round(hub, errands, reporter).await;
                pause = SHORTEST_PAUSE.max(began.elapsed() * REST);
            }
        };
        stop.run_until_cancelled(work).await;
        for errand in errands {
            errand.reached.get_or_insert(Reached::Interrupted);
        }
    }

    /// Gives each errand the causes and the steps of a first round, and writes nothing.
    pub async fn preview_above(
        &self,
        hub: &Hub,
        layers: &Layers,
        errands: &mut [Errand],
    ) -> Result<(), KubeError> {
        let inventory = self.fleet.inventory().clone();
        let round = Round::new(hub, layers, inventory, errands);
        for errand in errands {
            let mut evidence = Evidence::default();
            let remedies = self.consider(&round, errand, &mut evidence).await?;
            let view = View::new(&round.inventory, &errand.job.cluster);
            let causes = round
                .above(&view, &evidence, self.clock_of(errand))
                .causes();
            let due = remedies.due.iter().map(|it| it.step().clone());
            errand.steps = due.chain(remedies.later).chain(remedies.barred).collect();
            errand.causes = causes;
        }
        Ok(())
    }
}
