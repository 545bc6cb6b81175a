//! The sweeps of `deprovision`, wired as the command line wires them.

use std::sync::LazyLock;
use std::time::Duration;

use downshift_azure::Azure;
use downshift_azure::sweep::{
    self, Fleet, Intent, OrphanedRole, Outcome, Progress, Settings, Stop, Sweep,
};
use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::{Owner, Patterns};
use downshift_core::resource::Role;
use downshift_engine::{Engine, SweptPage};
use downshift_kube::ApiServer;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Process;
use crate::auditor;
use crate::scenario::Sabotage;
use crate::world::{DNS_GROUP, SUBSCRIPTION, ZONE};

struct Sweeper<'a> {
    engine: &'a Engine<Process>,
    page: SweptPage,
}

pub(super) async fn run(engine: &Engine<Process>, azure: &Azure, cancel: &CancellationToken) {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
        Patterns::new(None, &["^demo-".to_owned()], Some("demo-[a-z][0-9]b?"))
            .expect("valid patterns")
    });
    let world = &engine.kube.world;
    let zone = sweep::zone_id(SUBSCRIPTION, &format!("{DNS_GROUP}/{ZONE}")).expect("a valid zone");
    let zone = world.scenario.clusters[0].has_dns.then_some(zone);
    let settings = Settings {
        dns_zone_group: zone.as_ref().map(ArmId::group_id),
        zones: Vec::from_iter(zone),
        allow_no_clusters: true,
        ..Settings::new(
            SUBSCRIPTION,
            PATTERNS.clone(),
            world.now() - Duration::from_hours(1),
        )
    };
    let nobody = sweep::identity("", SUBSCRIPTION).expect("a valid subscription");
    let sweeper = Sweeper {
        engine,
        page: SweptPage::new(&engine.ledger, nobody, world.now()),
    };
    let stop = Stop {
        deadline: Instant::now() + Duration::from_mins(5),
        cancel: cancel.clone(),
    };
    if let Ok(mut sweep) = Sweep::prepare(azure.arm(), &settings, &sweeper).await {
        sweep.groups(&stop).await;
        sweep.dns(&stop).await;
    }
}

impl Fleet for Sweeper<'_> {
    async fn clusters(&self) -> Result<Vec<Owner>, String> {
        let process = &self.engine.kube;
        let mut objects = process
            .all_hosted_clusters()
            .await
            .map_err(|it| it.to_string())?;
        objects.retain(|_| process.world.options.sabotage != Some(Sabotage::SweepSeesNoCluster));
        Ok(Vec::from_iter(
            objects.iter().filter_map(|it| it.identity()).map(Owner::of),
        ))
    }

    async fn record_intent(&self, intents: &[Intent]) -> Result<(), String> {
        let resources = intents.iter().flat_map(Intent::resources).collect();
        self.page.open(resources).await.map_err(|it| it.to_string())
    }

    async fn close_intent(&self, ids: &[ArmId]) -> Result<(), String> {
        let ids = ids.iter().cloned().map(Into::into).collect();
        self.page.close(ids).await.map_err(|it| it.to_string())
    }

    async fn leave_for_others(&self, role: &OrphanedRole, why: &str) -> Result<(), String> {
        let id = role.id.clone().into();
        let left = self
            .engine
            .leave_for_others(&role.maker, &id, Role::ROLE_ASSIGNMENT, why);
        left.await.map_err(|it| it.to_string())
    }

    fn progress(&self, progress: Progress<'_>) {
        if let Progress::Settled(item) = progress {
            let process = &self.engine.kube;
            process.note(
                &mut process.world.lock(),
                format_args!("says {} {:?}", item.name, item.outcome),
            );
            if item.outcome == Outcome::Deleted {
                auditor::swept(&process.world, &item.id);
            }
        }
    }
}
