//! Every known way for a deletion to stick or leak: what `explain` says of it, live and from a
//! dump, and what `unstick` does about it.

mod control_plane;
mod input;
mod machines;
mod namespace;
mod operator;
mod output;
mod pasted;
mod reach;
mod reports;
mod unseen;

use std::time::Duration;

use downshift_lab::names::OPERATOR_NAMESPACE;
use downshift_lab::{Cluster, ClusterSpec, DumpStyle, Kind, Object, Outcome, Ref, Scene, StandIn};
use serde_json::{Value, json};

use crate::downshift;

/// Longer than any step may take without being called stuck, but for those that cannot be dated.
const A_WHILE: Duration = Duration::from_mins(12);

/// One cluster in a scene of its own.
struct Case {
    cluster: Cluster,
    scene: Scene,
}

fn spec() -> ClusterSpec {
    ClusterSpec::new("demo").machines(1)
}

fn codes<'a>(report: &'a Value, list: &str) -> Vec<&'a str> {
    let entries = report.items(list).iter();
    entries.map(|entry| entry.text("/code")).collect()
}

/// A report without the parts that change from one moment to the next.
fn verdict(report: &Value) -> Value {
    let lasting = |it: &Value| json!([it["code"], it["object"], it["detail"], it["nextStep"]]);
    let causes: Vec<_> = report.items("/causes").iter().map(lasting).collect();
    let fields = [
        "state", "phase", "message", "infraID", "platform", "warnings",
    ];
    json!([fields.map(|field| &report[field]), causes])
}

impl Case {
    fn new(spec: ClusterSpec) -> Self {
        Self::in_scene(Scene::new(), spec)
    }

