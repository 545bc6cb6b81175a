//! Each level of remedies has the rights that it uses, and no other.
//!
//! One fleet goes through the levels in turn. After each, the API server's audit log must show every
//! new right in use, and no refusal. To add a right, add the object that needs it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use downshift_core::model::KINDS;
use downshift_lab::names::*;
use downshift_lab::{
    ClusterSpec, Grant, Incident, Kind, Lab, Object, Options, Platform, Ref, Remnant, Scene,
};
use serde_json::{Value, json};

use crate::controller_harness::{Replica, machine_parts, records};

const PATIENCE: Duration = Duration::from_mins(3);
const RBAC: &str = "rbac.authorization.k8s.io";

/// Kinds, each with its finalizer.
type Held<'a> = &'a [(Kind, &'a str)];

/// Each platform, with its provider's finalizer on its cluster kind, and the other kinds that the
/// provider finalizes. The finalizers are the constants in each provider's `api/`.
#[rustfmt::skip]
const PLATFORMS: [(Platform, &str, Held); 7] = [
    (Platform::Azure, "azurecluster.infrastructure.cluster.x-k8s.io", &[]),
    (Platform::Aws, "awscluster.infrastructure.cluster.x-k8s.io", &[]),
    (Platform::Gcp, "gcpcluster.infrastructure.cluster.x-k8s.io", &[]),
    (Platform::KubeVirt, "kubevirtcluster.infrastructure.cluster.x-k8s.io", &[]),
    (Platform::Agent, "agentclustercapi-provider.agent-install.openshift.io/deprovision", &[]),
    (Platform::OpenStack, "openstackcluster.infrastructure.cluster.x-k8s.io", &[
        (Kind::OPENSTACK_SERVER, "openstackserver.infrastructure.cluster.x-k8s.io"),
        (Kind::ORC_IMAGE, "openstack.k-orc.cloud/image"),
    ]),
    (Platform::PowerVs, "ibmpowervscluster.infrastructure.cluster.x-k8s.io", &[
        (Kind::POWERVS_IMAGE, "ibmpowervsimage.infrastructure.cluster.x-k8s.io"),
    ]),
];
const WORKERS: [(Kind, &str); 3] = [
    (Kind::MACHINE_DEPLOYMENT, MACHINE_DEPLOYMENT_FINALIZER),
    (Kind::MACHINE_SET, MACHINE_SET_FINALIZER),
    (Kind::MACHINE, MACHINE_FINALIZER),
];

/// The controller, running at one level.
struct Level<'a> {
    scene: &'a Scene,
    name: &'static str,
    grants: BTreeSet<Grant>,
    controller: Replica,
}

fn lines<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    let lines = items.into_iter().map(|it| it.to_string() + "\n");
    BTreeSet::from_iter(lines).into_iter().collect()
}

#[track_caller]
fn assert_nothing_refused(scene: &Scene, level: &str) {
    let refused = scene.requests().into_iter().filter(|it| it.code == 403);
    let missing = lines(refused.flat_map(|it| Grant::asked_by(&it)));
    assert!(
        missing.is_empty(),
        "{level} is MISSING these rights; add them in charts/downshift/rules:\n{missing}"
    );
}

impl<'a> Level<'a> {
    fn start(scene: &'a Scene, name: &'static str, mut values: Value) -> Self {
        // With the controller manager frozen, nothing may count as stalled that only waits for it.
        let flags = ["--stall-after=1h", "--lease-duration=10m"].map(String::from);
        let credentials = format!("--azure-creds={}", scene.azure_creds().display());
        values["extraArgs"] = Value::from_iter(flags.into_iter().chain([credentials]));
        values["podDisruptionBudget"] = json!({"enabled": false});
        let line = "upgrade downshift --install --create-namespace";
        scene.with_chart(line, &values).assert_code(0);
        let grants = scene.grants_of("downshift", "downshift");

        let deployment = Ref::new(Kind::DEPLOYMENT, "downshift", "downshift");
        let mut pod = scene.get(&deployment).unwrap()["spec"]["template"].take();
        pod["metadata"] = json!({"namespace": "downshift", "name": name});
        let mut pod = scene.pod(env!("CARGO_BIN_EXE_downshift"), &pod, str::to_owned);
        let authority = scene.azure_ca_file().display().to_string();
        pod.program = pod.program.env("SSL_CERT_FILE", authority);
        Self {
            scene,
            name,
            grants,
            controller: Replica::of(pod.start()),
        }
    }

