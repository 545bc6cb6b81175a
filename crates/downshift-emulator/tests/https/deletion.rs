use std::time::Duration;

use downshift_emulator::{Kind, Record, Resource};

use crate::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_vm_pins_its_disk_and_nic_and_leaves_them_behind() {
    let (azure, caller) = setup().await;
    let disk = azure.add(Resource::disk("Main", "any-name"));
    let volume = azure.add(Resource::disk("Main", "pvc"));
    let nic = azure.add(Resource::nic("Main", "m-nic"));
    let vm = azure.add(
        Resource::vm("Main", "m")
            .os_disk(&disk)
            .uses(&volume)
            .uses(&nic),
    );
    let body = caller.get(&vm.to_uppercase()).await.value();
    let storage = &body["properties"]["storageProfile"];
    assert_id(&storage["osDisk"]["managedDisk"]["id"], &disk);
    assert_id(&storage["dataDisks"][0]["managedDisk"]["id"], &volume);
    assert_id(&caller.get(&disk).await.value()["managedBy"], &vm);
    assert_id(
        &caller.get(&nic).await.value()["properties"]["virtualMachine"]["id"],
        &vm,
    );
    assert_error(caller.delete(&disk).await, 409, "OperationNotAllowed");
    assert_error(caller.delete(&nic).await, 400, "NicInUse");
    assert_error(
        caller.delete_if(&vm, "\"0\"").await,
        412,
        "PreconditionFailed",
    );

    let accepted = caller.delete_if(&vm, body["etag"].as_str().unwrap()).await;
    assert_eq!(
        caller
            .follow(&accepted, "azure-asyncoperation")
            .await
            .value()["status"],
        "Succeeded"
    );
    assert_eq!(caller.follow(&accepted, "location").await.body, "");
    assert_error(caller.get(&vm).await, 404, "ResourceNotFound");
    assert_eq!(caller.delete(&vm).await.status, 204);
    assert_eq!(
        caller.get(&disk).await.value()["properties"]["diskState"],
        "Unattached"
    );
    assert_eq!(caller.delete(&disk).await.status, 202);
    assert_error(caller.get(&disk).await, 404, "NotFound");
    assert!(azure.exists(&nic) && azure.exists(&volume));
}

#[tokio::test]
async fn a_running_deletion_shows_as_deleting() {
    let (azure, caller) = setup().await;
    azure.configure(|settings| (settings.latency.network, settings.latency.group) = (HOUR, HOUR));
    let (nic, group) = (azure.add(Resource::nic("g", "n")), azure.group_id("g"));
    let accepted = caller.delete(&nic).await;
    assert_eq!(accepted.header("retry-after"), None);
    assert_eq!(
        caller
            .follow(&accepted, "azure-asyncoperation")
            .await
            .value()["status"],
        "InProgress"
    );
    assert_eq!(caller.follow(&accepted, "location").await.status, 202);

    let accepted = caller.delete(&group).await;
    assert_eq!(
        (
            accepted.header("azure-asyncoperation"),
            accepted.header("retry-after")
        ),
        (None, Some("15"))
    );
    assert_eq!(caller.follow(&accepted, "location").await.status, 202);
    assert_eq!(
        caller.get(&group).await.value()["properties"]["provisioningState"],
        "Deleting"
    );
    assert_error(caller.delete(&nic).await, 409, "ResourceGroupBeingDeleted");
}

#[tokio::test]
async fn a_deletion_ends_unpolled_and_spares_a_namesake() {
    let (azure, caller) = setup().await;
    let latency = Duration::from_millis(500);
    azure.configure(|settings| settings.latency.vm = latency);
    let [gone, reborn] = ["gone", "reborn"].map(|name| azure.add(Resource::vm("g", name)));
    caller.delete(&gone).await;
    caller.delete(&reborn).await;
    azure.add(Resource::vm("g", "reborn"));
    tokio::time::sleep(latency * 2).await;
    assert!(azure.exists(&reborn));
    let removal = &azure.removals()[0];
    assert_eq!(
        (&removal.id, removal.principal.as_deref()),
        (&gone, Some("owner"))
    );
    assert!(removal.time <= azure.journal()[0].time + latency);
}