    fn in_scene(scene: Scene, spec: ClusterSpec) -> Self {
        // A stall counts from the controller's start, and the lab's operator has only just started.
        for pod in scene.list(Kind::POD, OPERATOR_NAMESPACE) {
            scene.rewrite(&Ref::of(Kind::POD, &pod), |pod| {
                for condition in pod["status"]["conditions"].as_array_mut().unwrap() {
                    condition["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
                }
            });
        }
        let cluster = scene.create(spec);
        Self { cluster, scene }
    }

    /// A cluster of another platform, with no machines. The stand-ins delete it all the same.
    fn on(platform: &str, spec: ClusterSpec) -> Self {
        let case = Self::new(spec.pools(0));
        let cluster = &case.cluster;
        for target in [cluster.hosted_cluster(), cluster.hosted_control_plane()] {
            let retype = |it: &mut Value| it["spec"]["platform"] = json!({"type": platform});
            case.scene.rewrite(&target, retype);
        }
        for kind in ["ValidAWSIdentityProvider", "ValidOIDCConfiguration"] {
            if platform == "AWS" {
                case.set_condition(&cluster.hosted_cluster(), kind, "True", "AsExpected", "");
            }
        }
        case
    }

    /// Adds an object to the control-plane namespace.
    fn add(&self, kind: Kind, finalizers: &[&str], spec: Value) -> Ref {
        let target = self.cluster.object(kind, "extra");
        let version = format!("{}/{}", kind.group, kind.version);
        let mut object = json!({
            "apiVersion": version.trim_start_matches('/'), "kind": kind.kind,
            "metadata": {"namespace": target.namespace, "name": target.name, "finalizers": finalizers},
        });
        if !spec.is_null() {
            object["spec"] = spec;
        }
        self.scene.apply(object);
        target
    }

    fn annotate(&self, target: &Ref, key: &str) {
        let patch = json!({"metadata": {"annotations": {key: "true"}}});
        self.scene.patch(target, patch);
    }

    fn add_finalizer(&self, target: &Ref, name: &str) {
        let patch = json!([{"op": "add", "path": "/metadata/finalizers/-", "value": name}]);
        self.scene.patch(target, patch);
    }

    fn set_condition(&self, target: &Ref, kind: &str, status: &str, reason: &str, message: &str) {
        let object = self.scene.get(target).unwrap();
        let mut conditions = object.items("/status/conditions").to_vec();
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(json!({
            "type": kind, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": object["metadata"]["creationTimestamp"],
        }));
        let patch = json!({"status": {"conditions": conditions}});
        self.scene.patch_status(target, patch);
    }

    /// Deletes the HostedCluster while a stand-in does nothing, and waits for it to reach `target`.
    fn delete_without(&self, stand_in: StandIn, target: &Ref) {
        self.cluster.switch_off(stand_in);
        self.delete_until(target);
    }

    fn delete_until(&self, target: &Ref) {
        self.cluster.delete();
        self.scene.wait_for(target, Object::is_deleting);
        self.cluster.settle();
    }

    /// Waits until the terminating namespace holds nothing but what has a finalizer.
    fn await_namespace_controller(&self) {
        let is_held = |it: &Value| {
            let content = it.condition("NamespaceContentRemaining").text("/message");
            it.condition("NamespaceFinalizersRemaining")["status"] == "True"
                && it.condition("NamespaceDeletionContentFailure")["status"] == "False"
                && !content.contains("pods.")
        };
        self.scene
            .wait_for(&self.cluster.namespace_object(), is_held);
    }

    /// Lets time pass for an object of a kind that the cluster's own clock leaves out.
    fn backdate(&self, target: &Ref) {
        let then = json!(format!("{:.0}", jiff::Timestamp::now() - A_WHILE));
        let edit = |it: &mut Value| it["metadata"]["deletionTimestamp"] = then.clone();
        self.scene.rewrite(target, edit);
    }

    fn run(&self, line: &str) -> Outcome {
        downshift(&self.scene).run(line)
    }

    fn explain(&self, flags: &str) -> Value {
        let outcome = self.run(&format!("explain demo -n {{ns}} -o json {flags}"));
        outcome.assert_code(0).json()["clusters"][0].take()
    }

    fn explain_dump(&self, style: DumpStyle) -> Value {
        let dump = self.scene.dump(&self.cluster, style);
        self.explain(&format!("--from {}", dump.display()))
    }

    /// The live diagnosis, once a full dump has given the same.
    #[track_caller]
    fn agreed(&self) -> Value {
        let (live, dumped) = (self.explain(""), self.explain_dump(DumpStyle::Lists));
        assert_eq!(verdict(&live), verdict(&dumped));
        assert_eq!(live["gaps"], json!([]));
        live
    }

    /// Expects these causes live, from a full dump, and from a `hypershift dump`.
    #[track_caller]
    fn has_causes(&self, expected: &[&str]) -> Value {
        let live = self.agreed();
        assert_eq!(codes(&live, "/causes"), expected, "{live:#}");
        let partial = self.explain_dump(DumpStyle::Hypershift);
        assert_eq!(codes(&partial, "/causes"), expected, "{partial:#}");
        live
    }

    /// Like [`has_causes`](Self::has_causes), where the evidence is of a kind that `hypershift dump`
    /// leaves out. From that dump the answer must name a gap, and no other cause.
    #[track_caller]
    fn has_causes_past_a_gap(&self, expected: &[&str]) -> Value {
        let live = self.agreed();
        assert_eq!(codes(&live, "/causes"), expected, "{live:#}");
        let partial = self.explain_dump(DumpStyle::Hypershift);
        let is_sound = |code: &&str| expected.contains(code) || *code == "Unexplained";
        assert!(
            codes(&partial, "/causes").iter().all(is_sound),
            "{partial:#}"
        );
        assert_ne!(partial["gaps"], json!([]));
        live
    }

    #[track_caller]
    fn warning(&self, code: &str) -> Value {
        let live = self.agreed();
        let found = live.items("/warnings").iter().find(|it| it["code"] == code);
        found
            .unwrap_or_else(|| panic!("no {code}: {live:#}"))
            .clone()
    }

    /// Expects `unstick` to finish the deletion, and to break no promise.
    #[track_caller]
    fn is_unstuck_by(&self, flags: &str) {
        let outcome = self.run(&format!("unstick demo -n {{ns}} --stall-after 3s {flags}"));
        let report = downshift(&self.scene).audit(outcome.assert_code(0), [&self.cluster]);
        assert_eq!(report.assert_clean().gone, 1, "{outcome}");
    }

    /// Expects `unstick` to give up, and to leave `held` with all its finalizers.
    #[track_caller]
    fn is_left_alone(&self, held: &Ref) -> Outcome {
        let finalizers = || self.scene.get(held).unwrap()["metadata"]["finalizers"].take();
        let before = finalizers();
        let flags = "--azure-creds {creds} --stall-after 1s --cluster-grace-period 3s";
        let outcome = self.run(&format!("unstick demo -n {{ns}} {flags}"));
        assert_ne!(outcome.code, Some(0), "{outcome}");
        assert_eq!(finalizers(), before);
        outcome
    }
}

const WITH_CREDENTIALS: &str = "--azure-creds {creds}";

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
