//! `--plan FILE`: what a saved dry run approves, and what has appeared since.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use downshift_core::approval::{Approval, Approved};
use downshift_core::model::{ClusterName, ObjectRef};
use downshift_core::plan::Rung;
use downshift_core::resource::CloudId;
use serde::Deserialize;

use crate::engine::Prospect;
use crate::exit::{Failure, Result};
use crate::report::{Appeared, Command, PLAN_VERSION, Report};

/// A plan takes about half a kibibyte for each resource.
const MOST_BYTES: u64 = 256 << 20;
const HOW: &str = "save one with the same command and --dry-run -o json";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    plan_version: Option<u32>,
}

#[derive(Deserialize)]
pub struct SavedPlan {
    command: Command,
    #[serde(default)]
    clusters: Vec<Cluster>,
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Cluster {
    namespace: String,
    name: String,
    #[serde(rename = "infraID")]
    infra_id: String,
    uid: Option<String>,
    skipped: Option<String>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    rung: String,
    object: ObjectRef,
    third_party: Option<String>,
    /// It tells of what would not be done.
    #[serde(default)]
    blocked: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resource {
    id: CloudId,
    fate: Prospect,
    cluster: Option<String>,
    #[serde(default)]
    data: bool,
    #[serde(default)]
    by_controller: bool,
}

impl Resource {
    /// The guest spares what is set to be retained, and downshift would not.
    fn is_left_to_guest(&self) -> bool {
        self.data && self.by_controller
    }
}

impl Cluster {
    fn name(&self) -> String {
        ClusterName::new(&self.namespace, &self.name).to_string()
    }
}

impl SavedPlan {
    pub fn read(path: &Path, command: Command) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MOST_BYTES + 1).read_to_end(&mut bytes));
        let plan = match read {
            Err(why) => Err(format!("{why}; {HOW}")),
            Ok(size) if size as u64 > MOST_BYTES => Err(format!(
                "it is larger than {} MiB; plan fewer clusters at a time",
                MOST_BYTES >> 20
            )),
            // PowerShell's `>` writes UTF-16.
            Ok(_) => Self::parse(&encoding_rs::UTF_8.decode(&bytes).0, command),
        };
        plan.map_err(|why| Failure::bad_input(format_args!("cannot use the plan {path:?}: {why}")))
    }

    fn parse(json: &str, command: Command) -> Result<Self, String> {
        let malformed = |why: serde_json::Error| match why.is_eof() {
            true => format!("it is empty or cut short; {HOW}"),
            false => format!("it is not a plan in JSON ({why}); {HOW}"),
        };
        match (serde_json::from_str::<Header>(json).map_err(malformed)?).plan_version {
            Some(PLAN_VERSION) => {}
            Some(other) => {
                return Err(format!(
                    "it has version {other}, and this downshift reads {PLAN_VERSION}; {HOW}"
                ));
            }
            None => {
                return Err(format!(
                    "it has no planVersion, as a run's result has none; {HOW}"
                ));
            }
        }
        let plan: Self = serde_json::from_str(json).map_err(malformed)?;
        match plan.command == command {
            true => Ok(plan),
            false => Err(format!(
                "it is for `{}`, and this is `{}`; {HOW}",
                plan.command.words(),
                command.words()
            )),
        }
    }

    fn approval(&self) -> Approval {
        let mut approval = Approval::default();
        let doomed = self
            .resources
            .iter()
            .filter(|it| it.fate == Prospect::Delete);
        for resource in doomed.filter(|it| !it.is_left_to_guest()) {
            approval.resources.insert(resource.id.clone());
        }
        (approval.owners).extend(self.resources.iter().filter_map(|it| it.cluster.clone()));
        for cluster in self.clusters.iter().filter(|it| it.skipped.is_none()) {
            approval.clusters.push(Approved {
                name: cluster.name(),
                infra_id: cluster.infra_id.clone(),
                uid: cluster.uid.clone(),
            });
            let taken = cluster.steps.iter().filter(|it| !it.blocked);
            (approval.objects).extend(taken.map(|it| it.object.clone()));
            let stripped = |it: &Step| Some((it.third_party.clone()?, it.object.clone()));
            (approval.finalizers).extend(cluster.steps.iter().filter_map(stripped));
        }
        approval
    }

    fn forces(&self, name: &str) -> bool {
        let own = self.clusters.iter().filter(|it| it.name() == name);
        (own.flat_map(|it| &it.steps)).any(|it| it.rung == Rung::Force.to_string())
    }

    /// Compares it with the plan that the same command makes `now`.
    pub fn against(&self, now: &Report) -> (Approval, Vec<Appeared>) {
        let (mut approval, mut appeared) = (self.approval(), Vec::new());
        for preview in now
            .clusters
            .previews()
            .iter()
            .filter(|it| it.skipped.is_none())
        {
            let name = preview.cluster.to_string();
            let mut note = |noun: &str, id: String| {
                let (noun, cluster) = (noun.to_owned(), Some(name.clone()));
                appeared.push(Appeared { noun, id, cluster });
            };
            if !approval.has_cluster(&name, &preview.infra_id, preview.uid.as_deref()) {
                note("cluster", name.clone());
                continue;
            }
            let forced = preview.steps.iter().find(|it| it.rung == Rung::Force);
            if let Some(step) = forced.filter(|_| !self.forces(&name)) {
                note("forced step", step.summary.clone());
            }
            for step in &preview.steps {
                let is_new = |it: &&String| !approval.allows_stripping(it, &step.object);
                if let Some(finalizer) = step.third_party.as_ref().filter(is_new) {
                    note("finalizer", format!("{finalizer} on {}", step.object));
                }
            }
        }
        let mut doomed = now.planned();
        let guests = self.resources.iter().filter(|it| it.is_left_to_guest());
        let guests = HashSet::<_>::from_iter(guests.map(|it| &it.id));
        doomed.retain(|it| {
            let is_known = approval.allows(&it.id) || (it.by_controller && guests.contains(&it.id));
            it.fate == Prospect::Delete && !is_known
        });
        appeared.extend(doomed.into_iter().map(|it| Appeared {
            noun: it.noun.into_owned(),
            id: it.id.to_string(),
            cluster: it.cluster,
        }));
        (approval.outgrown).extend(appeared.iter().filter_map(|it| it.cluster.clone()));
        (approval, appeared)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_that_would_not_be_taken_is_not_approved_and_an_orphan_that_only_leaks_is_known() {
        let step = |name, blocked| {
            let object =
                json!({"apiVersion": "v1", "kind": "ManifestWork", "namespace": "n", "name": name});
            json!({"rung": "Finish", "object": object, "blocked": blocked})
        };
        let plan = json!({"planVersion": 1, "command": "destroy", "resources": [
            {"id": "arn:aws:s3:::data", "fate": "Keep", "cluster": "n/orphan"},
        ], "clusters": [
            {"namespace": "n", "name": "c", "infraID": "c", "steps": [step("due", false), step("barred", true)]},
        ]});
        let plan = SavedPlan::parse(&plan.to_string(), Command::Destroy);
        let approval = plan.unwrap().approval();
        let names = Vec::from_iter(approval.objects.iter().map(|it| it.name.as_str()));
        assert_eq!(names, ["due"]);
        assert!(approval.has_orphan("n/orphan") && approval.resources.is_empty());
    }

    #[test]
    fn only_what_a_plan_deletes_is_approved_and_any_other_file_is_named_for_what_it_is() {
        let group = |name| format!("/subscriptions/s/resourceGroups/{name}");
        let plan = json!({"planVersion": 1, "command": "destroy", "resources": [
            {"id": group("a"), "fate": "Delete"},
            {"id": group("b"), "fate": "Keep"},
            {"id": group("c"), "fate": "Unverified"},
            {"id": group("d"), "fate": "Delete", "data": true, "byController": true},
        ], "clusters": [
            {"namespace": "n", "name": "held", "infraID": "h", "skipped": "held", "steps": []},
        ]})
        .to_string();
        let approval = SavedPlan::parse(&plan, Command::Destroy)
            .unwrap()
            .approval();
        assert_eq!(approval.resources, [CloudId::parse(&group("A"))].into());
        assert!(approval.clusters.is_empty());

        for (file, words) in [
            ("", "empty or cut short"),
            (&plan[..plan.len() / 2], "empty or cut short"),
            ("Plan: 1 cluster", "not a plan in JSON"),
            (r#"{"clusters": [], "exitCode": 0}"#, "a run's result"),
            (r#"{"planVersion": 2}"#, "version 2"),
            (&plan, "it is for `destroy`, and this is `unstick`"),
        ] {
            let why = SavedPlan::parse(file, Command::Unstick).err().unwrap();
            assert!(why.contains(words) && why.ends_with(HOW), "{why}");
        }
    }
}
