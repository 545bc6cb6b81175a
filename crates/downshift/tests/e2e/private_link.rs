//! A private link's parts must be looked for where the real controllers put them.

use downshift_lab::{ClusterSpec, Incident, Purpose, Scene};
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
