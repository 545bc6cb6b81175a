use downshift_core::aws::AwsKind::*;

use super::*;

fn without_ledger(things: &[&Thing]) -> Destroy {
    let mut destroy = Destroy::of(things);
    (destroy.cluster.uid, destroy.consent.has_no_ledger) = (None, true);
    destroy.things.push(own_vpc());
    destroy
}

fn zone(name: &str) -> Thing {
    let zone = thing(Zone, "Z1").named(name).tag(OWNED);
    zone.link(Vpc, VPC).value(REGION)
}

fn record(zone: &str, name: &str, target: &str) -> Thing {
    thing(Record, &format!("{zone}/CNAME/{name}"))
        .named(name)
        .value(target)
}

fn endpoints_record() -> Thing {
    let target = "vpce-1-x.vpce-svc-9.us-east-1.vpce.amazonaws.com";
    record("Z1", "api.demo.hypershift.local", target)
}

#[tokio::test]
async fn an_endpoint_stays_for_its_service_only_if_no_record_leads_there() {
    let endpoint = thing(VpcEndpoint, "vpce-1").in_vpc(VPC).tag(OWNED);
    let endpoint = (endpoint.tag(("AWSEndpointService", "private-router")))
        .value("com.amazonaws.vpce.us-east-1.vpce-svc-9");
    let (local, record) = (zone("demo.hypershift.local"), endpoints_record());
    let untagged = thing(Zone, "Z1").named("demo.hypershift.local");
    let service = thing(EndpointService, "vpce-svc-9").tag(OWNED);
    for (beside, verdict) in [
        (&[&local][..], "Retained: only it leads to vpce-svc-9"),
        (&[&untagged, &record], "Retained"),
        (&[&local, &record], "Ours"),
        (&[&service], "Ours"),
    ] {
        let mut destroy = without_ledger(&[beside, &[&endpoint]].concat());
        assert_begins(destroy.verdict(&endpoint).await, verdict);
        destroy.consent.has_no_ledger = false;
        assert_eq!(destroy.verdict(&endpoint).await, "Ours");
    }
}

#[tokio::test]
async fn a_local_zone_leads_to_the_service_of_an_endpoint_that_has_gone_but_not_to_a_strangers() {
    let (local, record) = (zone("demo.hypershift.local"), endpoints_record());
    let service = thing(EndpointService, "vpce-svc-9").tag(OWNED);
    for it in [&local, &record] {
        let out_of_reach = without_ledger(&[&local, &record]);
        assert_begins(out_of_reach.verdict(it).await, "Retained: only it leads");
        let in_reach = without_ledger(&[&local, &record, &service]);
        assert_eq!(in_reach.verdict(it).await, "Attached: vpce-svc-9");
    }
    let mut destroy = without_ledger(&[&local, &record]);
    assert_eq!(
        destroy.found(TaggedZones, EndpointService).await,
        ["vpce-svc-9"]
    );
    destroy.things.push(thing(VpcEndpoint, "vpce-1"));
    assert!(destroy.found(TaggedZones, EndpointService).await.is_empty());
}

#[tokio::test]
async fn a_private_zone_stays_while_only_its_name_leads_to_a_public_record_that_nothing_proves() {
    let (private, name) = (zone("shop.test"), "*.apps.shop.test");
    let public = thing(Zone, "Z2")
        .named("test")
        .with(|it| it.is_taken = true);
    let gone = format!("a{:031x}", 1);
    let wildcard = |zone| record(zone, name, &format!("{gone}-1.us-east-1.elb.amazonaws.com"));
    let (left, alike, its) = (
        wildcard("Z2"),
        wildcard("Z1"),
        thing(ClassicBalancer, &gone),
    );
    let another = thing(ClassicBalancer, "a2").in_vpc(VPC).tag(OWNED);
    let stays = "Retained: only its name leads to *.apps.shop.test";
    for (beside, prefix, is_plan, verdict) in [
        (&[&left][..], None, false, stays),
        (&[&left], Some("shop"), false, "Ours"),
        (&[&left, &its], None, false, "Ours"),
        (&[], None, false, "Ours"),
        // A run would have deleted it by now, unless a balancer that is left casts doubt on it.
        (&[&left, &alike], None, true, "Ours"),
        (&[&left, &alike, &another], None, true, stays),
        (&[&left, &alike], None, false, stays),
    ] {
        let mut destroy = without_ledger(&[beside, &[&private, &public]].concat());
        (destroy.cluster.base_domain, destroy.consent.is_plan) = ("test".to_owned(), is_plan);
        destroy.cluster.base_domain_prefix = prefix.map(str::to_owned);
        assert_begins(destroy.verdict(&private).await, verdict);
    }
}

#[tokio::test]
async fn with_no_vpc_left_only_the_tag_shows_whose_a_local_zones_records_are() {
    let local = thing(Zone, "Z1").named("demo.hypershift.local");
    let namesakes = local
        .clone()
        .tag(("kubernetes.io/cluster/demo-k2", "owned"));
    for (zone, count) in [(local.clone().tag(OWNED), 1), (local, 0), (namesakes, 0)] {
        let mut destroy = without_ledger(&[&zone, &endpoints_record()]);
        destroy.site().vpc = None;
        assert_eq!(destroy.found(EndpointRecords, Record).await.len(), count);
    }
}
