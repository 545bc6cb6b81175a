//! The ingress's wildcard record must not outlive the address that it points at.

use downshift_lab::emulator::{ArmError, Record, Resource, When};
use downshift_lab::{Cluster, ClusterSpec, DNS_GROUP, DNS_ZONE, Incident, Scene};

use crate::downshift;
use crate::support::*;

fn serving(name: &str) -> ClusterSpec {
    deadlocked(name).machines(1).dns_records()
}

#[track_caller]
fn assert_record_went_first(scene: &Scene, cluster: &Cluster) {
    let removals = scene.azure().removals();
    let went = |id: String| {
        removals
            .iter()
            .position(|it| it.id.eq_ignore_ascii_case(&id))
    };
    let (record, address) = (
        went(cluster.wildcard_id()),
        went(cluster.router_address_id()),
    );
    assert!(
        record.is_some() && record < address,
        "{record:?} {address:?}"
    );
}

#[test]
fn the_wildcard_goes_before_its_address_or_its_group() {
    let scene = Scene::new();
    let unstuck = scene.create(serving("routed").cleanup_opt_in());
    let outcome = downshift(&scene).run(UNSTICK_ALL);
    assert_record_went_first(&scene, &unstuck);
    assert_cleared(&scene, &outcome, [&unstuck]);

    let destroyed = scene.create(serving("grouped"));
    let outcome = downshift(&scene).run(&format!(
        "{} --destroy-cloud-resources=false",
        destroy("grouped")
    ));
    assert_record_went_first(&scene, &destroyed);
    assert_cleared(&scene, &outcome, [&unstuck, &destroyed]);
}

#[test]
fn a_wildcard_that_points_elsewhere_or_cannot_be_deleted_is_in_the_ledger() {
    let scene = Scene::new();
    let clusters = scene.create_all([
        serving("repointed").cleanup_opt_in(),
        serving("locked-in").cleanup_opt_in(),
        ClusterSpec::new("unseen-address")
            .machines(1)
            .dns_records()
            .cleanup_opt_in()
            .incident(Incident::GroupDeleted)
            .deleting(),
    ]);
    let [moved, denied, late] = [0, 1, 2].map(|at| clusters[at].wildcard_id());
    let elsewhere = serde_json::json!([{"ipv4Address": "203.0.113.9"}]);
    scene
        .azure()
        .rewrite(&moved, |it| it.property("ARecords", elsewhere));
    let denial = scene.azure().inject(
        When::delete("apps.locked-in"),
        ArmError::AuthorizationFailed,
    );

    let outcome = downshift(&scene).run(UNSTICK_ALL);
    audit(&scene, outcome.assert_code(3), &clusters);
    assert_eq!(
        leaked(&scene),
        [&denied, &moved, &late].map(|id| id.to_lowercase())
    );

    // The ledger remembers the address that has gone since.
    denial.lift();
    downshift(&scene)
        .run("leaks settle --azure-creds {creds}")
        .assert_code(3);
    assert_eq!(leaked(&scene), [&moved, &late].map(|id| id.to_lowercase()));

    // Naming the zone vouches for a record whose address was never seen, but not for one that was moved.
    let in_zone = |name| format!("{} --dns-zone {DNS_GROUP}/{DNS_ZONE}", destroy(name));
    downshift(&scene)
        .run(&in_zone("unseen-address"))
        .assert_code(0);
    downshift(&scene).run(&in_zone("repointed")).assert_code(3);
    assert_eq!(
        [&denied, &late, &moved].map(|id| scene.azure().exists(id)),
        [false, false, true]
    );
}

#[test]
fn a_name_alone_does_not_make_a_record_the_clusters() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("lone").machines(0));
    let zone = cluster.public_zone_id();
    let api = scene.azure().add(Resource::record(
        &zone,
        "api-lone",
        Record::A("203.0.113.9"),
    ));
    let theirs = Resource::record(&zone, "*.apps.lone", Record::A("203.0.113.9"));
    let theirs = scene
        .azure()
        .add(theirs.tag("kubernetes.io_cluster.lone-other", "owned"));

    let outcome = downshift(&scene).run(&format!(
        "{} --dns-zone {DNS_GROUP}/{DNS_ZONE} -o json",
        destroy("lone")
    ));
    assert_cleared(&scene, &outcome, [&cluster]);
    assert!(
        is_kept(&outcome, "lone", &api) && is_kept(&outcome, "lone", &theirs),
        "{outcome}"
    );
}

#[test]
fn a_sweep_takes_the_wildcard_first_names_the_data_and_spares_a_live_clusters_zone() {
    let scene = Scene::new();
    let name = "upgrade-0123456789";
    let spec = ClusterSpec::new(name)
        .infra_id(name)
        .machines(0)
        .dns_records();
    let dead = scene.create(spec.retained_volume().age(DAY).deleting());
    let _live = scene.create(ClusterSpec::new("live").machines(0));
    dead.wait_until_gone();
    let [with_zone, ..] = scene.orphan_groups("upgrade-aaaaaaaaaa", DAY);
    let group = with_zone.rsplit('/').next().unwrap();
    let zone = scene.azure().add(Resource::dns_zone(group, "example.test"));
    let volume = dead.surviving(|it| *it == downshift_lab::Purpose::Retained)[0].to_lowercase();

    let outcome = downshift(&scene)
        .run("deprovision azure -n {ns} --ttl 4h --preset hypershift-ci --azure-creds {creds}");
    assert!(scene.azure().exists(&zone));
    assert_record_went_first(&scene, &dead);
    assert!(
        outcome
            .assert_code(0)
            .stdout
            .to_lowercase()
            .contains(&volume),
        "{outcome}"
    );
}

#[test]
fn the_wildcard_goes_first_even_if_only_flags_tell_of_the_cluster() {
    let scene = Scene::new();
    let cluster = scene.create(
        ClusterSpec::new("flags-only")
            .machines(0)
            .dns_records()
            .deleting(),
    );
    cluster.wait_until_gone();
    let line = format!("{} --infra-id {}", destroy("flags-only"), cluster.infra_id);
    downshift(&scene).run(&line).assert_code(0);
    assert_record_went_first(&scene, &cluster);
}

#[test]
fn a_wildcard_that_a_successful_clean_up_left_is_in_the_ledger() {
    let scene = Scene::new();
    let cluster = scene.create(ClusterSpec::new("by-hand").machines(0).cleanup_opt_in());
    let by_hand = Resource::record(
        &cluster.public_zone_id(),
        "*.apps.by-hand",
        Record::A("203.0.113.9"),
    );
    let by_hand = scene.azure().add(by_hand);
    downshift(&scene).run(&destroy("by-hand")).assert_code(3);
    let outage = (scene.azure()).inject(When::get("apps.by-hand"), ArmError::UnknownNotFound);
    downshift(&scene)
        .run("leaks settle --azure-creds {creds}")
        .assert_code(3);
    outage.lift();
    assert_eq!(leaked(&scene), [by_hand.to_lowercase()]);
}
