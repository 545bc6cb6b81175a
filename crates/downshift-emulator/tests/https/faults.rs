use std::time::Duration;

use downshift_emulator::{AnsweredBy, ArmError, Fault, Quota, Record, Resource, When};

use crate::*;

#[tokio::test]
async fn a_rule_applies_to_the_chosen_matches_only() {
    let (azure, caller) = setup().await;
    let vm = azure.add(Resource::vm("g", "m"));
    let second = azure.inject(
        When::get("/VIRTUALMACHINES/").nth(2),
        ArmError::HtmlNotFound,
    );
    let mut statuses = Vec::new();
    for _ in 0..3 {
        statuses.push(caller.get(&vm).await.status);
    }
    assert_eq!((statuses, second.hits()), (vec![200, 404, 200], 1));
    assert_eq!(azure.journal()[1].answered_by, AnsweredBy::Fault);

    let provider = azure.owner("provider");
    let denial = azure.inject(When::any().by(&provider), ArmError::AuthorizationFailed);
    assert_eq!(caller.get(&vm).await.status, 200);
    assert_eq!(
        azure.client(&provider).delete(&vm).await.unwrap_err().code,
        "AuthorizationFailed"
    );
    denial.lift();
    azure.client(&provider).delete(&vm).await.unwrap();
    assert_eq!(azure.removals()[0].principal.as_deref(), Some("provider"));
}

#[tokio::test]
async fn a_failed_request_may_or_may_not_have_taken_effect() {
    let (azure, caller) = setup().await;
    for (fault, status, survives) in [
        (Fault::Error(ArmError::Transient(503)), Some(503), true),
        (
            Fault::ErrorAfterEffect(ArmError::Transient(504)),
            Some(504),
            false,
        ),
        (Fault::DropRequest, None, true),
        (Fault::DropReply, None, false),
        (Fault::OperationLies, Some(202), true),
    ] {
        let vm = azure.add(Resource::vm("g", "m"));
        azure.inject(When::delete(&vm).times(1), fault.clone());
        let response = caller.request(Method::DELETE, &vm).send().await.ok();
        let seen = response.map(|response| response.status().as_u16());
        assert_eq!((seen, azure.exists(&vm)), (status, survives), "{fault:?}");
    }
    azure.inject(When::any(), Fault::Hang);
    let request = caller
        .request(Method::GET, &azure.scope())
        .timeout(Duration::from_millis(200));
    assert!(request.send().await.unwrap_err().is_timeout());
}

#[tokio::test]
async fn operations_can_fail_or_point_elsewhere() {
    let (azure, caller) = setup().await;
    let nic = azure.add(Resource::nic("g", "n"));
    azure.inject(
        When::delete(&nic).times(1),
        Fault::OperationFails(ArmError::NicInUse),
    );
    let accepted = caller.delete(&nic).await;
    azure.inject(When::poll().times(1), ArmError::Transient(500));
    assert_eq!(
        caller
            .follow(&accepted, "azure-asyncoperation")
            .await
            .status,
        500
    );
    let status = caller.follow(&accepted, "azure-asyncoperation").await;
    assert_eq!(status.value()["status"], "Failed");
    assert_error(status, 200, "NicInUse");
    assert_error(caller.follow(&accepted, "location").await, 400, "NicInUse");

    azure.inject(
        When::any(),
        Fault::ForeignLinks("https://elsewhere.invalid".into()),
    );
    assert!(
        caller
            .delete(&nic)
            .await
            .header("location")
            .unwrap()
            .starts_with("https://elsewhere.invalid/subscriptions/")
    );
}

#[tokio::test]
async fn hooks_change_the_world_around_a_request() {
    let (azure, caller) = setup().await;
    let group = azure.group_id("g");
    let (world, id) = (azure.clone(), group.clone());
    azure.after(When::get(&group), move || assert!(world.remove(&id)));
    let world = azure.clone();
    azure.before(When::get(&group), move || {
        drop(world.add(Resource::group("g")))
    });
    assert_eq!(caller.get(&group).await.status, 200);
    assert!(!azure.exists(&group));
}

#[tokio::test]
async fn each_limiter_refuses_in_its_own_words() {
    let (azure, caller) = setup().await;
    let vm = azure.add(Resource::vm("g", "m"));
    let zone = azure.add(Resource::dns_zone("g", "ci.example"));
    let record = azure.add(Resource::record(&zone, "api", Record::Cname("x.example")));
    let hour = Duration::from_secs(3600);
    azure.configure(|settings| {
        let quotas = settings.quotas.as_mut().unwrap();
        quotas.vm_gets = Quota::Bucket {
            size: 1,
            refill: 1,
            per: hour,
        };
        quotas.arm_reads = Quota::Bucket {
            size: 2,
            refill: 1,
            per: hour,
        };
        quotas.dns_deletes = Quota::Window {
            limit: 1,
            per: hour,
        };
    });
    assert_eq!(
        caller
            .get(&vm)
            .await
            .header("x-ms-ratelimit-remaining-subscription-reads"),
        Some("1")
    );
    let compute = caller.get(&vm).await;
    assert_eq!(compute.value()["details"][0]["code"], "TooManyRequests");
    assert!(
        compute
            .header("retry-after")
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 3000
    );
    assert_error(compute, 429, "OperationNotAllowed");
    assert_eq!(caller.get(&zone).await.status, 200);
    assert_error(
        caller.get(&zone).await,
        429,
        "SubscriptionRequestsThrottled",
    );
    assert!(azure.client(&azure.owner("other")).get(&zone).await.is_ok());

    assert_eq!(caller.delete(&record).await.status, 200);
    assert_error(
        caller.delete(&record).await,
        429,
        "ResourceRequestsThrottled",
    );
    assert_eq!(
        azure.journal().pop().unwrap().answered_by,
        AnsweredBy::Quota
    );
    azure.configure(|settings| settings.quotas = None);
    assert_eq!(caller.delete(&record).await.status, 204);
}
