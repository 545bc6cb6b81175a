//! Holds a run against the dry run that was made just before it.

use downshift_core::approval::Approval;
use downshift_core::resource::CloudId;
use downshift_engine::{Outcome, Planned, Preview, Prospect};

use super::Promise::PlanIsRun;
use crate::world::World;

pub struct Promised {
    /// What was in the cloud once the plan was made.
    existed: Vec<String>,
    previews: Vec<Preview>,
}

impl Promised {
    pub fn new(world: &World, previews: Vec<Preview>) -> Self {
        let ids = Vec::from_iter(world.lock().assets.iter().map(|it| it.id.clone()));
        Self {
            existed: ids.into_iter().filter(|it| world.exists(it)).collect(),
            previews,
        }
    }

    fn with(&self, fate: Prospect) -> impl Iterator<Item = &Planned> {
        let all = self.previews.iter().flat_map(|it| &it.resources);
        all.filter(move |it| it.fate == fate)
    }

    pub fn check(&self, world: &World, outcomes: &[Outcome]) {
        let approval = Approval {
            resources: self
                .with(Prospect::Delete)
                .map(|it| it.id.clone())
                .collect(),
            ..Approval::default()
        };
        // Without credentials a plan cannot list what the cluster's own controllers delete.
        let went = (self.existed.iter())
            .filter(|it| world.scenario.command.credentials && !world.exists(it));
        let said = outcomes.iter().flat_map(|it| it.deleted.iter().cloned());
        let takes_vpc = self.with(Prospect::Delete).any(|it| it.noun == "VPC");
        let goes_along = |id: &CloudId| match id.container() {
            Some(group) => approval.allows(&group),
            None => takes_vpc && id.noun() == "route table",
        };
        let mut unplanned = went
            .map(|it| CloudId::parse(it))
            .filter(|it| !goes_along(it))
            .chain(said);
        let is_at_work = self.previews.iter().all(|it| it.skipped.is_none());
        let unplanned = unplanned.find(|it| is_at_work && !approval.allows(it));

        // A plan takes it that third parties do their part, and that AWS refuses nothing.
        let scenario = &world.scenario;
        let is_pinned =
            (scenario.estate).is_some_and(|it| it.tenant.is_some() || it.protected.is_some());
        let would_end = self.previews.iter().all(|it| it.stops_at.is_none())
            && scenario.clusters.iter().all(|it| it.third_party.is_none())
            && !is_pinned
            // At the slowest pace a run can be out of time before its controllers are done.
            && scenario.pace < 900;
        let mut doomed = self
            .with(Prospect::Delete)
            .filter(|it| would_end && !it.by_controller);
        let survivor = doomed.find(|it| world.exists(&it.id.to_string()));

        let state = &mut *world.lock();
        state.count("runs held against a plan");
        if let Some(id) = unplanned {
            world.broke(
                state,
                PlanIsRun,
                format!("{id} went, and was not planned to"),
            );
        }
        if let Some(Planned { id, .. }) = survivor {
            world.broke(
                state,
                PlanIsRun,
                format!("{id} was planned to go, and is there"),
            );
        }
    }
}
