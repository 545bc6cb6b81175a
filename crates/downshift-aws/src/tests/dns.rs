use downshift_core::aws::AwsKind::{HostnameRecords, Record, Vpc, WildcardRecords, Zone};
use downshift_core::aws::NO_NAMESPACE;
use downshift_core::cloud::GuestCleanup;
use jiff::SignedDuration;

use super::*;

fn zone(name: &str, vpcs: &[&str]) -> Thing {
    let serve = |zone: Thing, vpc: &&str| zone.link(Vpc, vpc).value(REGION);
    let zone = thing(Zone, "Z1").named(name).tag(OWNED);
    vpcs.iter().fold(zone, serve)
}

#[tokio::test]
async fn a_zone_stays_if_it_serves_another_vpc() {
    let (own, shared) = (
        zone("demo.test", &[VPC]),
        zone("demo.test", &[VPC, "vpc-2"]),
    );
    let destroy = |zone| Destroy::of(&[zone, &own_vpc()]);
    assert_eq!(destroy(&own).verdict(&own).await, "Ours");
    assert_eq!(
        destroy(&shared).verdict(&shared).await,
        "Retained: demo.test also serves vpc-2 in us-east-1"
    );
}

#[tokio::test]
async fn the_zone_of_an_orphan_with_no_vpc_goes_only_if_it_serves_one_vpc_that_has_gone() {
    let verdict = async |zone: Thing| {
        let mut destroy = Destroy::of(&[&zone, &thing(Vpc, "vpc-2").in_vpc("vpc-2")]);
        destroy.site().vpc = None;
        destroy.verdict(&zone).await
    };
    assert_eq!(verdict(zone("demo.test", &[VPC])).await, "Ours");
    // A VPC of another region or account looks as if it had gone.
    let far = zone("demo.test", &[]).link(Vpc, VPC).value("eu-west-1");
    for zone in [
        zone("demo.test", &["vpc-2"]),
        zone("demo.test", &[VPC, "vpc-3"]),
        far,
    ] {
        assert_begins(verdict(zone).await, "Retained: demo.test also serves");
    }
}

#[tokio::test]
async fn a_local_zone_stays_for_a_namesake_in_its_account() {
    let local = zone("demo.hypershift.local", &[VPC]);
    let beside = async |name, account| {
        let mut other = cluster("others", name, "demo-k2", "vpc-2");
        other.location = AwsSite::in_account("aws", REGION, account).unwrap().into();
        let mut destroy = Destroy::of(&[&local, &own_vpc()]);
        destroy.neighbours.push(other);
        destroy.verdict(&local).await
    };
    assert_eq!(
        beside("demo", ACCOUNT).await,
        "InUse: HostedCluster others/demo uses it"
    );
    assert_eq!(beside("demo-2", ACCOUNT).await, "Ours");
    assert_eq!(beside("demo", "222222222222").await, "Ours");
}

#[tokio::test]
async fn an_old_list_of_a_zone_hides_no_wildcard() {
    let wildcard = |zone| {
        let name = "*.apps.demo.test";
        thing(Record, &format!("{zone}/A/{name}")).named(name)
    };
    let public = thing(Zone, "Z2")
        .named("test")
        .with(|it| it.is_taken = true);
    let private = zone("demo.test", &[VPC]);
    for zones in [&["Z1", "Z2"][..], &["Z1"], &["Z2"]] {
        for outdated in zones {
            let mut destroy = Destroy::of(&[&public, &private]);
            destroy.things.extend(zones.iter().map(wildcard));
            destroy.outdated_zone = Some(outdated);
            let found = destroy.found(WildcardRecords, Record).await;
            assert_eq!(found.len(), zones.len(), "{outdated} of {zones:?}");
        }
    }
}

/// The address of the API server, and the record in which external-dns says whose it is.
fn written_for(namespace: &str, owner: &str) -> (Destroy, [Thing; 2]) {
    let record = |kind, name| thing(Record, &format!("Z2/{kind}/{name}")).named(name);
    let records = [
        record("A", "api-demo.test").value("192.0.2.1"),
        record("TXT", "a-api-demo-external-dns.test").value(&format!(
            "\"external-dns/owner={owner},external-dns/resource=route/{namespace}/kube-apiserver\""
        )),
    ];
    let zone = thing(Zone, "Z2").named("test");
    let mut destroy = Destroy::of(&[&zone, &records[0], &records[1]]);
    destroy.site().hostnames = vec!["api-demo.test".to_owned()];
    (destroy, records)
}

