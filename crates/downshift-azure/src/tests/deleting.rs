use std::time::Duration;

use crate::{ErrorKind, Lookup};
use downshift_emulator::{ArmError, Fault, LockLevel, Record, Reply, Resource, When};
use serde_json::json;

use super::cloud::{Cloud, STILL_HOLDS};

#[tokio::test]
async fn both_kinds_of_operation_are_followed_to_their_end() {
    let cloud = Cloud::new();
    cloud.azure.configure(|settings| {
        settings.latency.vm = Duration::from_millis(1500);
        settings.latency.group = Duration::from_millis(1500);
        settings.group_retry_after = Some(1);
    });
    let vm = cloud.add(Resource::vm("g", "m"));
    for id in [vm.clone(), vm.group_id()] {
        let before = cloud.azure.journal().len();
        cloud.arm.delete(&id, None, STILL_HOLDS).await.unwrap();
        assert!(!cloud.exists(&id));
        assert!(cloud.azure.journal().len() - before <= 3);
        assert_eq!(cloud.arm.delete(&id, None, STILL_HOLDS).await, Ok(()));
    }
    let deletes = cloud.deletes();
    assert!(deletes[0].query.contains("forceDeletion=true"));
    assert!(
        deletes[2]
            .query
            .contains("forceDeletionTypes=Microsoft.Compute")
    );
}

#[tokio::test]
async fn refusals_say_what_they_mean() {
    let cloud = Cloud::new();
    let kind = async |id, etag| {
        cloud
            .arm
            .delete(id, etag, STILL_HOLDS)
            .await
            .unwrap_err()
            .kind()
    };
    let [nic, disk] = [Resource::nic, Resource::disk].map(|new| cloud.add(new("g", "x")));
    let vm = cloud.add(
        Resource::vm("g", "m")
            .uses(nic.as_str())
            .os_disk(disk.as_str()),
    );
    assert_eq!(
        [kind(&nic, None).await, kind(&disk, None).await],
        [ErrorKind::InUse; 2]
    );
    cloud
        .azure
        .add(Resource::lock(vm.as_str(), "keep", LockLevel::CanNotDelete));
    assert_eq!(kind(&vm, None).await, ErrorKind::Locked);

    let zone = cloud.add(Resource::dns_zone("dns", "z.example"));
    let record = cloud.add(Resource::record(
        zone.as_str(),
        "*.apps",
        Record::A("192.0.2.1"),
    ));
    assert_eq!(kind(&record, Some("stale")).await, ErrorKind::Changed);
    cloud
        .azure
        .inject(When::any().times(1), ArmError::HtmlNotFound);
    assert_eq!(kind(&record, None).await, ErrorKind::Other);
    let Ok(Lookup::Found(found)) = cloud.arm.get(&record).await else {
        panic!("no record")
    };
    assert_eq!(
        cloud
            .arm
            .delete_and_confirm(&record, found.etag.as_deref(), STILL_HOLDS)
            .await,
        Ok(())
    );
}

#[tokio::test]
async fn refusals_that_clear_by_themselves_are_outlasted() {
    let cloud = Cloud::new();
    let nic = cloud.add(Resource::nic("g", "n"));
    for fault in [
        ArmError::NicReservedForAnotherVm,
        ArmError::RetryableErrorDueToAnotherOperation(1),
    ] {
        cloud.azure.inject(When::delete("/n").times(1), fault);
    }
    cloud
        .azure
        .inject(When::delete("/n").nth(3), Fault::DropReply);
    cloud.arm.delete(&nic, None, STILL_HOLDS).await.unwrap();
    assert!(!cloud.exists(&nic));
}

#[tokio::test]
async fn an_operation_that_fails_or_lies_is_no_success() {
    for fault in [
        Fault::OperationFails(ArmError::ScopeLocked),
        Fault::OperationCanceled,
    ] {
        let cloud = Cloud::new();
        let vm = cloud.add(Resource::vm("g", "m"));
        cloud.azure.inject(When::delete("/m"), fault);
        assert!(cloud.arm.delete(&vm, None, STILL_HOLDS).await.is_err());
    }
    let cloud = Cloud::new();
    let vm = cloud.add(Resource::vm("g", "m"));
    cloud.azure.inject(When::delete("/m"), Fault::OperationLies);
    let error = cloud
        .arm
        .delete_and_confirm(&vm, None, STILL_HOLDS)
        .await
        .unwrap_err();
    assert_eq!(error.code(), "DeletionUnconfirmed");
}

