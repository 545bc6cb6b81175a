//! Deletions that stop at the control-plane namespace, or leave it behind.

use downshift_lab::names::*;
use downshift_lab::{Lab, Options};

use super::*;

fn held_by(case: &Case, kind: Kind, finalizer: &str, spec: Value) -> Ref {
    let content = case.add(kind, &[finalizer], spec);
    case.delete_until(&content);
    case.await_namespace_controller();
    case.cluster.let_pass(A_WHILE);
    case.backdate(&content);
    content
}

#[test]
fn an_openstack_image_outlives_its_provider() {
    let case = Case::on("OpenStack", spec());
    let image = held_by(
        &case,
        Kind::ORC_IMAGE,
        "openstack.k-orc.cloud/image",
        json!({}),
    );
    let report = case.has_causes_past_a_gap(&["NamespaceContentRemaining"]);
    assert_eq!(report["causes"][0]["object"]["kind"], "Image");
    case.is_left_alone(&image);
}

#[test]
fn component_finalizers_stay_once_machine_management_is_off() {
    let case = Case::new(spec().pools(0).annotation(UNMANAGED_ANNOTATION, "true"));
    case.delete_until(&case.cluster.namespace_object());
    case.await_namespace_controller();
    let report = case.has_causes(&["NamespaceContentRemaining", "Held"]);
    assert_says(report.text("/causes/0/detail"), COMPONENT_FINALIZER);
    case.is_unstuck_by("--override-hold");
}

#[test]
fn a_service_holds_the_namespace_and_is_not_finalized_over() {
    let case = Case::new(spec().pools(0));
    let finalizer = "service.kubernetes.io/load-balancer-cleanup";
    let ports = json!({"clusterIP": "None", "ports": [{"port": 6443}]});
    let service = held_by(&case, Kind::SERVICE, finalizer, ports);
    let report = case.has_causes(&["NamespaceContentRemaining"]);
    assert_eq!(report["causes"][0]["object"]["kind"], "Service");
    assert_says(
        report.text("/message"),
        "(phase: Terminating): NamespaceContentRemaining",
    );
    case.is_left_alone(&service);
    assert!(case.scene.exists(&case.cluster.namespace_object()));
}

#[test]
fn an_unknown_finalizer_in_the_namespace_is_traced_to_its_manager() {
    let case = Case::new(spec().pools(0));
    held_by(&case, Kind::CONFIG_MAP, FOREIGN_FINALIZER, Value::Null);
    let report = case.has_causes_past_a_gap(&["ForeignFinalizer", "NamespaceContentRemaining"]);
    assert_eq!(report["causes"][0]["object"]["kind"], "ConfigMap");
    let text = case.run("explain demo -n {ns}").stdout;
    for part in [
        "ConfigMap extra",
        FOREIGN_FINALIZER,
        "added by downshift-lab",
        "12m",
    ] {
        assert_says(&text, part);
    }
}

#[test]
fn an_unrelated_dead_api_service_holds_the_namespace() {
    let lab = Lab::start(Options::default()).unwrap();
    let case = Case::in_scene(lab.scene(), spec().pools(0));
    lab.add_dead_api_service();
    let namespace = case.cluster.namespace_object();
    case.delete_until(&namespace);
    let failure = "NamespaceDeletionDiscoveryFailure";
    lab.wait_for(&namespace, |it| it.condition(failure)["status"] == "True");
    let report = case.has_causes_past_a_gap(&["ApiServiceDown"]);
    assert_says(report.text("/causes/0/detail"), "metrics.k8s.io/v1beta1");
    case.is_left_alone(&namespace);
}

#[test]
fn what_a_stripped_hosted_cluster_leaves_is_shown_and_finished() {
    let case = Case::new(spec());
    case.cluster.switch_off(StandIn::Operator);
    case.cluster.delete();
    case.scene.strip_finalizers(&case.cluster.hosted_cluster());
    case.scene
        .wait_for(&case.cluster.node_pool(0), Object::is_deleting);
    let report = case.has_causes_past_a_gap(&["OwnerGone"]);
    assert_eq!(report["leftover"], true);
    assert_eq!(report["infraID"], case.cluster.infra_id);
    assert_says(&case.run("status -n {ns}").stdout, "OwnerGone");
    case.cluster.switch_on(StandIn::Operator);
    case.is_unstuck_by(WITH_CREDENTIALS);
}

#[test]
fn objects_in_a_namespace_that_is_gone_are_given_it_back() {
    let case = Case::new(spec());
    let namespace = case.cluster.namespace_object();
    case.delete_without(StandIn::Capz, &case.cluster.azure_machine(0));
    case.scene.delete(&namespace);
    case.await_namespace_controller();
    case.cluster.switch_off(StandIn::Operator);
    case.scene
        .rewrite(&namespace, |it| it["spec"]["finalizers"] = json!([]));
    case.scene.delete(&namespace);
    case.scene.wait_until_absent(&namespace);
    let report = case.has_causes_past_a_gap(&["OwnerGone", "ControllerDown"]);
    assert_says(report.text("/causes/0/detail"), "no longer exists");
    case.is_unstuck_by(WITH_CREDENTIALS);
}