#[tokio::test]
async fn an_old_list_of_a_zone_hides_no_record_of_external_dns() {
    let (mut destroy, _) = written_for("clusters-demo", "here");
    destroy.outdated_zone = Some("Z2");
    assert_eq!(destroy.found(HostnameRecords, Record).await.len(), 2);
}

#[tokio::test]
async fn external_dns_records_stay_once_a_successor_could_have_written_them() {
    let (mut destroy, records) = written_for("clusters-demo", "here");
    for record in &records {
        destroy.cluster.gone_since = Some(NOW - SignedDuration::from_mins(1));
        assert_eq!(destroy.verdict(record).await, "Ours");
        destroy.cluster.gone_since = Some(NOW - SignedDuration::from_mins(3));
        assert_begins(destroy.verdict(record).await, "Retained: a later cluster");
    }
}

#[tokio::test]
async fn external_dns_records_stay_if_they_are_another_control_planes() {
    let (ours, _) = written_for("clusters-demo", "here");
    assert_eq!(ours.found(HostnameRecords, Record).await.len(), 2);

    let (theirs, records) = written_for("others-demo", "here");
    assert!(theirs.found(HostnameRecords, Record).await.is_empty());
    for record in &records {
        assert_begins(theirs.verdict(record).await, "Kept: external-dns did not");
    }

    let (namesakes, records) = written_for("clusters-demo", "elsewhere");
    for record in &records {
        assert_begins(namesakes.verdict(record).await, "Retained: its owner id");
    }
}

#[tokio::test]
async fn a_hostname_with_no_owner_record_stays() {
    let (_, [address, _]) = written_for("clusters-demo", "here");
    let mut destroy = Destroy::of(&[&thing(Zone, "Z2").named("test"), &address]);
    destroy.site().hostnames = vec!["api-demo.test".to_owned()];
    assert_eq!(
        destroy.verdict(&address).await,
        "Retained: no TXT record is left to say whose it is; check and delete it by hand"
    );
}

#[tokio::test]
async fn without_the_hosted_cluster_what_external_dns_left_is_reported_and_stays() {
    for (known, name, written, count) in [
        ("clusters", "demo", "clusters-demo", 2),
        ("clusters", "demo", "others-demo", 0),
        (NO_NAMESPACE, "demo", "others-demo", 2),
        (NO_NAMESPACE, "demo", "clusters-demo-2", 0),
        // Only its infraID is known, which begins with its name.
        (NO_NAMESPACE, "demo-x7k2p", "clusters-demo", 2),
    ] {
        let (mut destroy, _) = written_for(written, "here");
        destroy.things[0].1.attributes.is_taken = true;
        destroy.site().hostnames.clear();
        let cluster = &mut destroy.cluster;
        (cluster.uid, cluster.name) = (None, ClusterName::new(known, name));
        (cluster.infra_id, cluster.base_domain) = ("demo-x7k2p".into(), "elsewhere".into());
        let searches = destroy.found(AwsKind::TaggedInfrastructure, HostnameRecords);
        assert_eq!(searches.await.len(), 1);
        let records = destroy.parts(HostnameRecords).await;
        assert_eq!(records.len(), count, "{known}/{name} and {written}");
        for record in &records {
            let seen = destroy.inspect(record).await;
            assert!(matches!(seen, Sighting::Retained(_)), "{seen:?}");
        }

        let (namespace, name) = written.split_once('-').unwrap();
        let successor = super::cluster(namespace, name, "demo-m4", "vpc-2");
        destroy.neighbours.push(successor);
        assert_eq!(destroy.parts(HostnameRecords).await, []);
    }
}

#[tokio::test]
async fn a_list_that_was_read_ahead_serves_only_for_its_own_zone_until_the_guest_cleans_up() {
    let wildcard = thing(Record, "Z1/A/*.apps.demo.test").named("*.apps.demo.test");
    let found = async |zone: Thing, guest_cleanup| {
        let mut destroy = Destroy::of(&[&zone, &own_vpc()]);
        destroy.cluster.base_domain = "test".to_owned();
        destroy.site().zones = vec!["Z1".to_owned()];
        (destroy.sighted, destroy.consent.guest_cleanup) =
            (vec![wildcard.1.clone()], guest_cleanup);
        destroy.found(WildcardRecords, Record).await.len()
    };
    let (own, lent) = (
        || zone("demo.test", &[VPC]),
        thing(Zone, "Z1").named("demo.test"),
    );
    assert_eq!(found(own(), GuestCleanup::Unfinished).await, 1);
    assert_eq!(found(own(), GuestCleanup::Succeeded).await, 0);
    assert_eq!(found(lent, GuestCleanup::Unfinished).await, 0);
}
