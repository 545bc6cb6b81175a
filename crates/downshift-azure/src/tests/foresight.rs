//! Locks, deny assignments and roles, foreseen without a deletion.

use downshift_core::azure::ArmId;
use downshift_core::cloud::Cloud as _;
use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::model::{ClusterName, Identity};
use downshift_core::resource::CloudId;
use downshift_emulator::{ArmError, LockLevel, Method, Record, Resource, Role, When};
use serde_json::json;

use super::cloud::{Cloud, STILL_HOLDS};
use crate::Azure;

async fn foresee(cloud: &Cloud, doomed: &[&ArmId]) -> Foresight {
    let doomed = Vec::from_iter(doomed.iter().map(|&it| CloudId::from(it.clone())));
    let foresight = Azure::new(cloud.arm.clone()).foresee(&doomed).await;
    assert!(
        cloud
            .azure
            .journal()
            .iter()
            .all(|it| it.method == Method::GET)
    );
    foresight
}

fn barred(foresight: &Foresight, kind: BarrierKind) -> Vec<&str> {
    assert!(
        foresight.barriers.iter().all(|it| it.kind == kind),
        "{foresight:?}"
    );
    let names = foresight
        .barriers
        .iter()
        .filter_map(|it| it.subject.rsplit('/').next());
    let mut names = Vec::from_iter(names);
    names.sort();
    names
}

#[tokio::test]
async fn a_lock_bars_what_is_under_it_and_the_group_around_it_as_the_deletion_then_shows() {
    let cloud = Cloud::new();
    cloud.azure.configure(|it| it.retry_after = Some(0));
    let disk = |group, name| cloud.add(Resource::disk(group, name));
    let (own, beside, under, inner) = (
        disk("a", "own"),
        disk("a", "own2"),
        disk("b", "under"),
        disk("c", "inner"),
    );
    let (around, free) = (inner.group_id(), disk("b2", "d").group_id());
    for scope in [&own, &under.group_id(), &inner] {
        cloud.azure.add(Resource::lock(
            scope.as_str(),
            "keep",
            LockLevel::CanNotDelete,
        ));
    }
    let doomed = [&own, &beside, &under, &around, &free];

    let foresight = foresee(&cloud, &doomed).await;
    assert_eq!(barred(&foresight, BarrierKind::Lock), ["c", "own", "under"]);
    assert_eq!(foresight.unchecked, [""; 0]);
    // Two lists of the subscription, and one of each group.
    assert_eq!(cloud.azure.journal().len(), 2 + 4);

    let lock = cloud.azure.add(Resource::lock(
        &cloud.azure.scope(),
        "all",
        LockLevel::ReadOnly,
    ));
    let inherited = foresee(&cloud, &[&beside, &free]).await;
    assert_eq!(barred(&inherited, BarrierKind::Lock), ["b2", "own2"]);
    assert_eq!(inherited.barriers[0].detail, inherited.barriers[1].detail);

    cloud.azure.remove(&lock);
    for id in doomed {
        let is_barred = foresight
            .barriers
            .iter()
            .any(|it| it.subject == id.as_str());
        assert_eq!(
            cloud.arm.delete(id, None, STILL_HOLDS).await.is_err(),
            is_barred,
            "{id}"
        );
    }
}

