//! What the private link and `create cluster` made.

use super::*;

#[test]
fn what_create_cluster_made_needs_its_exact_name_and_no_other_user() {
    let vnet = found(VNET, "demo-demo-x7");
    let cases = [
        (vnet.clone(), Proved),
        (vnet.clone().elsewhere(), Refused),
        (found(VNET, "demo-demo-x77"), Refused),
        (found(DISK, "demo-demo-x7"), Refused),
    ];
    check(&with_housemate(), Role::NAMED, cases);

    let mut tenant = cluster("tenant", "elsewhere");
    tenant.location.azure.as_mut().unwrap().network = vec![vnet.id.child("subnets", "a").unwrap()];
    check(&demo(HOME, &[tenant]), Role::NAMED, [(vnet, Kept)]);
}

#[test]
fn an_endpoint_is_told_by_the_service_that_it_leads_to() {
    let endpoint = || found(PRIVATE_ENDPOINT, "private-router-pe");
    let by = |list: &str, service| {
        endpoint().with(json!({ list: [{ "properties": { "privateLinkServiceId": service } }] }))
    };
    let to = |service| by("privateLinkServiceConnections", service);
    #[rustfmt::skip]
    let cases = [
        (to("/x/pls-id-demo"), Proved),
        (by("manualPrivateLinkServiceConnections", "pls-id-demo.1.eastus.azure.privatelinkservice"), Proved),
        (to("/x/pls-id-mate"), Kept),
        (endpoint(), Refused),
        (to("/x/pls-id-demo").elsewhere(), Refused),
    ];
    check(&with_housemate(), Role::PRIVATE_ENDPOINT, cases);
    check(
        &alone(),
        Role::PRIVATE_ENDPOINT,
        [(endpoint(), Proved), (found(VM, "a"), Refused)],
    );
}

#[test]
fn a_private_zone_goes_only_if_no_one_else_could_be_using_it() {
    let zone = |name, records: u64| {
        found(PRIVATE_ZONE, name).with(json!({ "numberOfRecordSets": records }))
    };
    let (local, base) = (
        || zone("demo.hypershift.local", 9),
        |records| zone("example.test", records),
    );
    let role = Role::PRIVATE_ZONE;
    check(
        &alone(),
        role,
        [
            (local(), Proved),
            (base(9), Proved),
            (zone("mate.hypershift.local", 1), Refused),
        ],
    );
    check(
        &with_housemate(),
        role,
        [(local(), Proved), (base(1), Kept)],
    );
    check(&demo(HOME, &[namesake(HOME)]), role, [(local(), Kept)]);
    check(
        &demo(HOME, &[namesake("elsewhere")]),
        role,
        [(local(), Proved), (base(1), Proved)],
    );
    let in_customers_group = [(local(), Proved), (base(3), Proved), (base(4), Kept)];
    check(
        &demo("elsewhere", &[]),
        role,
        in_customers_group.map(|(zone, outcome)| (zone.elsewhere(), outcome)),
    );

    let link = |name| at(base(1).id.child(ZONE_LINKS, name).unwrap());
    let (ours, theirs) = (
        link("private-router-basedomain-vnet-link"),
        link("corporate"),
    );
    let linked = |links: &[ArmResource]| outcome(prove(&alone(), role, &base(1), links));
    assert_eq!(linked(&[ours.clone(), theirs.clone()]), Kept);
    assert_eq!(linked(std::slice::from_ref(&ours)), Proved);
    check(
        &alone(),
        Role::PRIVATE_ZONE_LINK,
        [(ours.clone(), Proved), (theirs, Refused)],
    );
    check(&with_housemate(), Role::PRIVATE_ZONE_LINK, [(ours, Kept)]);
}

#[test]
fn a_private_link_service_needs_the_tag_and_a_cluster_id_that_is_uncontested() {
    let tagged = |kind, name| {
        found(kind, name)
            .elsewhere()
            .tagged("kubernetes.io_cluster_demo", "owned")
    };
    let ours = || tagged(PRIVATE_LINK_SERVICE, "pls-id-demo");
    let cases = [
        (ours(), Proved),
        (
            ours().tagged("kubernetes.io_cluster_demo", "shared"),
            Refused,
        ),
        (tagged(PRIVATE_LINK_SERVICE, "pls-id-namesake"), Refused),
        (tagged(VM, "pls-id-demo"), Refused),
    ];
    check(
        &demo(HOME, &[namesake("elsewhere")]),
        Role::PRIVATE_LINK_SERVICE,
        cases,
    );

    // Azure's names ignore case, so both spellings name this one service.
    for cluster_id in ["id-demo", "ID-DEMO"] {
        let rival = Identity {
            cluster_id: cluster_id.into(),
            ..namesake("elsewhere")
        };
        check(
            &demo(HOME, &[rival]),
            Role::PRIVATE_LINK_SERVICE,
            [(ours(), Refused)],
        );
    }
}

#[test]
fn a_group_needs_a_derived_name_or_the_users_word_and_no_other_tenant() {
    let group = |name| at(group(name));
    let customer = || demo("customers", &[]);
    let cases = [
        (group("demo-nsg-demo-x7"), Proved),
        (group("customers"), Refused),
    ];
    check(&customer(), Role::DERIVED_GROUP, cases);
    let cases = [
        (group("demo-nsg-demo-x7"), Refused),
        (group("CUSTOMERS"), Proved),
    ];
    check(&customer(), Role::NAMED_GROUP, cases);
    for role in [Role::DERIVED_GROUP, Role::NAMED_GROUP] {
        check(&with_housemate(), role, [(group(HOME), Kept)]);
    }

    // Not kept, which would close its entry in the ledger: the owner then refuses to prove it.
    let twin = Identity {
        infra_id: "demo-x7".into(),
        ..namesake(HOME)
    };
    check(
        &demo(HOME, &[twin]),
        Role::DERIVED_GROUP,
        [(group(HOME), Proved)],
    );
}

#[test]
fn a_zone_that_only_an_object_names_needs_a_group_of_the_clusters_own() {
    let zone = found(PRIVATE_ZONE, "services.test");
    check(&alone(), Role::PRIVATE_ZONE, [(zone.clone(), Proved)]);
    check(
        &demo("customers", &[]),
        Role::PRIVATE_ZONE,
        [(zone.clone().moved_to(&group("customers")), Refused)],
    );

    let as_infrastructure = |found: &ArmResource| {
        let resource = &Resource {
            id: found.id.clone().into(),
            role: Role::PRIVATE_ZONE,
            holder: downshift_core::resource::INFRASTRUCTURE.into(),
            since: None,
            found_through: None,
        };
        let (owner, links) = (&alone(), &[]);
        outcome(
            Claim {
                owner,
                resource,
                found,
                links,
            }
            .prove(),
        )
    };
    let own = found(PRIVATE_ZONE, "demo.example.test");
    assert_eq!([&zone, &own].map(as_infrastructure), [Retained, Proved]);
    assert_eq!(
        as_infrastructure(&own.tagged("DO-NOT-DELETE", "")),
        Protected
    );
    let vm = found(VM, "a").owned().tagged("DO-NOT-DELETE", "");
    check(&alone(), Role::VM, [(vm, Refused)]);
}