#[tokio::test]
async fn an_unreadable_operation_is_followed_by_reading_the_resource() {
    let cloud = Cloud::new();
    cloud
        .azure
        .configure(|settings| settings.latency.vm = Duration::from_millis(3500));
    cloud.azure.inject(When::poll(), ArmError::NotFound);
    let vm = cloud.add(Resource::vm("g", "m"));
    cloud.arm.delete(&vm, None, STILL_HOLDS).await.unwrap();
    assert!(!cloud.exists(&vm));
}

#[tokio::test]
async fn a_group_that_rolls_back_is_noticed_with_or_without_its_operation() {
    let cloud = Cloud::new();
    let vnet = cloud.add(Resource::vnet("net", "pinned"));
    let subnet = cloud.add(Resource::subnet(vnet.as_str(), "default"));
    cloud.add(Resource::nic("main", "n").uses(subnet.as_str()));
    let error = cloud
        .arm
        .delete(&vnet.group_id(), None, STILL_HOLDS)
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "ResourceGroupDeletionBlocked: could not delete pinned (InUseSubnetCannotBeDeleted)"
    );
    cloud
        .azure
        .inject(When::poll(), ArmError::AuthorizationFailed);
    let error = cloud
        .arm
        .delete(&vnet.group_id(), None, STILL_HOLDS)
        .await
        .unwrap_err();
    assert_eq!(error.code(), "DeletionRolledBack");
}

#[tokio::test]
async fn two_deletions_of_one_group_both_see_it_go() {
    let cloud = Cloud::new();
    cloud
        .azure
        .configure(|settings| settings.latency.group = Duration::from_millis(800));
    let group = cloud.add(Resource::group("g"));
    let delete = async || {
        (
            cloud.arm.delete(&group, None, STILL_HOLDS).await,
            cloud.exists(&group),
        )
    };
    assert_eq!(
        tokio::join!(delete(), delete()),
        ((Ok(()), false), (Ok(()), false))
    );
}

#[tokio::test]
async fn every_ending_that_microsofts_clients_know_ends_the_polling() {
    let end_with = async |ending| {
        let cloud = Cloud::new();
        let vm = cloud.add(Resource::vm("g", "m"));
        let reply = Fault::Reply(Reply::json(200, &ending));
        let polls = cloud.azure.inject(When::poll().times(2), reply);
        let result = cloud.arm.delete(&vm, None, STILL_HOLDS).await;
        (
            result.map_err(|error| error.code().to_owned()),
            polls.hits(),
        )
    };
    let ended = tokio::join!(
        end_with(json!({"status": "Completed"})),
        end_with(json!({"status": "Cancelled", "error": {"code": "Stopped"}})),
        // The provider's own deletion took over, and the VM went.
        end_with(json!({"status": "Canceled", "error": {"code": "OperationPreempted"}})),
    );
    assert_eq!(
        ended,
        ((Ok(()), 1), (Err("Stopped".into()), 1), (Ok(()), 1))
    );
}

#[tokio::test]
async fn an_operation_is_followed_even_from_a_200() {
    let cloud = Cloud::new();
    let nic = cloud.add(Resource::nic("g", "n"));
    let (endpoint, scope) = (cloud.azure.endpoint(), cloud.azure.scope());
    let url = format!("{endpoint}{scope}/providers/Microsoft.Network/locations/l/operations/o");
    let accepted = Reply::empty(200).with_header("azure-asyncoperation", url);
    cloud
        .azure
        .inject(When::delete("/n"), Fault::Reply(accepted));
    let failed = json!({"status": "Failed", "error": {"code": "NicInUse"}});
    cloud
        .azure
        .inject(When::poll(), Fault::Reply(Reply::json(200, &failed)));
    let error = cloud.arm.delete(&nic, None, STILL_HOLDS).await.unwrap_err();
    assert_eq!(error.code(), "NicInUse");
}