#[tokio::test]
async fn a_deny_assignment_bars_by_its_scope_actions_and_principals() {
    let cloud = Cloud::new();
    let (disk, nic) = (
        cloud.add(Resource::disk("g", "disk")),
        cloud.add(Resource::nic("g", "nic")),
    );
    let (group, other) = (disk.group_id(), cloud.azure.principal("other"));
    let deny = || Resource::deny_assignment(group.as_str(), &[]);
    let one = |id: &str, kind: &str| json!([{"id": id, "type": kind}]);
    let all = &["disk", "g", "nic"][..];
    let cases = [
        (deny(), all, 0),
        (deny().uses(other.object_id()), all, 0),
        (deny().uses(cloud.caller.object_id()), &[], 0),
        (
            deny().property(
                "principals",
                one(cloud.caller.object_id(), "ServicePrincipal"),
            ),
            all,
            0,
        ),
        (
            deny().property("principals", one(other.object_id(), "ServicePrincipal")),
            &[],
            0,
        ),
        (
            deny().property("principals", one(other.object_id(), "Group")),
            &[],
            1,
        ),
        (
            deny().property("excludePrincipals", one(other.object_id(), "Group")),
            &[],
            1,
        ),
        (
            deny().property("condition", "@Resource[x] StringEquals 'y'"),
            &[],
            1,
        ),
        (deny().property("doNotApplyToChildScopes", true), &["g"], 0),
        (
            deny().property("permissions", json!([{"actions": ["*/write"]}])),
            &[],
            0,
        ),
        (
            deny().property(
                "permissions",
                json!([{"actions": ["*/delete"], "notActions": ["Microsoft.Network/*"]}]),
            ),
            &["disk", "g"],
            0,
        ),
        (
            deny().property(
                "scope",
                "/providers/Microsoft.Management/managementGroups/m",
            ),
            all,
            0,
        ),
        (
            Resource::deny_assignment(disk.as_str(), &[]),
            &["disk", "g"],
            0,
        ),
        (
            Resource::deny_assignment(&cloud.azure.group_id("g2"), &[]),
            &[],
            0,
        ),
    ];
    for (number, (denial, expected, doubts)) in cases.into_iter().enumerate() {
        let denial = cloud.azure.add(denial);
        let foresight = foresee(&cloud, &[&disk, &nic, &group]).await;
        let seen = (
            barred(&foresight, BarrierKind::DenyAssignment),
            foresight.unchecked.len(),
        );
        assert_eq!(
            seen,
            (expected.to_vec(), doubts),
            "case {number}: {foresight:?}"
        );
        cloud.azure.remove(&denial);
    }
}

#[tokio::test]
async fn roles_on_groups_and_zones_are_enough_to_see_what_they_lack_and_what_is_locked() {
    let cloud = Cloud::new();
    let (allowed, read) = (
        cloud.add(Resource::vm("a", "allowed")),
        cloud.add(Resource::vm("b", "read")),
    );
    let role = cloud.azure.grant(
        &cloud.azure.principal("ingress"),
        Role::Reader,
        allowed.group_id().as_str(),
    );
    let role: ArmId = role.parse().unwrap();
    let zone = cloud.add(Resource::dns_zone("b", "example.test"));
    let record = cloud.add(Resource::record(
        zone.as_str(),
        "api",
        Record::A("203.0.113.9"),
    ));
    let gone = cloud.id(Resource::vm("gone", "gone"));
    assert_eq!(
        foresee(&cloud, &[&allowed, &role, &record, &gone]).await,
        Foresight::default()
    );

    cloud.azure.revoke(&cloud.caller);
    for (role, scope) in [
        (Role::Contributor, allowed.group_id()),
        (Role::Reader, read.group_id()),
        (Role::Contributor, zone),
    ] {
        cloud.azure.grant(&cloud.caller, role, scope.as_str());
    }
    let foresight = foresee(&cloud, &[&allowed, &read, &read.group_id(), &role, &record]).await;
    let mut expected = ["b", "read", role.name()];
    expected.sort();
    assert_eq!(barred(&foresight, BarrierKind::CloudPermission), expected);
    assert_eq!(foresight.unchecked, [""; 0]);

    cloud.azure.add(Resource::lock(
        allowed.as_str(),
        "keep",
        LockLevel::CanNotDelete,
    ));
    assert_eq!(
        barred(&foresee(&cloud, &[&allowed]).await, BarrierKind::Lock),
        ["allowed"]
    );
}

#[tokio::test]
async fn each_list_that_may_not_be_read_is_one_line_however_many_groups_there_are() {
    let cloud = Cloud::new();
    let groups = ["a", "b", "c"].map(|it| cloud.add(Resource::group(it)));
    cloud
        .azure
        .inject(When::any(), ArmError::AuthorizationFailed);
    let foresight = foresee(&cloud, &groups.each_ref()).await;
    assert_eq!(
        (foresight.barriers.len(), foresight.unchecked.len()),
        (0, 3)
    );
    assert!(foresight.unchecked[0].ends_with("lack Microsoft.Authorization/locks/read"));

    let cluster = Identity::named(ClusterName::new("clusters", "demo"));
    let user = Azure::new(cloud.arm.clone()).user(&cluster).await;
    assert_eq!(user.as_deref(), Some(cloud.caller.client_id()));
}
