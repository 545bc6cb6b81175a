//! A CI subscription to sweep, with one live cluster in it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::ArmId;
use downshift_core::azure::sweep::{Keep, Owner, Patterns, Preset};
use downshift_emulator::{Record, Resource};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::cloud::Cloud;
use crate::sweep::{
    Ending, Fleet, Intent, OrphanedRole, Outcome, Phase, Progress, Settings, Stop, Sweep,
};

pub const LIVE: &str = "oauth-lb-1111111111";
pub const DEAD: &str = "oauth-lb-dddddddddd";
pub const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Default)]
pub struct TestFleet(pub Arc<Mutex<FleetState>>);

#[derive(Default)]
pub struct FleetState {
    pub clusters: Vec<Owner>,
    pub unreadable: bool,
    pub ledger: BTreeSet<ArmId>,
    pub ever_in_ledger: BTreeSet<ArmId>,
    pub left_for_others: Vec<ArmId>,
    pub ledger_is_down: bool,
    pub settled: usize,
}

impl Fleet for TestFleet {
    async fn clusters(&self) -> Result<Vec<Owner>, String> {
        let state = self.0.lock();
        if state.unreadable {
            Err("forbidden".into())
        } else {
            Ok(state.clusters.clone())
        }
    }

    async fn record_intent(&self, intents: &[Intent]) -> Result<(), String> {
        let mut state = self.0.lock();
        if state.ledger_is_down {
            return Err("forbidden".into());
        }
        let ids = (intents.iter()).flat_map(|intent| intent.roles.iter().chain([&intent.group]));
        state.ledger.extend(ids.clone().cloned());
        state.ever_in_ledger.extend(ids.cloned());
        Ok(())
    }

    async fn close_intent(&self, ids: &[ArmId]) -> Result<(), String> {
        self.0.lock().ledger.retain(|id| !ids.contains(id));
        Ok(())
    }

    async fn leave_for_others(&self, role: &OrphanedRole, _why: &str) -> Result<(), String> {
        self.0.lock().left_for_others.push(role.id.clone());
        Ok(())
    }

    fn progress(&self, progress: Progress<'_>) {
        self.0.lock().settled += usize::from(matches!(progress, Progress::Settled(_)));
    }
}

pub struct World {
    pub cloud: Cloud,
    pub fleet: TestFleet,
    pub settings: Settings,
    pub zone: ArmId,
}

/// What a cluster has in Azure.
pub struct Footprint {
    pub owner: Owner,
    /// Main, VNet, NSG.
    pub groups: [ArmId; 3],
    /// The API's address, its ownership record, the ingress wildcard.
    pub records: [ArmId; 3],
}

impl World {
    pub fn new() -> Self {
        let cloud = Cloud::new();
        let zone = cloud.add(Resource::dns_zone("os4-common", "ci.example"));
        let patterns = Patterns::new(Some(Preset::HypershiftCi), &[], None).unwrap();
        let settings = Settings {
            zones: vec![zone.clone()],
            dns_zone_group: Some(zone.group_id()),
            ..Settings::new(cloud.azure.id(), patterns, Timestamp::now() - DAY / 6)
        };
        let world = Self {
            cloud,
            fleet: TestFleet::default(),
            settings,
            zone,
        };
        world.live(LIVE, LIVE);
        world
    }

    pub fn live(&self, name: &str, infra_id: &str) -> Footprint {
        let footprint = self.orphan(name, infra_id);
        self.fleet.0.lock().clusters.push(footprint.owner.clone());
        footprint
    }

    pub fn orphan(&self, name: &str, infra_id: &str) -> Footprint {
        let groups =
            ["", "vnet-", "nsg-"].map(|role| self.old_group(&format!("{name}-{role}{infra_id}")));
        let nsg = self.cloud.add(Resource::nsg(groups[2].name(), "nsg"));
        let vnet = self.cloud.add(Resource::vnet(groups[1].name(), "vnet"));
        let subnet = self
            .cloud
            .add(Resource::subnet(vnet.as_str(), "default").uses(nsg.as_str()));
        self.cloud
            .add(Resource::nic(groups[0].name(), "nic").uses(subnet.as_str()));
        let owner = Owner {
            namespace: "clusters".into(),
            name: name.into(),
            infra_id: infra_id.into(),
            control_plane_namespace: format!("clusters-{name}"),
            subscription: Some(self.cloud.azure.id().into()),
            groups: groups.to_vec(),
            ..Owner::default()
        };
        Footprint {
            owner,
            groups,
            records: self.records(name),
        }
    }

