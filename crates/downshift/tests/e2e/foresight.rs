//! What the API server would refuse, found by dry runs that change nothing.

use std::path::Path;
use std::sync::Arc;

use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::model::{Kind, Object};
use downshift_core::plan::Change;
use downshift_kube::{ApiServer, Kube, Permission, Target};
use downshift_lab::{ClusterSpec, Ref, wait_until};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::{assert_nothing_changed, lab_with_admission};

const API: &str = "admissionregistration.k8s.io/v1";

/// The Kubernetes adapter, for a test to call directly.
pub struct Connection {
    pub kube: Kube,
    pub runtime: Runtime,
}

impl Connection {
    pub fn of(kubeconfig: &Path) -> Self {
        let target = Target {
            kubeconfig: Some(kubeconfig.to_owned()),
            ..Target::default()
        };
        let runtime = Runtime::new().unwrap();
        let kube = runtime.block_on(Kube::connect(&target)).unwrap();
        Self { kube, runtime }
    }

    pub fn read(&self, kind: &Kind, at: &Ref) -> Arc<Object> {
        let found = self
            .runtime
            .block_on(self.kube.look_up(kind, &at.namespace, &at.name));
        found.unwrap().unwrap().into()
    }

    fn foresee(&self, writes: &[(Arc<Object>, Change)]) -> Foresight {
        self.runtime.block_on(self.kube.foresee(writes))
    }
}

fn rule(resource: &str, operation: &str) -> Value {
    json!([{"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": [operation]}])
}

#[test]
fn dry_runs_find_a_denial_a_dead_webhook_and_missing_rights_and_store_nothing() {
    let scene = lab_with_admission().scene();
    let cluster = scene.create(ClusterSpec::new("live").machines(2).private_link());
    let admin = Connection::of(&scene.kubeconfig());
    let hosted_cluster = admin.read(&Kind::HOSTED_CLUSTER, &cluster.hosted_cluster());
    let machines = [0, 1].map(|it| admin.read(&Kind::MACHINE, &cluster.machine(it)));
    let link = cluster.private_link_object();
    let writes = [
        (
            hosted_cluster.clone(),
            Change::AddFinalizer("example.com/held"),
        ),
        (hosted_cluster, Change::Delete),
        (
            admin.read(&Kind::NAMESPACE, &cluster.namespace_object()),
            Change::Delete,
        ),
        (machines[0].clone(), Change::DeleteUnguarded(Vec::new())),
        (machines[1].clone(), Change::DeleteUnguarded(Vec::new())),
        (
            admin.read(&Kind::new(link.kind.group, link.kind.kind), &link),
            Change::DeleteBlank,
        ),
    ];
    // It has changed since it was read, and a conflict must not hide what admission says.
    scene.patch(
        &cluster.hosted_cluster(),
        json!({"metadata": {"labels": {"changed": "true"}}}),
    );
    let objects = [
        cluster.hosted_cluster(),
        cluster.namespace_object(),
        cluster.machine(0),
        link,
    ];
    let stored = || objects.each_ref().map(|it| scene.get(it));
    let before = stored();

    assert_eq!(admin.foresee(&writes), Foresight::default());
    let tried = scene
        .requests()
        .into_iter()
        .filter(|it| it.uri.contains("dryRun=All"));
    // One Machine stands for both, and the last write is two requests.
    assert_eq!(Vec::from_iter(tried.map(|it| it.succeeded())), [true; 6]);

    let limited = scene.limited_kubeconfig(json!([
        {"apiGroups": ["hypershift.openshift.io"], "resources": ["*"], "verbs": ["patch", "delete"]},
    ]));
    let limited = Connection::of(&limited);
    let needed = [Kind::HOSTED_CLUSTER, Kind::NAMESPACE, Kind::MACHINE].map(|kind| Permission {
        verb: "delete",
        kind,
        namespace: String::new(),
    });
    let missing = limited
        .runtime
        .block_on(limited.kube.missing_permissions(needed));
    for foresight in [missing, limited.foresee(&writes)] {
        let kinds = Vec::from_iter(foresight.barriers.iter().map(|it| it.kind));
        assert_eq!(
            kinds,
            [BarrierKind::KubernetesPermission; 2],
            "{foresight:?}"
        );
        assert!(
            foresight.barriers[0].detail.contains("namespaces"),
            "{foresight:?}"
        );
        assert_eq!(foresight.unchecked, [""; 0]);
    }

    // It holds the port and never listens, so the connection is refused.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("https://{}/", dead.local_addr().unwrap());
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingWebhookConfiguration", "metadata": {"name": "dead"},
        "webhooks": [{
            "name": "machines.example.com", "clientConfig": {"url": url}, "rules": rule("machines", "DELETE"),
            "failurePolicy": "Fail", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        }],
    }));
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "guard"},
        "spec": {
            "matchConstraints": {"resourceRules": rule("hostedclusters", "UPDATE")},
            "validations": [{"expression": "false", "message": "only the service may change it"}],
        },
    }));
    scene.apply(json!({
        "apiVersion": API, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "guard"},
        "spec": {"policyName": "guard", "validationActions": ["Deny"]},
    }));
    wait_until("admission to take effect", || {
        admin.foresee(&writes).barriers.len() == 2
    });
    let [denied, unanswered] = &admin.foresee(&writes).barriers[..] else {
        panic!("admission has changed its mind")
    };
    assert_eq!([denied.kind, unanswered.kind], [BarrierKind::Admission; 2]);
    assert_eq!(
        denied.subject,
        format!("HostedCluster {}", cluster.qualified_name())
    );
    assert!(
        denied
            .detail
            .starts_with("ValidatingAdmissionPolicy 'guard'"),
        "{denied:?}"
    );
    assert!(
        unanswered.detail.contains("machines.example.com"),
        "{unanswered:?}"
    );

    assert!(admin.runtime.block_on(admin.kube.user()).is_some());
    assert_nothing_changed(&scene);
    assert_eq!(stored(), before);
}
