use downshift_lab::{ClusterSpec, Incident, Scene};

use crate::downshift;

#[test]
fn machines_of_a_gated_provider_are_deleted_with_our_credentials() {
    let scene = Scene::new();
    let stuck = scene.create(
        ClusterSpec::new("stuck")
            .incident(Incident::VaultDeleted)
            .deleting(),
    );
    let downshift = downshift(&scene);
    let outcome = downshift.run("unstick stuck -n {ns} --azure-creds {creds}");
    downshift
        .audit(outcome.assert_code(0), [&stuck])
        .assert_clean();
}
