//! A private link's parts must be looked for where the real controllers put them.

use downshift_lab::{ClusterSpec, Incident, Purpose, Scene, StandIn};
use serde_json::json;

use crate::downshift;
use crate::support::*;

#[test]
fn a_service_with_no_id_and_a_zone_of_another_domain_are_found() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("shop").machines(1).private_link());
    // The operator makes the service beside the load balancer, and only then writes its id.
    let service = cluster.link_service_id();
    let (group, _) = service.split_once("/providers/").unwrap();
    let balancer = format!("{group}/providers/Microsoft.Network/loadBalancers/internal");
    let status = json!({"privateLinkServiceID": null, "internalLoadBalancerID": balancer});
    scene.patch_status(&cluster.private_link_object(), json!({ "status": status }));
    cluster.suffer(Incident::VaultDeleted);
    cluster.delete();

    let outcome = downshift(&scene).run(UNSTICK_ALL);
    let is_part = |it: &Purpose| matches!(it, Purpose::PrivateEndpoint | Purpose::LinkService);
    assert_eq!(cluster.surviving(is_part), [""; 0], "{outcome}");
    assert_cleared(&scene, &outcome, [&cluster]);
}

#[test]
fn a_destroy_asks_for_the_infra_id_if_a_private_link_is_all_that_shows_the_platform() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("linked").pools(0).private_link());
    StandIn::ALL
        .into_iter()
        .for_each(|it| cluster.switch_off(it));
    let link = json!({"metadata": {"ownerReferences": null}});
    scene.patch(&cluster.private_link_object(), link);
    for object in [
        cluster.hosted_cluster(),
        cluster.hosted_control_plane(),
        cluster.azure_cluster(),
    ] {
        scene.strip_finalizers(&object);
        scene.delete(&object);
        scene.wait_until_absent(&object);
    }
    let run =
        |flags: &str| downshift(&scene).run(&format!("{} --dry-run {flags}", destroy("linked")));
    let flag = format!("--infra-id {}", cluster.infra_id);
    assert_refused(&run(""), &["does not say where it ran", &flag]);
    let plan = run(&flag);
    let group = format!("linked-{}", cluster.infra_id);
    assert!(plan.assert_code(0).stdout.contains(&group), "{plan}");
}