    /// Waits until each object is as `done` wants, which is given null for one that has gone.
    #[track_caller]
    fn wait_for(&self, what: &str, objects: &[Ref], done: impl Fn(&Value) -> bool) {
        let mut left = objects.to_vec();
        self.wait(what, || {
            left.retain(|it| !done(&self.scene.get(it).unwrap_or_default()));
            lines(&left)
        });
    }

    /// Waits until `pending` has nothing to say. A refusal ends the wait, since it would be the cause.
    #[track_caller]
    fn wait(&self, what: &str, mut pending: impl FnMut() -> String) {
        let deadline = Instant::now() + PATIENCE;
        loop {
            assert_nothing_refused(self.scene, self.name);
            let pending = pending();
            if pending.is_empty() {
                return;
            }
            assert!(
                Instant::now() < deadline,
                "{}\n{} was to {what}:\n{pending}",
                self.controller.process.stderr(),
                self.name
            );
        }
    }

    /// Checks the rights that this level adds to `lower`, and returns all of its own.
    #[track_caller]
    fn check(self, lower: &BTreeSet<Grant>) -> BTreeSet<Grant> {
        self.controller.stop();
        assert_nothing_refused(self.scene, self.name);
        let requests = self.scene.requests();
        let asked = BTreeSet::from_iter(requests.iter().flat_map(Grant::asked_by));
        // A right that another one covers can go, however often it is used.
        let is_needed = |grant: &Grant| {
            let allowing = |it| self.grants.iter().filter(|g| g.covers(it)).count();
            asked.iter().any(|it| grant.covers(it) && allowing(it) == 1)
        };
        let unused = lines(self.grants.difference(lower).filter(|it| !is_needed(it)));
        assert!(
            unused.is_empty(),
            "{} has these rights UNUSED; remove them from charts/downshift/rules, or move them to \
             the level that uses them:\n{unused}",
            self.name
        );
        let lost = lines(lower.difference(&self.grants));
        assert!(lost.is_empty(), "{} loses:\n{lost}", self.name);
        self.grants
    }
}

fn name_for(purpose: &str, platform: Platform) -> String {
    format!("{purpose}-{}", platform.name().to_lowercase())
}

fn deleted(scene: &Scene, object: Ref) -> Ref {
    scene.delete(&object);
    object
}

/// A cluster for each platform, of which every object is paused. Returns the objects by their turn.
fn paused_fleet(scene: &Scene) -> [Vec<Ref>; 4] {
    let mut turns = <[Vec<Ref>; 4]>::default();
    for (platform, finalizer, services) in PLATFORMS {
        let cluster = scene.remnant(&name_for("paused", platform), platform);
        for controller in [CLUSTER_API, PROVIDER] {
            cluster.add_named(Kind::DEPLOYMENT, controller, &[]);
        }
        let machine = (platform.machine_kind(), platform.machine_finalizer());
        let kinds: [Held; 4] = [
            &[&WORKERS[..], &[machine]].concat(),
            &[(platform.cluster_kind(), finalizer)],
            &[(Kind::CLUSTER, CLUSTER_FINALIZER)],
            services,
        ];
        for (turn, kinds) in turns.iter_mut().zip(kinds) {
            for (kind, finalizer) in kinds {
                let object = cluster.add(*kind, &[finalizer]);
                let pause = json!({"metadata": {"annotations": {PAUSED_ANNOTATION: "true"}}});
                scene.patch(&object, pause);
                turn.push(deleted(scene, object));
            }
        }
        scene.delete(&cluster.hosted_cluster);
    }
    turns
}

