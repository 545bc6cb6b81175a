use downshift_lab::names::*;
use downshift_lab::{ClusterSpec, Incident, Object, Purpose, Release, Scene};

use crate::ELEVEN_MINUTES;

const CLEANUP: &str = "CloudResourcesDestroyed";

#[test]
fn what_an_unfinished_guest_cleanup_says_depends_on_the_release() {
    let scene = Scene::new();
    let guest = |name| {
        let spec = ClusterSpec::new(name).machines(0).guest_resources();
        // The finalizer keeps the HostedCluster, and its last word, there to be read.
        spec.cleanup_opt_in().incident(Incident::ForeignFinalizer)
    };
    let hangs = |name| guest(name).incident(Incident::GuestCleanupHangs);
    let cases = [
        (
            hangs("old").release(Release::V4_14),
            "RemainingCloudResources",
            true,
        ),
        (
            hangs("new").release(Release::Main),
            "CloudResourcesDeletionTimedOut",
            true,
        ),
        (
            guest("retained").retained_volume(),
            "RemainingCloudResources",
            false,
        ),
        (
            guest("dead").incident(Incident::VaultDeleted),
            "StatusUnknown",
            true,
        ),
    ];
    let specs = (cases.iter()).map(|(spec, ..)| spec.clone().deleting_for(ELEVEN_MINUTES));
    for (cluster, (_, reason, leaks)) in scene.create_all(specs).iter().zip(cases) {
        let last = scene.wait_for(&cluster.hosted_cluster(), |it| {
            it.finalizers() == [FOREIGN_FINALIZER]
        });
        assert_eq!(
            last.condition(CLEANUP)["reason"],
            reason,
            "{}",
            cluster.name
        );
        let left = cluster.surviving(|purpose| *purpose == Purpose::Guest);
        assert_eq!(!left.is_empty(), leaks, "{}", cluster.name);
    }
}

#[test]
fn an_old_operator_guards_no_deployment_and_keeps_no_namespace() {
    let scene = Scene::new();
    let spec = ClusterSpec::new("old").operator(Release::V4_14);
    let cluster = scene.create(spec.annotation(KEEP_NAMESPACE_ANNOTATION, "true"));
    let provider = scene.get(&cluster.deployment(PROVIDER));
    assert!(provider.is_some_and(|it| it.finalizers().is_empty()));
    cluster.delete();
    scene.wait_until_absent(&cluster.namespace_object());
}
