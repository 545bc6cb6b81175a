use downshift_core::aws::AwsKind::{
    ClassicBalancer, Subnet, TaggedInfrastructure, Vpc, WildcardRecords,
};
use downshift_core::cloud::GuestCleanup::{NotAsked, Unfinished};
use downshift_core::resource::Role;

use super::*;
use crate::deletion::Obstacles;

#[tokio::test]
async fn without_the_opt_in_a_balancer_and_its_record_go_only_if_the_vpc_does() {
    let balancer = thing(ClassicBalancer, "a1").in_vpc(VPC).tag(OWNED);
    let balancer = balancer.tag(("kubernetes.io/service-name", "shop/web"));
    let customers = thing(Vpc, VPC).in_vpc(VPC).tag(OWNED);
    let kept = format!("Kept: {}", downshift_core::ledger::NOT_ASKED);
    for (vpc, cleanup, verdict, searches) in [
        (&customers, NotAsked, &*kept, 0),
        (&customers, Unfinished, "Ours", 1),
        (&own_vpc(), NotAsked, "Ours", 1),
    ] {
        let mut destroy = Destroy::of(&[vpc, &balancer]);
        destroy.consent.guest_cleanup = cleanup;
        assert_eq!(destroy.verdict(&balancer).await, verdict);
        let found = destroy.found(TaggedInfrastructure, WildcardRecords).await;
        assert_eq!(found.len(), searches, "{verdict}");
    }
}

#[tokio::test]
async fn a_vpc_to_keep_stays_with_its_parts_by_its_id_or_its_whole_name() {
    let subnet = thing(Subnet, "subnet-1").in_vpc(VPC).tag(OWNED);
    let kept = "Protected: vpc-1 is on the list of VPCs to keep";
    for (name, verdict) in [(VPC, kept), ("demo-x7-vpc", kept), ("demo-x7", "Ours")] {
        let mut destroy = Destroy::of(&[&own_vpc(), &subnet]);
        destroy.kept_vpcs.push(name.to_owned());
        for it in [&own_vpc(), &subnet] {
            assert_eq!(destroy.verdict(it).await, verdict, "{name}");
        }
    }
}