/// A cluster for each platform whose controllers are missing, so that nothing deletes its objects.
fn abandoned_fleet(scene: &Scene) -> Vec<Ref> {
    let build = |(platform, _, services): (Platform, &str, Held)| {
        let cluster = scene.remnant(&name_for("abandoned", platform), platform);
        cluster.add(Kind::NODE_POOL, &[HYPERSHIFT_FINALIZER]);
        cluster.add(Kind::CLUSTER, &[CLUSTER_FINALIZER]);
        let others = WORKERS.iter().chain(services).map(|it| it.0);
        for kind in others.chain([platform.machine_kind(), platform.cluster_kind()]) {
            cluster.add(kind, &[]);
        }
        match platform {
            Platform::Aws => {
                cluster.add(Kind::AWS_ENDPOINT_SERVICE, &[AWS_ENDPOINT_FINALIZER]);
            }
            Platform::Gcp => {
                cluster.add(Kind::GCP_PRIVATE_SERVICE_CONNECT, &[]);
            }
            Platform::KubeVirt => {
                for (kind, name) in [
                    (Kind::VIRTUAL_MACHINE, "defined"),
                    (Kind::VIRTUAL_MACHINE_INSTANCE, "running"),
                ] {
                    cluster.add_named(kind, name, &[]);
                    cluster.add_named(
                        platform.machine_kind(),
                        name,
                        &[platform.machine_finalizer()],
                    );
                }
            }
            _ => {
                cluster.add(Kind::HOSTED_CONTROL_PLANE, &[HYPERSHIFT_FINALIZER]);
            }
        }
        deleted(scene, cluster.hosted_cluster)
    };
    PLATFORMS.map(build).into()
}

/// What the operator deletes last: `delete` in openshift/hypershift
/// `hypershift-operator/controllers/hostedcluster/hostedcluster_controller.go`.
fn add_operators_leftovers(scene: &Scene, cluster: &Remnant) {
    let (owner, home) = (&cluster.hosted_cluster, &cluster.home.name);
    let labels = json!({
        "hypershift.openshift.io/owner.namespace": owner.namespace,
        "hypershift.openshift.io/owner.name": owner.name,
    });
    let (role, map) = (
        format!("control-plane-operator-{home}"),
        format!("hc-{home}"),
    );
    for namespace in ["openshift-ingress", "openshift-config-managed"] {
        scene.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
    }
    for (kind, namespace, name) in [
        ("ClusterRole", "", home),
        ("ClusterRoleBinding", "", home),
        ("Role", "openshift-ingress", &role),
        ("RoleBinding", "openshift-ingress", &role),
        ("ConfigMap", "openshift-config-managed", &map),
    ] {
        let metadata = json!({"namespace": namespace, "name": name, "labels": labels});
        let mut object =
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": metadata});
        if kind == "ConfigMap" {
            object["apiVersion"] = json!("v1");
        } else if let Some(kind) = kind.strip_suffix("Binding") {
            object["roleRef"] = json!({"apiGroup": RBAC, "kind": kind, "name": name});
        }
        scene.apply(object);
    }
}

