use downshift_core::azure::AzureSite;
use downshift_core::model::ClusterName;
use serde_json::json;

use super::*;

#[test]
fn a_volume_on_a_vm_that_the_list_lacks_is_possibly_the_clusters() {
    let group = ArmId::group("s", "customer").unwrap();
    let cluster = Identity {
        infra_id: "demo-x7".to_owned(),
        location: AzureSite::in_group(group.clone()).into(),
        ..Identity::named(ClusterName::new("clusters", "demo"))
    };
    let vm = group.resource(types::VM, "vm").unwrap();
    let volume = json!({
        "id": group.resource(types::DISK, "pvc-0").unwrap().as_str(),
        "managedBy": vm.as_str(),
        "tags": {"k8s-azure-created-by": "kubernetes-azure-dd"},
    });
    let listed = [volume, json!({"id": vm.as_str()})];
    let listed: [ArmResource; 2] = listed.map(|it| serde_json::from_value(it).unwrap());
    let owner = Owner::new(&cluster, []);
    assert!(guest_ties(&owner, &listed).is_empty());
    assert!(guest_ties(&owner, &listed[..1]) == [(&listed[0].id, Tie::Possible)]);
}
