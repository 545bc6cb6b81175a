//! The controller, on AWS and GCP.

use downshift_lab::AwsPurpose::{Guest, Iam, Network, Zone};
use downshift_lab::{AssetKind, Estate, Incident, Object, Platform, Scene};

use crate::aws::{assert_untouched, creds, left, management};
use crate::aws_teardown::purposes;
use crate::controller_harness::{DELETING, Replica, audit, member, record, shown};
use crate::support::leaked;

#[test]
fn the_controller_settles_what_the_operator_orphans() {
    let scene = Scene::new();
    let spec = |name| {
        member(&scene, name)
            .on(Platform::Aws)
            .karpenter()
            .private_link()
    };
    // Kept by a third party until the controller has had its look, however fast the operator is.
    let dead = scene.create(
        spec("dead")
            .incident(Incident::GuestApiDead)
            .incident(Incident::ForeignFinalizer),
    );
    let neighbour = scene.create(spec("neighbour"));
    let flags = format!("{} {}", creds(&scene), management(&scene));
    let replica = Replica::start(&scene, &scene.kubeconfig(), &flags);
    replica.wait_until_ready();

    dead.delete();
    downshift_lab::wait_until("its orphans to go", || {
        record(&scene, &dead).is_some() && left(&dead) == [AssetKind::InfrastructureGroup]
    });
    scene.wait_for(&dead.hosted_cluster(), |it| it.finalizers().len() == 1);
    scene.strip_finalizers(&dead.hosted_cluster());
    scene.wait_until_absent(&dead.hosted_cluster());
    downshift_lab::wait_until("its leaks to be settled", || leaked(&scene).is_empty());

    let metrics = replica.get("/metrics");
    assert!(metrics.contains("TerminateInstances"), "{metrics}");
    replica.stop();
    assert_untouched(&neighbour);
    audit(&scene, &[&dead], &[&neighbour]);
}

#[test]
fn the_controller_deletes_what_a_dead_guest_made_and_leaves_the_network() {
    let scene = Scene::new();
    let spec = member(&scene, "guest").estate(Estate::Ci).machines(1);
    let spec = spec.without_guest_data().incident(Incident::GuestApiDead);
    let dead = scene.create(spec.cleanup_opt_in().incident(Incident::ForeignFinalizer));
    assert!(purposes(&dead).contains(&Guest));
    let replica = Replica::start(&scene, &scene.kubeconfig(), &creds(&scene));
    replica.wait_until_ready();

    dead.delete();
    downshift_lab::wait_until("its deletion to be recorded", || {
        record(&scene, &dead).is_some()
    });
    scene.wait_for(&dead.hosted_cluster(), |it| it.finalizers().len() == 1);
    scene.strip_finalizers(&dead.hosted_cluster());
    downshift_lab::wait_until("its balancers, records and bucket to go", || {
        purposes(&dead) == [Network, Zone, Iam].into()
    });
    replica.stop();
    audit(&scene, &[&dead], &[]);
}

#[test]
fn the_condition_shows_the_waits_for_endpoint_services_and_private_connect() {
    let scene = Scene::new();
    let _replica = Replica::start(&scene, &scene.kubeconfig(), "");
    for (platform, reason, what) in [
        (
            Platform::Aws,
            "WaitingForEndpointServiceDeletion",
            "AWS endpoint services",
        ),
        (
            Platform::Gcp,
            "WaitingForPrivateConnectDeletion",
            "GCP Private Service Connect resources",
        ),
    ] {
        let spec = member(&scene, &platform.name().to_lowercase())
            .on(platform)
            .private_link();
        let cluster = scene.create(spec.incident(Incident::OperatorDenied).deleting());
        let namespace = &cluster.control_plane_namespace;
        assert_eq!(
            shown(&scene, &cluster, DELETING, reason)["message"],
            format!("Waiting for {what} in {namespace} to be deleted")
        );
    }
}
