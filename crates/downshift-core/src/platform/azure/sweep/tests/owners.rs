use super::*;
use crate::azure::types::VNET;
use crate::model::{ClusterName, Location};

#[test]
fn an_owner_has_all_that_ties_a_cluster_to_groups_and_records() {
    let network = vec![id("network").resource(VNET, "net").unwrap()];
    let identity = Identity {
        infra_id: "x7".into(),
        base_domain: "example.test".into(),
        base_domain_prefix: Some("shop".into()),
        location: AzureSite {
            network,
            ..AzureSite::in_group(id("home"))
        }
        .into(),
        ..Identity::named(ClusterName::new("clusters", "demo"))
    };
    let owner = Owner::of(&identity);
    let expected = Owner {
        dns_prefix: Some("shop".into()),
        subscription: Some("s".into()),
        groups: vec![id("network"), id("home")],
        site: identity.location.azure.clone(),
        domains: vec!["apps.shop.example.test".into()],
        ..cluster("demo", "x7")
    };
    assert_eq!(owner, expected);
    assert!(owner.is_in("S") && !owner.is_in("t"));
    assert!(
        !Owner::of(&Identity {
            location: Location::default(),
            ..identity
        })
        .is_in("s")
    );
}

#[test]
fn a_cluster_is_the_same_by_its_namespace_name_and_infra_id() {
    let demo = || cluster("demo", "x7");
    assert!(demo().is_same_cluster(&Owner {
        deleting: true,
        ..demo()
    }));
    for other in [
        cluster("demo", "x8"),
        cluster("demo2", "x7"),
        Owner {
            namespace: "other".into(),
            ..demo()
        },
    ] {
        assert!(!demo().is_same_cluster(&other), "{other:?}");
    }
}

#[test]
fn a_reason_names_what_keeps_the_candidate() {
    assert_eq!(
        Keep::behind(&id("demo-x7")).to_string(),
        "needed by group demo-x7, which stays"
    );
    assert_eq!(
        Keep::Locked {
            lock: "a\nb".into()
        }
        .to_string(),
        r#"locked: "a\nb""#
    );
}