#[test]
fn each_level_uses_every_right_that_it_has_and_is_refused_nothing() {
    let options = Options {
        crd_dir: None,
        ..Options::default()
    };
    let scene = &Lab::start(options)
        .unwrap()
        .scene_in("clusters", "downshift");
    scene.install_kinds(&[Kind::POWERVS_IMAGE, Kind::VIRTUAL_MACHINE_INSTANCE]);
    let gated = |name| (ClusterSpec::new(name).machines(1)).incident(Incident::VaultDeleted);
    let private = gated("private").private_link();
    let clusters = scene.create_all([
        gated("gated").on(Platform::KubeVirt).deleting(),
        (private.incident(Incident::CrashLoop(CONTROL_PLANE_OPERATOR))).deleting(),
    ]);
    let (gated, private) = (&clusters[0], &clusters[1]);
    scene.set_operator_up(false);
    scene.freeze_controller_manager();
    let paused = paused_fleet(scene);
    let brief = scene.remnant("brief", Platform::None).hosted_cluster;
    scene.delete(&brief);

    let level = Level::start(scene, "none", json!({"remedies": "none"}));
    let wait_for_records = |count: usize| {
        level.wait("keep the ledger", || match records(scene).len() {
            now if now == count => String::new(),
            now => format!("{now} records, not {count}"),
        });
    };
    wait_for_records(PLATFORMS.len() + clusters.len() + 1);
    scene.strip_finalizers(&brief);
    wait_for_records(PLATFORMS.len() + clusters.len());
    let copy = Ref::new(Kind::CONFIG_MAP, "kube-system", "downshift-ledger");
    level.wait_for("copy the ledger", &[copy], |it| !it["data"].is_null());
    let grants = level.check(&BTreeSet::new());
    for kind in &KINDS {
        let plural = kind.name.to_lowercase() + "s";
        let is_its = |it: &Grant| it.group == kind.group && it.resource == plural;
        assert!(grants.iter().any(is_its), "no test reads {kind}");
    }

    // The operator cannot parse one cluster's annotation, and another's namespace went too early.
    let typo = scene.remnant("typo", Platform::None).hosted_cluster;
    let period = json!({"metadata": {"annotations": {GRACE_PERIOD_ANNOTATION: "soon"}}});
    scene.patch(&typo, period);
    let failure = json!({
        "type": "ReconciliationSucceeded", "status": "False", "reason": "ReconciliationError",
        "message": "failed to parse", "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    scene.patch_status(&typo, json!({"status": {"conditions": [failure]}}));
    scene.delete(&typo);
    let stranded = scene.remnant("stranded", Platform::None);
    stranded.add(Kind::HOSTED_CONTROL_PLANE, &[HYPERSHIFT_FINALIZER]);
    scene.delete(&stranded.home);
    scene.rewrite(&stranded.home, |it| it["spec"] = json!({}));
    scene.delete(&stranded.home);
    scene.wait_until_absent(&stranded.home);
    scene.delete(&stranded.hosted_cluster);

    let level = Level::start(scene, "repair", json!({"remedies": "repair"}));
    let lacks = |key| move |it: &Value| it.annotation(key).is_none();
    for turn in &paused {
        level.wait_for("unpause", turn, lacks(PAUSED_ANNOTATION));
        turn.iter().for_each(|it| scene.strip_finalizers(it));
    }
    level.wait_for("mend", &[typo], lacks(GRACE_PERIOD_ANNOTATION));
    level.wait_for("re-create", &[stranded.home], |it| !it.is_null());
    level.wait_for("lift the gate of", &[gated.deployment(PROVIDER)], |it| {
        it.items("/spec/template/spec/initContainers").is_empty()
    });
    let grants = level.check(&grants);

    // This one's namespace is to go, and the operator has its finalizer on two Deployments there.
    let swept = scene.remnant("swept", Platform::KubeVirt);
    let sweep = json!({"metadata": {"annotations": {KEEP_NAMESPACE_ANNOTATION: null}}});
    scene.patch(&swept.hosted_cluster, sweep);
    let held = |name| swept.add_named(Kind::DEPLOYMENT, name, &[COMPONENT_FINALIZER]);
    let held = [CLUSTER_API, PROVIDER].map(|name| deleted(scene, held(name)));
    scene.delete(&swept.hosted_cluster);
    let last = scene.remnant("last", Platform::None);
    add_operators_leftovers(scene, &last);
    let mut doomed = abandoned_fleet(scene);
    doomed.extend(held);
    doomed.push(deleted(scene, last.hosted_cluster));
    // Nothing can be proved of it, so it is never released, and needs no `patch`.
    let link = scene.remnant("link", Platform::Gcp);
    let finalizers = [GCP_ENDPOINT_FINALIZER, GCP_SERVICE_FINALIZER];
    let unprovable = link.add(Kind::GCP_PRIVATE_SERVICE_CONNECT, &finalizers);
    scene.delete(&link.hosted_cluster);

    let level = Level::start(scene, "finish", json!({}));
    level.wait_for("remove", &doomed, Value::is_null);
    let last_steps = [private.namespace_object(), unprovable];
    level.wait_for("delete", &last_steps, Object::is_deleting);
    assert_eq!(machine_parts(private), 0);
    let grants = level.check(&grants);
    assert!(grants.iter().all(|it| it.resource != "secrets"));

    // Long ago its controller met an API that was down: kubernetes/kubernetes
    // `pkg/controller/namespace/deletion/status_condition_utils.go`.
    scene.rewrite(&swept.home, |it| {
        let failure = json!({"type": "NamespaceDeletionDiscoveryFailure", "status": "True"});
        it["status"]["conditions"] = json!([failure]);
        it["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
    });
    let level = Level::start(scene, "census", json!({"census": true}));
    let rest = [swept.home, swept.hosted_cluster];
    level.wait_for("finalize", &rest, Value::is_null);
    level.check(&grants);
}