#[tokio::test]
async fn an_instances_proof_names_the_volumes_that_would_go_with_it() {
    let node = (thing(AwsKind::Instance, "i-1").in_vpc(VPC).tag(OWNED))
        .tag((
            "sigs.k8s.io/cluster-api-provider-aws/cluster/demo-x7",
            "owned",
        ))
        .with(|it| it.doomed_volumes.push(("vol-1".to_owned(), None)));
    let mut destroy = Destroy::of(&[&own_vpc(), &node]);
    destroy.consent.guest_data = true;
    let [instance, volume] = [(AwsKind::Instance, "i-1"), (AwsKind::Volume, "vol-1")]
        .map(|(kind, name)| destroy.resource(kind, name));
    match destroy.inspect(&instance).await {
        Sighting::Ours(it) => assert!(matches!(&it.taken_along[..], [(id, _)] if *id == volume.id)),
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn a_search_tells_the_private_links_endpoint_from_the_networks() {
    let endpoint = |id| thing(AwsKind::VpcEndpoint, id).in_vpc(VPC).tag(OWNED);
    let private_link = endpoint("vpce-1").tag(("AWSEndpointService", "private-router"));
    let destroy = Destroy::of(&[&own_vpc(), &private_link, &endpoint("vpce-2")]);
    let search = aws::infrastructure(&destroy.cluster, TaggedInfrastructure).remove(0);
    let Sighting::Listed(parts) = destroy.inspect(&search).await else {
        panic!("the search failed");
    };
    let role_of = |name| Some(parts.iter().find(|it| it.id.name() == name)?.role);
    let roles = ["vpce-1", "vpce-2"].map(role_of);
    assert_eq!(roles, [Role::VPC_ENDPOINT, Role::FOUND].map(Some));
}

#[tokio::test]
async fn a_target_group_stays_with_a_balancer_that_does() {
    let targets = (thing(AwsKind::TargetGroup, "k8s-web/1")
        .in_vpc(VPC)
        .tag(OWNED))
    .link(AwsKind::Balancer, "net/a1/1");
    let bare = thing(AwsKind::Balancer, "net/a1/1").in_vpc(VPC);
    let service = ("kubernetes.io/service-name", "shop/web");
    let guests = bare.clone().tag(OWNED).tag(service);
    let stays = "Retained: load balancer net/a1/1 uses it, and stays";
    for (balancer, verdict) in [
        (guests.clone(), "Ours"),
        (guests.clone().tag(PROTECTED), stays),
        (guests.tag(("kubernetes.io/cluster/other", "owned")), stays),
        (bare.clone().tag(OWNED), stays),
        (bare.tag(service), stays),
    ] {
        let destroy = Destroy::of(&[&own_vpc(), &balancer, &targets]);
        assert_eq!(destroy.verdict(&targets).await, verdict);
    }
    let alone = Destroy::of(&[&own_vpc(), &targets]);
    assert_eq!(alone.verdict(&targets).await, "Ours");
}

#[tokio::test]
async fn what_lies_in_no_vpc_stays_with_a_customers_network() {
    let customers = thing(Vpc, VPC).in_vpc(VPC).tag(OWNED);
    for kind in [AwsKind::DhcpOptions, AwsKind::InternetGateway] {
        let name = match kind {
            AwsKind::DhcpOptions => "dopt-1",
            _ => "igw-1",
        };
        let (tagged, made) = (
            thing(kind, name).tag(OWNED),
            thing(kind, name).tag(OWNED).tag(MADE_BY_CLI),
        );
        let verdict = async |things: &[&Thing]| Destroy::of(things).verdict(things[0]).await;
        let kept = "Kept: vpc-1 was not made for the cluster, so it is the customer's";
        assert_eq!(verdict(&[&tagged, &customers]).await, kept);
        assert_eq!(verdict(&[&made, &customers]).await, "Ours");
        assert_eq!(verdict(&[&tagged, &own_vpc()]).await, "Ours");
        assert_eq!(verdict(&[&tagged]).await, "Ours");
    }
}

#[tokio::test]
async fn only_the_private_links_endpoint_leads_to_a_service_in_another_account() {
    let endpoint = |id: &str| {
        let service = format!("com.amazonaws.vpce.{REGION}.vpce-svc-{id}");
        let endpoint = thing(AwsKind::VpcEndpoint, &format!("vpce-{id}"));
        endpoint.in_vpc(VPC).tag(OWNED).value(&service)
    };
    let private_link = endpoint("1").tag(("AWSEndpointService", "private-router"));
    let destroy = Destroy::of(&[&own_vpc(), &private_link, &endpoint("2")]);
    let kind = AwsKind::EndpointService;
    assert_eq!(
        destroy.found(TaggedInfrastructure, kind).await,
        ["vpce-svc-1"]
    );
    let verdict = destroy.verdict(&thing(kind, "vpce-svc-1")).await;
    assert!(
        verdict.contains("pass --aws-management-account"),
        "{verdict}"
    );
}

#[tokio::test]
async fn a_registry_bucket_in_another_region_is_reported_and_stays() {
    for (region, goes) in [(REGION, true), ("eu-west-1", false)] {
        let name = format!("demo-x7-image-registry-{region}");
        let destroy = Destroy::of(&[&thing(AwsKind::Bucket, &name).tag(OWNED).value(region)]);
        let search = aws::infrastructure(&destroy.cluster, AwsKind::TaggedBuckets).remove(0);
        let Sighting::Listed(parts) = destroy.inspect(&search).await else {
            panic!("the search failed");
        };
        let protected = Destroy::of(&[&destroy.things[0].clone().tag(PROTECTED)]);
        assert!(matches!(
            protected.inspect(&parts[0]).await,
            Sighting::Protected(_)
        ));
        match destroy.inspect(&parts[0]).await {
            Sighting::Ours(_) => assert!(goes),
            Sighting::Retained(why) => assert!(!goes && why.contains(region), "{why}"),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn the_vpc_that_still_uses_dhcp_options_is_named() {
    let using = |vpc, options| thing(Vpc, vpc).link(AwsKind::DhcpOptions, options);
    let vpcs = vec![using("vpc-2", "dopt-1"), using("vpc-3", "dopt-2")];
    let aws = Aws::over(Account::new(ACCOUNT, vpcs), None, None);
    let options = Destroy::of(&[]).resource(AwsKind::DhcpOptions, "dopt-1");
    let id = options.id.aws().unwrap();
    let at = aws.place_of(id).await.unwrap();
    let obstacles = Obstacles::of(&aws, &at, id).await.unwrap();
    assert_eq!(obstacles.names().as_deref(), Some("vpc-2"));
}

#[tokio::test]
async fn a_route_table_that_aws_refuses_names_what_it_is_associated_with() {
    let table = thing(AwsKind::RouteTable, "rtb-1").link(AwsKind::InternetGateway, "igw-2");
    let id = Destroy::of(&[]).resource(AwsKind::RouteTable, "rtb-1").id;
    let (aws, id) = (
        Aws::over(Account::new(ACCOUNT, vec![table]), None, None),
        id.aws().unwrap(),
    );
    let obstacles = Obstacles::of(&aws, &aws.place_of(id).await.unwrap(), id).await;
    assert_eq!(obstacles.unwrap().names().as_deref(), Some("igw-2"));
}

#[tokio::test]
async fn a_share_goes_only_by_the_name_that_create_infra_gives() {
    let share = |name| thing(AwsKind::Share, "0a1").named(name).tag(OWNED);
    for (share, verdict) in [
        (share("demo-x7-share"), "Ours"),
        (share("office"), "Retained"),
    ] {
        assert_begins(
            Destroy::of(&[&share, &own_vpc()]).verdict(&share).await,
            verdict,
        );
    }
}

#[tokio::test]
async fn what_a_search_finds_is_as_young_as_it_is_and_not_as_old_as_its_cluster() {
    let volume = thing(AwsKind::Volume, "vol-1").tag(OWNED);
    let mut destroy = Destroy::of(&[&volume.with(|it| it.made = Some(NOW))]);
    destroy.cluster.created = Some(NOW - jiff::SignedDuration::from_hours(24));
    let parts = destroy.parts(AwsKind::TaggedInfrastructure).await;
    let found = parts.iter().find(|it| it.id.name() == "vol-1");
    assert_eq!(found.and_then(|it| it.since), Some(NOW));
}
