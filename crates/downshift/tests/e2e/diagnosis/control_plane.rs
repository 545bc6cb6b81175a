//! Deletions that stop at the control plane or its private links, or leak as they pass.

use downshift_lab::Incident;
use downshift_lab::names::*;

use super::*;

const SECURITY_GROUP: &str = "AWSDefaultSecurityGroupDeleted";
const KARPENTER: &str = "hypershift.openshift.io/karpenter-finalizer";

impl Case {
    fn stop_at_control_plane(&self) -> Ref {
        let control_plane = self.cluster.hosted_control_plane();
        self.delete_without(StandIn::ControlPlaneOperator, &control_plane);
        control_plane
    }
}

#[test]
fn a_security_group_that_will_not_go_blocks_the_clean_up() {
    let case = Case::on("AWS", spec().cleanup_opt_in());
    let control_plane = case.stop_at_control_plane();
    let error = "RequestLimitExceeded";
    case.set_condition(&control_plane, SECURITY_GROUP, "False", "AWSError", error);
    case.cluster.let_pass(A_WHILE);
    let report = case.has_causes(&["GuestCleanupBlocked"]);
    assert_eq!(report["causes"][0]["evidence"], error);
    case.is_left_alone(&control_plane);
}

#[test]
fn a_security_group_that_is_given_up_on_is_a_warning() {
    let case = Case::on("AWS", spec().cleanup_opt_in());
    let control_plane = case.stop_at_control_plane();
    let error = "DependencyViolation: it has a dependent object";
    case.set_condition(&control_plane, SECURITY_GROUP, "False", "AWSError", error);
    case.has_causes(&[]);
    let warning = case.warning("SecurityGroupMayLeak");
    assert_says(
        warning.text("/detail"),
        &format!("{}-default-sg", case.cluster.infra_id),
    );
}

#[test]
fn a_clean_up_that_never_begins_is_blocked_and_done_with_our_credentials() {
    let case = Case::new(spec().pools(0).guest_resources().cleanup_opt_in());
    case.stop_at_control_plane();
    case.cluster.let_pass(A_WHILE);
    let report = case.has_causes(&["GuestCleanupBlocked"]);
    assert_says(report.text("/causes/0/detail"), "cluster-version-operator");
    case.is_unstuck_by(&format!("{WITH_CREDENTIALS} --delete-guest-data"));
}

#[test]
fn a_clean_up_that_was_skipped_or_not_asked_for_is_a_warning() {
    let case = Case::new(spec().pools(0));
    let control_plane = case.stop_at_control_plane();
    assert_says(
        case.warning("GuestResourcesMayLeak").text("/detail"),
        "did not opt in",
    );

    let (cluster, kind) = (case.cluster.hosted_cluster(), "CloudResourcesDestroyed");
    let message = "Cleanup skipped: KubeAPIServerUnavailable";
    case.annotate(&cluster, CLEANUP_ANNOTATION);
    assert_eq!(case.agreed()["warnings"], json!([]));
    case.set_condition(
        &control_plane,
        kind,
        "False",
        "CloudResourcesCleanupSkipped",
        message,
    );
    assert_says(
        case.warning("GuestResourcesMayLeak").text("/detail"),
        message,
    );
}

#[test]
fn private_endpoints_that_nobody_cleans_up_block_the_control_plane() {
    let case = Case::new(
        spec()
            .pools(0)
            .private_link()
            .incident(Incident::GuestApiDead),
    );
    let control_plane = case.cluster.hosted_control_plane();
    case.delete_until(&control_plane);
    case.scene.wait_for(&control_plane, |it| {
        it.finalizers() == [ENDPOINT_CLEANUP_FINALIZER]
    });
    case.has_causes(&["PrivateLinkBlocked"]);
    case.is_unstuck_by(WITH_CREDENTIALS);
}

