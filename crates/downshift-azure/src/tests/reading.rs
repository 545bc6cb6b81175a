use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;
use std::time::Duration;

use crate::{ErrorKind, Lookup};
use downshift_emulator::{
    AnsweredBy, ArmError, Fault, LockLevel, Record, Reply, Resource, Role, When,
};
use futures::future::join_all;
use serde_json::json;

use super::cloud::{Cloud, STILL_HOLDS};

#[tokio::test]
async fn a_resource_is_found_missing_or_gone_with_its_group() {
    let cloud = Cloud::new();
    let disk = cloud.add(Resource::disk("Grüppe (1)", "d").tag("Name", "x"));
    let vm = cloud.add(Resource::vm("Grüppe (1)", "m").os_disk(disk.as_str()));
    let Ok(Lookup::Found(found)) = cloud.arm.get(&disk).await else {
        panic!("no disk")
    };
    assert_eq!(
        (found.tag("NAME"), found.provisioning_state()),
        (Some("x"), Some("Succeeded"))
    );
    assert_eq!(found.managed_by.unwrap().parse(), Ok(vm.clone()));
    assert!(found.created.is_some());

    cloud.azure.remove(vm.as_str());
    assert_eq!(cloud.arm.get(&vm).await, Ok(Lookup::NotFound));
    cloud.azure.remove(vm.group_id().as_str());
    assert_eq!(cloud.arm.get(&disk).await, Ok(Lookup::GroupNotFound));
    assert_eq!(cloud.arm.list_resources(&vm.group_id()).await, Ok(None));
    let calls: Vec<_> = cloud
        .arm
        .calls()
        .iter()
        .map(|c| (c.method, c.outcome, c.count))
        .collect();
    assert_eq!(calls, [("GET", "not_found", 3), ("GET", "ok", 1)]);
}

#[tokio::test]
async fn nothing_else_passes_for_absence() {
    let cloud = Cloud::new();
    let vm = cloud.add(Resource::vm("g", "m"));
    let other = json!({"id": cloud.id(Resource::vm("g", "other"))});
    let faults: [Fault; 8] = [
        ArmError::HtmlNotFound.into(),
        ArmError::EmptyNotFound.into(),
        ArmError::UnknownNotFound.into(),
        ArmError::SubscriptionNotFound.into(),
        ArmError::AuthorizationFailed.into(),
        Fault::Reply(Reply::text(200, "text/html", "<html>Sign in</html>")),
        Fault::Reply(Reply::json(200, &other)),
        Fault::Reply(Reply::text(200, "application/json", " ".repeat(17 << 20))),
    ];
    for fault in faults {
        let fault = cloud.azure.inject(When::any(), fault);
        assert!(cloud.arm.get(&vm).await.is_err());
        assert!(cloud.arm.list_resources(&vm.group_id()).await.is_err());
        fault.lift();
    }
    cloud.azure.inject(When::any(), ArmError::ResourceNotFound);
    assert!(cloud.arm.get(&vm.group_id()).await.is_err());
    assert!(cloud.arm.list_resources(&vm.group_id()).await.is_err());
}

#[tokio::test]
async fn an_unknown_types_version_is_looked_up_once() {
    let cloud = Cloud::new();
    let vaults =
        ["a", "b"].map(|name| cloud.add(Resource::generic("g", "Microsoft.KeyVault/vaults", name)));
    cloud.azure.inject(
        When::list("/Microsoft.KeyVault").times(1),
        ArmError::ResourceNotFound,
    );
    assert!(
        cloud
            .arm
            .delete(&vaults[0], None, STILL_HOLDS)
            .await
            .is_err()
    );
    for vault in &vaults {
        cloud
            .arm
            .delete_and_confirm(vault, None, STILL_HOLDS)
            .await
            .unwrap();
    }
    let lookups = cloud
        .azure
        .journal()
        .into_iter()
        .filter(|entry| entry.path.ends_with("keyvault"));
    assert_eq!(lookups.count(), 2);
    assert_eq!(cloud.deletes()[0].query, "api-version=2023-07-01");
}

#[tokio::test]
async fn lists_are_whole_or_nothing() {
    let cloud = Cloud::new();
    cloud.azure.configure(|settings| settings.page_size = 2);
    (0..5).for_each(|n| drop(cloud.add(Resource::group(&format!("g{n}")))));
    let groups = || cloud.arm.list_groups(cloud.azure.id());
    let second_page = || When::list("/resourcegroups").page(2).times(1);

    cloud.azure.inject(second_page(), Fault::EmptyPage);
    assert_eq!(
        groups()
            .await
            .unwrap()
            .iter()
            .filter_map(|group| group.created)
            .count(),
        5
    );
    let odd_entry = Reply::json(200, &json!({"value": [{"id": "nonsense"}]}));
    let no_value = Reply::json(200, &json!({}));
    for fault in [
        ArmError::ResourceGroupNotFound.into(),
        Fault::Reply(odd_entry),
        Fault::Reply(no_value),
    ] {
        cloud.azure.inject(second_page(), fault);
        assert!(groups().await.is_err());
    }
    let link = format!(
        "{}{}/resourcegroups",
        cloud.azure.endpoint(),
        cloud.azure.scope()
    );
    let circle = Reply::json(200, &json!({"value": [], "nextLink": link}));
    let fault = cloud.azure.inject(When::any(), Fault::Reply(circle));
    assert!(
        groups()
            .await
            .unwrap_err()
            .to_string()
            .contains("never end")
    );
    assert_eq!(fault.hits(), 2);
}

