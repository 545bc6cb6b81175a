use downshift_lab::names::*;
use downshift_lab::{ClusterSpec, Kind, Object, Scene};

use crate::of_a_machine;

#[test]
fn a_control_plane_of_production_shape_has_78_ready_pods_and_goes_by_itself() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("large").production());
    cluster.settle();

    let whole = cluster.snapshot();
    let pods = Vec::from_iter(whole.all_of(Kind::POD));
    assert_eq!(pods.len(), 78);
    assert!(
        pods.iter()
            .all(|it| it.condition("Ready")["status"] == "True")
    );
    let is_guest_api = |pod: &&&serde_json::Value| pod.label(COMPONENT_LABEL) == Some(GUEST_API);
    let guest_api = Vec::from_iter(pods.iter().filter(is_guest_api));
    assert_eq!(guest_api.len(), 3);
    assert_eq!(guest_api[0].items("/spec/volumes").len(), 32);
    assert!(guest_api[0]["spec"].to_string().len() > 16_000);
    let hosted_cluster = whole.all_of(Kind::HOSTED_CLUSTER).next().unwrap();
    assert_eq!(hosted_cluster.items("/status/conditions").len(), 26);

    let thin = whole.thinned();
    let kept = Vec::from_iter(thin.all_of(Kind::DEPLOYMENT).map(Object::name));
    assert_eq!(
        kept,
        [PROVIDER, CLUSTER_API, CONTROL_PLANE_OPERATOR, GUEST_API]
    );
    assert_eq!(thin.all_of(Kind::POD).count(), 6);

    cluster.delete();
    cluster.wait_until_gone();
    assert!(cluster.surviving(of_a_machine).is_empty());
    scene.audit([&cluster]).assert_clean();
}