#[test]
fn a_private_link_service_can_outlive_its_controller() {
    let case = Case::new(spec().pools(0).private_link());
    case.scene.strip_finalizers(&case.stop_at_control_plane());
    case.await_namespace_controller();
    let link = case.cluster.private_link_object();
    case.scene
        .wait_for(&link, |it| it.finalizers() == [ENDPOINT_FINALIZER]);
    // Keeps the namespace's own report of its finalizers from changing between two readings.
    let is_current = |it: &Value| !it["status"].to_string().contains(LINK_SERVICE_FINALIZER);
    case.scene
        .wait_for(&case.cluster.namespace_object(), is_current);
    let report = case.has_causes_past_a_gap(&["PrivateLinkBlocked"]);
    assert_eq!(
        report["causes"][0]["object"]["kind"],
        "AzurePrivateLinkService"
    );
    case.is_unstuck_by(WITH_CREDENTIALS);
}

#[test]
fn an_aws_endpoint_that_will_lose_its_finalizer_is_a_warning() {
    let case = Case::on("AWS", spec());
    let finalizer = "hypershift.openshift.io/control-plane-operator-finalizer";
    let service = case.add(Kind::AWS_ENDPOINT_SERVICE, &[finalizer], json!({}));
    let status = json!({"status": {"endpointID": "vpce-1", "securityGroupID": "sg-1"}});
    case.scene.patch_status(&service, status);
    case.stop_at_control_plane();
    assert_eq!(
        case.warning("EndpointMayLeak")["resources"],
        json!(["vpce-1", "sg-1"])
    );
}

#[test]
fn an_endpoint_service_that_the_operator_cannot_delete_is_blocked() {
    for (platform, kind, finalizer, phase) in [
        (
            "AWS",
            Kind::AWS_ENDPOINT_SERVICE,
            "hypershift.openshift.io/hypershift-operator-finalizer",
            "WaitingForEndpointServiceDeletion",
        ),
        (
            "GCP",
            Kind::GCP_PRIVATE_SERVICE_CONNECT,
            "hypershift.openshift.io/gcp-private-service-connect",
            "WaitingForPrivateConnectDeletion",
        ),
    ] {
        let case = Case::on(platform, spec());
        let service = case.add(kind, &[finalizer], json!({}));
        case.delete_until(&service);
        case.await_namespace_controller();
        case.cluster.let_pass(A_WHILE);
        assert_eq!(
            case.has_causes_past_a_gap(&["PrivateLinkBlocked"])["phase"],
            phase
        );
        case.is_left_alone(&service);
    }
}

#[test]
fn a_gcp_endpoint_with_no_token_to_delete_it_is_a_warning() {
    let case = Case::on("GCP", spec().incident(Incident::GuestApiDead));
    let finalizer = "hypershift.openshift.io/gcp-psc-customer";
    case.add(Kind::GCP_PRIVATE_SERVICE_CONNECT, &[finalizer], json!({}));
    case.stop_at_control_plane();
    assert_says(
        case.warning("EndpointMayLeak").text("/detail"),
        "forwarding rule",
    );
}

#[test]
fn karpenter_blocks_the_control_plane_or_leaks() {
    let case = Case::on("AWS", spec());
    let control_plane = case.cluster.hosted_control_plane();
    case.add_finalizer(&control_plane, KARPENTER);
    case.delete_until(&control_plane);
    case.scene
        .wait_for(&control_plane, |it| it.finalizers() == [KARPENTER]);
    case.cluster.let_pass(A_WHILE);
    let report = case.has_causes(&["GuestCleanupBlocked"]);
    assert!(!codes(&report, "/warnings").contains(&"KarpenterInstancesMayLeak"));
    case.is_left_alone(&control_plane);

    // The warning is for the moment before the operator strips the finalizer.
    case.cluster.switch_off(StandIn::Operator);
    case.cluster.suffer(Incident::GuestApiDead);
    case.warning("KarpenterInstancesMayLeak");
}
