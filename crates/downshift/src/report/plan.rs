//! A dry run's report as one list of resources, whichever cluster or phase each comes from.

use std::collections::HashMap;

use downshift_core::approval::{Approval, Unapproved};
use downshift_core::resource::CloudId;
use serde::Serialize;

use super::{Clusters, Item, PhaseName, Report, Status};
use crate::engine::{Planned, Preview, Prospect};

/// Of the fields that `--plan` reads.
pub const PLAN_VERSION: u32 = 1;

/// Something that a run would delete or remove now, and its saved plan lacks.
#[derive(Debug, Clone, Serialize)]
pub struct Appeared {
    #[serde(rename = "type")]
    pub noun: String,
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

fn of_item(item: &Item) -> Vec<Planned> {
    let (fate, reason) = match item.outcome {
        Status::WouldDelete => (Prospect::Delete, item.proof),
        Status::Left if item.is_unverified => (Prospect::Unverified, item.reason.as_str()),
        Status::Left | Status::Kept => (Prospect::Keep, item.reason.as_str()),
        Status::Deleted | Status::Absent => return Vec::new(),
    };
    let own = Planned {
        cluster: item.cluster.clone(),
        is_data: item.is_data,
        in_customers_group: item.in_customers_group,
        in_ledger: item.outcome == Status::Left && item.cluster.is_some(),
        ..Planned::new(CloudId::parse(&item.resource), fate, reason)
    };
    let contents = own.contents(&item.contents, &item.data);
    [own].into_iter().chain(contents).collect()
}

fn of_cluster(preview: &Preview) -> impl Iterator<Item = Planned> {
    let handed_over = preview.kept.iter().flatten().map(|it| Planned {
        cluster: Some(preview.cluster.to_string()),
        ..Planned::new(it.resource.clone(), Prospect::Keep, &it.reason)
    });
    preview.resources.iter().cloned().chain(handed_over)
}

impl Report {
    /// Each resource once. What one cluster keeps, another or a later phase may delete.
    pub fn planned(&self) -> Vec<Planned> {
        let of_clusters = self.clusters.previews().iter().flat_map(of_cluster);
        let (mut list, mut places) = (Vec::<Planned>::new(), HashMap::new());
        for planned in of_clusters.chain(self.items().flat_map(of_item)) {
            let place = *places.entry(planned.id.clone()).or_insert(list.len());
            match list.get_mut(place) {
                Some(known) if planned.fate < known.fate => *known = planned,
                Some(_) => {}
                None => list.push(planned),
            }
        }
        let is_doomed = |group: CloudId| {
            places
                .get(&group)
                .is_some_and(|at| list[*at].fate == Prospect::Delete)
        };
        let is_outvoted =
            |it: &Planned| it.fate != Prospect::Delete && it.id.container().is_some_and(is_doomed);
        Vec::from_iter(list.iter().filter(|it| !is_outvoted(it)).cloned())
    }

    /// Takes out what a saved plan would keep the run from.
    pub fn confine_to(&mut self, approval: &Approval) {
        if let Clusters::Planned(previews) = &mut self.clusters {
            for it in previews.iter_mut().filter(|it| it.skipped.is_none()) {
                let name = it.cluster.to_string();
                if !approval.has_cluster(&name, &it.infra_id, it.uid.as_deref()) {
                    it.skipped = Some(Unapproved::New.to_string());
                } else if approval.outgrown.contains(&name) {
                    it.stops_at = Some(Unapproved::Outgrown.to_string());
                } else {
                    continue;
                }
                (it.steps, it.resources, it.data_deleted_with_groups) = Default::default();
            }
        }
        for phase in &mut self.phases {
            let takes_orphans_whole = phase.name == PhaseName::Infrastructure;
            let is_barred = |orphan: &str| takes_orphans_whole && !approval.has_orphan(orphan);
            for item in (phase.items.iter_mut()).filter(|it| it.outcome == Status::WouldDelete) {
                let objection = match item.cluster.as_deref().is_some_and(is_barred) {
                    true => Some(Unapproved::Outgrown.to_string()),
                    false => approval.objection(&CloudId::parse(&item.resource), &item.contents),
                };
                if let Some(why) = objection {
                    (item.outcome, item.reason) = (Status::Kept, why);
                    (item.contents, item.data) = Default::default();
                }
            }
        }
    }

    /// Whether nothing was found that would stop the run short of its end.
    pub(super) fn would_finish(&self) -> bool {
        self.foresight.barriers.is_empty()
            && self.phases.iter().all(|it| it.failure().is_none())
            && self
                .clusters
                .previews()
                .iter()
                .all(|it| it.stops_at.is_none())
    }
}
