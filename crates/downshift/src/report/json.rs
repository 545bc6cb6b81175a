//! The report as JSON or YAML. Nothing in it is cut short.

use std::collections::BTreeSet;

use downshift_core::foresight::Barrier;
use jiff::Timestamp;
use serde::Serialize;

use super::totals::Totals;
use super::{Appeared, Clusters, Command, PLAN_VERSION, Phase, PhaseName, Report};
use crate::engine::Planned;
use crate::exit::Exit;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Json<'a> {
    command: Command,
    dry_run: bool,
    exit_code: Exit,
    totals: Totals,
    #[serde(skip_serializing_if = "Option::is_none")]
    appeared: Option<&'a [Appeared]>,
    #[serde(flatten)]
    body: Body<'a>,
    #[serde(flatten)]
    plan: Option<Plan<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body<'a> {
    OnePhase(&'a Phase),
    Clusters {
        started: Timestamp,
        ended: Timestamp,
        #[serde(skip_serializing_if = "Option::is_none")]
        cutoff: Option<Timestamp>,
        clusters: &'a Clusters,
        phases: &'a [Phase],
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan<'a> {
    plan_version: u32,
    would_finish: bool,
    barriers: &'a [Barrier],
    unchecked: BTreeSet<&'a String>,
    resources: Vec<Planned>,
}

impl Report {
    pub fn json(&self) -> impl Serialize {
        let plan = || Plan {
            plan_version: PLAN_VERSION,
            would_finish: self.would_finish(),
            barriers: &self.foresight.barriers,
            unchecked: self.foresight.unchecked.iter().collect(),
            resources: self.planned(),
        };
        Json {
            command: self.command,
            dry_run: self.dry_run,
            exit_code: self.exit_code,
            totals: self.totals(),
            appeared: self.appeared.as_deref(),
            body: match self.phases.as_slice() {
                [phase] if phase.name != PhaseName::Clusters => Body::OnePhase(phase),
                phases => Body::Clusters {
                    started: self.started,
                    ended: self.ended,
                    cutoff: self.cutoff,
                    clusters: &self.clusters,
                    phases,
                },
            },
            plan: self.dry_run.then(plan),
        }
    }
}