    pub fn old_group(&self, name: &str) -> ArmId {
        self.cloud.add(Resource::group(name).aged(DAY))
    }

    pub fn records(&self, name: &str) -> [ArmId; 3] {
        [
            self.address(&format!("api-{name}")),
            self.ownership(&format!("api-{name}"), &format!("clusters-{name}")),
            self.address(&format!("*.apps.{name}")),
        ]
    }

    pub fn address(&self, name: &str) -> ArmId {
        self.cloud.add(Resource::record(
            self.zone.as_str(),
            name,
            Record::A("192.0.2.1"),
        ))
    }

    pub fn ownership(&self, host: &str, namespace: &str) -> ArmId {
        let value = format!(
            "heritage=external-dns,external-dns/owner=ci,external-dns/resource=route/{namespace}/api"
        );
        let name = format!("a-{host}-external-dns");
        self.cloud.add(Resource::record(
            self.zone.as_str(),
            &name,
            Record::Txt(&value),
        ))
    }

    pub fn change(&self, id: &ArmId, change: impl FnOnce(Resource) -> Resource) {
        assert!(self.cloud.azure.rewrite(id.as_str(), change));
    }

    pub fn surviving(&self, ids: &[ArmId]) -> usize {
        ids.iter().filter(|id| self.cloud.exists(id)).count()
    }

    pub async fn prepare(&self) -> Sweep<'_, TestFleet> {
        Sweep::prepare(&self.cloud.arm, &self.settings, &self.fleet)
            .await
            .unwrap()
    }

    /// Runs both phases, and checks what must hold in every world.
    pub async fn sweep(&self) -> (Phase, Phase) {
        let phases = sendable(async {
            let mut sweep = self.prepare().await;
            (sweep.groups(&stop()).await, sweep.dns(&stop()).await)
        })
        .await;
        let fleet = self.fleet.0.lock();
        for request in self.cloud.deletes() {
            let id: ArmId = request.path.parse().unwrap();
            assert!(!request.path.contains(LIVE), "{id}");
            assert!(
                fleet.ever_in_ledger.contains(&id) || request.if_match.is_some(),
                "{id}"
            );
        }
        for item in phases.0.items.iter().chain(&phases.1.items) {
            let is_deleted = item.outcome == Outcome::Deleted;
            assert!(
                !is_deleted || !self.cloud.azure.exists(&item.id),
                "{item:?}"
            );
            let is_open = fleet.ledger.iter().any(|id| id.as_str() == item.id);
            assert!(
                !is_open || matches!(item.outcome, Outcome::Left { .. }),
                "{item:?}"
            );
        }
        phases
    }

    pub async fn assert_fails_closed(&self, cause: &str) {
        let (groups, dns) = self.sweep().await;
        for phase in [groups, dns] {
            assert!(
                failure(&phase).contains(cause) && !phase.succeeded(),
                "{:?}",
                phase.ending
            );
        }
        assert_eq!(self.cloud.deletes().len(), 0);
    }
}

pub fn sendable<F: Future + Send>(future: F) -> F {
    future
}

pub fn stop() -> Stop {
    Stop {
        deadline: Instant::now() + Duration::from_secs(120),
        cancel: Default::default(),
    }
}

pub fn outcome<'a>(phase: &'a Phase, id: &ArmId) -> &'a Outcome {
    let item = phase
        .items
        .iter()
        .find(|item| item.id.eq_ignore_ascii_case(id.as_str()));
    &item
        .unwrap_or_else(|| panic!("{id} is not in {phase:#?}"))
        .outcome
}

pub fn reason<'a>(phase: &'a Phase, id: &ArmId) -> &'a Keep {
    match outcome(phase, id) {
        Outcome::Kept { reason } => reason,
        other => panic!("{id}: {other:?}"),
    }
}

pub fn failure(phase: &Phase) -> &str {
    match &phase.ending {
        Ending::FailedClosed { why } => why,
        other => panic!("{other:?}"),
    }
}