#[tokio::test]
async fn a_group_that_is_pinned_from_outside_rolls_back_partly_emptied() {
    let (azure, caller) = setup().await;
    let nsg = azure.add(Resource::nsg("nsg", "n"));
    let vnet = azure.add(Resource::vnet("vnet", "v"));
    let subnet = azure.add(Resource::subnet(&vnet, "default").uses(&nsg));
    let loose = azure.add(Resource::storage_account("vnet", "loose"));
    let nic = azure.add(Resource::nic("main", "n").uses(&subnet));
    let disk = azure.add(Resource::disk("main", "d"));
    azure.add(Resource::vm("main", "m").os_disk(&disk).uses(&nic));
    let delete = async |group| {
        caller
            .follow(&caller.delete(&azure.group_id(group)).await, "location")
            .await
    };

    let blocked = delete("vnet").await;
    assert_id(&blocked.value()["error"]["details"][0]["target"], &vnet);
    assert_error(blocked, 409, "ResourceGroupDeletionBlocked");
    assert!(!azure.exists(&loose) && !azure.find(&azure.group_id("vnet")).unwrap().deleting);
    assert_error(delete("nsg").await, 409, "ResourceGroupDeletionBlocked");
    for group in ["main", "vnet", "nsg"] {
        assert_eq!(delete(group).await.status, 200);
    }
    assert!(
        azure
            .snapshot()
            .iter()
            .all(|left| left.kind == Kind::RoleAssignment)
    );
    let removal = azure
        .removals()
        .into_iter()
        .find(|removal| removal.id == disk)
        .unwrap();
    assert_eq!(
        (removal.requested, removal.principal),
        (azure.group_id("main"), Some("owner".into()))
    );
    assert_error(
        caller.delete(&azure.group_id("main")).await,
        404,
        "ResourceGroupNotFound",
    );
}

#[tokio::test]
async fn private_link_objects_go_in_order() {
    let (azure, caller) = setup().await;
    let service = azure.add(Resource::private_link_service("management", "pls"));
    let endpoints =
        ["a", "b"].map(|name| azure.add(Resource::private_endpoint("g", name).uses(&service)));
    assert_eq!(caller.delete(&service).await.status, 400);
    caller.delete(&endpoints[0]).await;
    let connections = caller
        .pages(&format!("{service}/privateEndpointConnections"))
        .await
        .concat();
    assert_eq!(connections.len(), 1);
    caller.delete(connections[0]["id"].as_str().unwrap()).await;
    assert_eq!(caller.delete(&service).await.status, 202);

    let zone = azure.add(Resource::private_dns_zone("g", "demo.example"));
    let link = azure.add(Resource::vnet_link(&zone, "link"));
    let record = azure.add(Resource::record(&zone, "api", Record::A("10.0.0.4")));
    assert_error(caller.delete(&zone).await, 409, "CannotDeleteResource");
    assert_eq!(
        caller.names(&format!("{zone}/virtualNetworkLinks")).await,
        ["link"]
    );
    let accepted = caller.delete(&link).await;
    assert_eq!(
        caller
            .follow(&accepted, "azure-asyncoperation")
            .await
            .value()["status"],
        "Succeeded"
    );
    caller.delete(&zone).await;
    assert_error(caller.get(&record).await, 404, "ParentResourceNotFound");
}

#[tokio::test]
async fn a_record_is_deleted_only_under_its_current_etag() {
    let (azure, caller) = setup().await;
    let zone = azure.add(Resource::dns_zone("dns", "ci.example"));
    let record = azure.add(Resource::record(
        &zone,
        "*.apps.demo",
        Record::A("10.0.0.4"),
    ));
    let etag = async || {
        caller.get(&record).await.value()["etag"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let stale = etag().await;
    azure.rewrite(&record, |same| same);
    assert_eq!(
        caller.delete_if(&record, &stale).await.value()["code"],
        "PreconditionFailed"
    );
    assert_eq!(
        caller
            .delete_if(&record.replace('*', "%2A"), &etag().await)
            .await
            .status,
        200
    );
    assert_eq!(caller.delete_if(&record, &stale).await.status, 204);
    assert_eq!(azure.journal().pop().unwrap().if_match, Some(stale));
    assert_eq!(caller.delete(&format!("{zone}/SOA/@")).await.status, 400);
}

#[tokio::test]
async fn an_unmodelled_type_needs_a_version_from_its_provider() {
    let (azure, caller) = setup().await;
    let widget = azure.add(Resource::generic("g", "Example.Parts/widgets", "w"));
    assert_error(
        caller.delete(&widget).await,
        400,
        "NoRegisteredProviderFound",
    );
    let provider = caller
        .get(&format!("{}/providers/example.parts", azure.scope()))
        .await
        .value();
    let version = provider["resourceTypes"][0]["apiVersions"][1]
        .as_str()
        .unwrap();
    caller
        .delete(&format!(
            "{}{widget}?api-version={version}",
            azure.endpoint()
        ))
        .await;
    assert!(!azure.exists(&widget));
}
