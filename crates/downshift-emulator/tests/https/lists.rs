use std::collections::HashSet;

use downshift_emulator::{Fault, Record, Resource, When};

use crate::*;

#[tokio::test]
async fn groups_give_their_age_only_when_asked_and_known() {
    let (azure, caller) = setup().await;
    let created: jiff::Timestamp = "2026-01-02T03:04:05Z".parse().unwrap();
    azure.add(Resource::group("a").created(created).tag("team", "ci"));
    azure.add(Resource::group("b").created(None));
    let path = format!("{}/resourcegroups", azure.scope());
    assert!(caller.pages(&path).await[0][0].get("createdTime").is_none());
    let groups = caller
        .pages(&format!("{path}?$expand=createdTime"))
        .await
        .concat();
    assert_eq!(
        groups[0]["createdTime"],
        "2026-01-02T03:04:05.0000000+00:00"
    );
    assert_eq!(groups[0]["type"], "Microsoft.Resources/resourceGroups");
    assert!(groups[1].get("createdTime").is_none() && groups[1].get("tags").is_none());
}

#[tokio::test]
async fn a_group_lists_its_top_level_resources_in_varying_case() {
    let (azure, caller) = setup().await;
    let vnet = azure.add(Resource::vnet("Main", "v").tag("k", "v"));
    azure.add(Resource::subnet(&vnet, "default"));
    azure.add(Resource::vm("Main", "m"));
    azure.add(Resource::vm("Main2", "other"));
    let group = azure.group_id("main");
    assert_eq!(
        caller.names(&format!("{group}/resources")).await,
        ["m", "v"]
    );
    assert_eq!(
        caller
            .names(&format!("{group}/resources?$filter=tagName eq 'k'"))
            .await,
        ["v"]
    );
    let vms = "providers/Microsoft.Compute/virtualMachines";
    assert_eq!(caller.names(&format!("{group}/{vms}")).await, ["m"]);
    assert_eq!(
        caller.names(&format!("{}/{vms}", azure.scope())).await,
        ["m", "other"]
    );
    assert_error(
        caller.get(&format!("{group}3/resources")).await,
        404,
        "ResourceGroupNotFound",
    );
    assert_ne!(
        caller.get(&vnet).await.value()["id"],
        caller.get(&vnet).await.value()["id"]
    );
}

#[tokio::test]
async fn a_full_zone_and_a_thousand_groups_page_completely() {
    let (azure, caller) = setup().await;
    let zone = azure.add(Resource::dns_zone("g0", "ci.example"));
    for number in 0..9_998 {
        azure.add(Resource::record(
            &zone,
            &format!("api-{number}"),
            Record::Txt("owner"),
        ));
    }
    for number in 1..1_000 {
        azure.add(Resource::group(&format!("g{number}")));
    }
    assert_eq!(
        caller.get(&format!("{zone}/all")).await.value()["value"]
            .as_array()
            .unwrap()
            .len(),
        100
    );
    let pages = caller.pages(&format!("{zone}/recordsets?$top=1000")).await;
    let etags: HashSet<_> = pages
        .iter()
        .flatten()
        .map(|record| &record["etag"])
        .collect();
    assert_eq!((pages.len(), etags.len()), (10, 10_000));
    assert_eq!(pages[1][0]["type"], "Microsoft.Network/dnszones/TXT");
    azure.configure(|settings| settings.page_size = 300);
    assert_eq!(
        caller
            .names(&format!("{}/resourcegroups", azure.scope()))
            .await
            .len(),
        1_000
    );
}

#[tokio::test]
async fn lists_can_lag_both_ways_and_have_empty_pages() {
    let (azure, caller) = setup().await;
    azure.configure(|settings| settings.page_size = 1);
    let ids = ["a", "b", "c"].map(|name| azure.add(Resource::group(name)));
    azure.remove(&ids[0]);
    let list = When::list("/resourcegroups");
    azure.inject(list.clone(), Fault::KeepDeleted);
    azure.inject(list.clone(), Fault::Hide(vec!["B".into()]));
    azure.inject(list.page(2), Fault::EmptyPage);
    let path = format!("{}/resourcegroups", azure.scope());
    assert_eq!(
        caller
            .pages(&path)
            .await
            .iter()
            .map(Vec::len)
            .collect::<Vec<_>>(),
        [1, 0, 1]
    );
    assert_eq!(caller.names(&path).await, ["a", "c"]);
    azure.clear_faults();
    assert_eq!(caller.names(&path).await, ["b", "c"]);
}