#[tokio::test]
async fn children_locks_roles_and_records_are_listed() {
    let cloud = Cloud::new();
    let private = cloud.add(Resource::private_dns_zone("g", "p.example"));
    let link = cloud.add(Resource::vnet_link(private.as_str(), "l"));
    let links = || cloud.arm.list_children(&private, "virtualNetworkLinks");
    assert_eq!(links().await.unwrap().unwrap()[0].id, link);
    cloud.azure.remove(private.as_str());
    assert_eq!(links().await, Ok(None));

    let group = private.group_id();
    cloud
        .azure
        .add(Resource::lock(group.as_str(), "keep", LockLevel::ReadOnly));
    assert_eq!(
        cloud.arm.list_locks(&group).await.unwrap().unwrap()[0].name,
        "keep"
    );

    let own = cloud
        .azure
        .grant(&cloud.caller, Role::Reader, group.as_str());
    let roles = cloud
        .arm
        .list_role_assignments(&group)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        Vec::from_iter(roles.into_iter().map(|role| role.id)),
        [own.parse().unwrap()]
    );

    let zone = cloud.add(Resource::dns_zone("g", "z.example"));
    cloud.add(Resource::record(zone.as_str(), "t", Record::Txt("hello")));
    let records = cloud.arm.list_record_sets(&zone).await.unwrap().unwrap();
    let txt = records
        .iter()
        .find(|record| record.record_type == "TXT")
        .unwrap();
    assert_eq!(
        (records.len(), txt.text.concat(), txt.etag.is_some()),
        (3, "hello".into(), true)
    );
}

#[tokio::test]
async fn no_link_leads_to_another_origin() {
    let cloud = Cloud::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let elsewhere = format!("https://{}", listener.local_addr().unwrap());
    cloud.azure.configure(|settings| settings.page_size = 1);
    let [vm, other] = ["a", "b"].map(|group| cloud.add(Resource::vm(group, "m")));

    cloud
        .azure
        .inject(When::any(), Fault::ForeignLinks(elsewhere.clone()));
    assert_eq!(
        cloud
            .arm
            .list_groups(cloud.azure.id())
            .await
            .unwrap_err()
            .code(),
        "ForeignLink"
    );
    assert_eq!(cloud.arm.delete(&vm, None, STILL_HOLDS).await, Ok(()));
    let mut redirect = Reply::empty(307);
    redirect.headers.push(("location".into(), elsewhere));
    cloud.azure.inject(When::any(), Fault::Reply(redirect));
    assert!(cloud.arm.get(&other).await.is_err());
    assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
}

#[tokio::test]
async fn transient_failures_are_retried_after_the_time_given() {
    let cloud = Cloud::new();
    let vm = cloud.add(Resource::vm("g", "m"));
    for fault in [
        ArmError::ComputeThrottled(1).into(),
        ArmError::Transient(503).into(),
        Fault::DropRequest,
    ] {
        cloud.azure.inject(When::any().times(1), fault);
    }
    assert!(matches!(cloud.arm.get(&vm).await, Ok(Lookup::Found(_))));
    let journal = cloud.azure.journal();
    assert_eq!(journal.len(), 4);
    assert!(journal[1].time >= journal[0].time + Duration::from_secs(1));
}

#[tokio::test]
async fn a_long_retry_after_fails_at_once_and_silences_only_its_quota() {
    let cloud = Cloud::new();
    let [vm, disk, nic] =
        [Resource::vm, Resource::disk, Resource::nic].map(|new| cloud.add(new("g", "m")));
    let other_vm = cloud.add(Resource::vm("g", "other"));
    let kind = async |id| cloud.arm.get(id).await.err().map(|error| error.kind());
    cloud
        .azure
        .inject(When::any().times(1), ArmError::ComputeThrottled(1200));
    assert_eq!(
        [kind(&vm).await, kind(&other_vm).await],
        [Some(ErrorKind::Throttled); 2]
    );
    assert_eq!([kind(&disk).await, kind(&nic).await], [None; 2]);
    assert_eq!(cloud.azure.journal().len(), 3);

    cloud.azure.inject(
        When::any().times(1),
        ArmError::SubscriptionRequestsThrottled(307),
    );
    assert_eq!(
        [kind(&nic).await, kind(&nic.group_id()).await],
        [Some(ErrorKind::Throttled); 2]
    );
    assert_eq!(cloud.azure.journal().len(), 4);
}

#[tokio::test]
async fn a_crowd_stays_within_the_quota_even_if_some_give_up() {
    let cloud = Cloud::new();
    let group = cloud.add(Resource::group("g"));
    let read = |_| {
        let (arm, group) = (cloud.arm.clone(), group.clone());
        tokio::spawn(async move { arm.get(&group).await })
    };
    let mut readers: Vec<_> = (0..400).map(read).collect();
    readers.remove(0).await.unwrap().unwrap();
    readers.drain(250..330).for_each(|reader| reader.abort());
    assert!(
        join_all(readers)
            .await
            .into_iter()
            .all(|read| read.unwrap().is_ok())
    );
    assert!(
        cloud
            .azure
            .journal()
            .iter()
            .all(|entry| entry.answered_by == AnsweredBy::Service)
    );
}
