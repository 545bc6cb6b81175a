use super::*;
use crate::aws::AwsSite;
use crate::cloud::Consent;
use crate::model::{ClusterName, Location};

const OURS: (&str, &str) = ("kubernetes.io/cluster/demo-x7", "owned");
const NODE: (&str, &str) = (
    "sigs.k8s.io/cluster-api-provider-aws/cluster/demo-x7",
    "owned",
);
const ENDPOINT: (&str, &str) = ("AWSEndpointService", "private-router");
const INSTANCE: &str = "us-east-1:111111111111:instance/i-1";

fn cluster() -> Identity {
    let shared_vpc = Some("arn:aws:iam::333333333333:role/r");
    Identity {
        infra_id: "demo-x7".to_owned(),
        location: Location {
            aws: AwsSite::new(
                "us-east-1",
                &["arn:aws:iam::111111111111:role/r"],
                shared_vpc,
            ),
            ..Location::default()
        },
        ..Identity::named(ClusterName::new("clusters", "demo"))
    }
}

fn attributes(tags: &[(&str, &str)], name: &str) -> Attributes {
    let tags = tags.iter().map(|(k, v)| (k.to_string(), v.to_string()));
    Attributes {
        tags: tags.collect(),
        name: name.to_owned(),
        ..Attributes::default()
    }
}

fn id(rest: &str) -> AwsId {
    AwsId::parse(&format!("arn:aws:ec2:{rest}")).unwrap()
}

fn resource(arn: &str) -> Resource {
    Resource {
        id: id(arn).into(),
        role: id(arn).kind().role(),
        holder: String::new(),
        since: None,
        found_through: None,
    }
}

fn check(owner: &Owner, resource: &Resource, attributes: &Attributes) -> &'static str {
    match prove(owner, resource, attributes, Mark::Tag).map_err(|it| *it) {
        Ok(_) => "ours",
        Err(Sighting::Kept(_)) => "kept",
        Err(Sighting::Refused(_)) => "refused",
        Err(Sighting::Retained(_)) => "retained",
        Err(other) => panic!("{other:?}"),
    }
}

#[test]
fn what_the_guest_or_the_command_line_made_goes_only_with_the_right_consent() {
    use AwsKind::*;
    use GuestCleanup::*;
    let drivers = ("CSIVolumeSnapshotName", "snapshot-1");
    let service = ("kubernetes.io/service-name", "shop/web");
    #[rustfmt::skip]
    let cases = [
        // The resource; then the clean-up, a destroy and --delete-guest-data.
        (ClassicBalancer, "a1", &[OURS, service][..], Unfinished, false, false, "ours"),
        (ClassicBalancer, "a1", &[OURS, service], NotAsked, false, true, "kept"),
        (ClassicBalancer, "a1", &[OURS, service], Succeeded, true, false, "ours"),
        (ClassicBalancer, "a1", &[OURS], Unfinished, true, true, "retained"),
        (Bucket, "demo-x7-image-registry-us-east-1", &[OURS], Unfinished, false, false, "ours"),
        (Bucket, "demo-x7-backups", &[OURS], Unfinished, true, true, "retained"),
        (Volume, "vol-1", &[OURS], Unfinished, true, false, "retained"),
        (Volume, "vol-1", &[OURS], Unfinished, false, true, "ours"),
        (Volume, "vol-1", &[OURS], Succeeded, true, true, "kept"),
        (Volume, "vol-1", &[OURS], NotAsked, true, true, "kept"),
        (Snapshot, "snap-1", &[OURS, drivers], Unfinished, false, true, "ours"),
        (Snapshot, "snap-1", &[OURS], Unfinished, true, true, "kept"),
        (Snapshot, "snap-1", &[OURS, drivers, ("velero.io/backup", "b")], Unfinished, true, true, "kept"),
        (Subnet, "subnet-1", &[OURS], Unfinished, false, true, "refused"),
        (Subnet, "subnet-1", &[OURS], NotAsked, true, false, "ours"),
        (Address, "eipalloc-1", &[OURS, ("Name", "demo-x7-eip-a")], NotAsked, true, false, "ours"),
        (Address, "eipalloc-1", &[OURS, ("Name", "demo-x7-shop")], Unfinished, true, true, "retained"),
        (Address, "eipalloc-1", &[OURS, ("Name", "shop")], Unfinished, true, true, "retained"),
        (IamRole, "r", &[(INFRA_ID_TAG, "demo-x7")], NotAsked, true, false, "ours"),
        (IamRole, "r", &[(INFRA_ID_TAG, "demo-x7")], Unfinished, false, true, "refused"),
        (IamRole, "r", &[(INFRA_ID_TAG, "demo-x77")], Unfinished, true, true, "refused"),
        (IamRole, "r", &[OURS, (INFRA_ID_TAG, "other")], Unfinished, true, true, "retained"),
    ];
    for (index, (kind, name, tags, guest_cleanup, infrastructure, guest_data, expected)) in
        cases.into_iter().enumerate()
    {
        let consent = Consent {
            guest_cleanup,
            infrastructure,
            guest_data,
            ..Consent::default()
        };
        let id = cluster().location.aws.unwrap().id(kind, name).unwrap();
        let (owner, resource) = (
            Owner::new(&cluster(), []).with(consent),
            Resource::new(id, kind.role(), "", None),
        );
        assert_eq!(
            check(&owner, &resource, &attributes(tags, name)),
            expected,
            "case {index}"
        );
    }
}

#[test]
fn only_what_is_the_clusters_alone_and_at_home_is_proved() {
    let instance = INSTANCE;
    let group = "us-east-1:111111111111:security-group/sg-1";
    let service = "us-west-2::vpc-endpoint-service/vpce-svc-1";
    let other = ("kubernetes.io/cluster/other", "owned");
    #[rustfmt::skip]
    let cases = [
        (instance, &[OURS, NODE][..], "", "ours"),
        (instance, &[OURS, ("karpenter.sh/nodepool", "default")], "", "ours"),
        (instance, &[OURS, NODE, ("team", "owned")], "", "ours"),
        (instance, &[OURS, ("Name", "demo-x7-workers-1")], "", "refused"),
        (instance, &[NODE], "", "refused"),
        (instance, &[NODE, (OURS.0, "shared")], "", "refused"),
        (instance, &[NODE, ("kubernetes.io/cluster/demo-x77", "owned")], "", "refused"),
        (instance, &[OURS, NODE, other], "", "refused"),
        (instance, &[OURS, NODE, (other.0, "shared")], "", "refused"),
        (instance, &[OURS, NODE, ("DO-NOT-DELETE", "")], "", "refused"),
        (instance, &[OURS, NODE, ("hypershift.openshift.io/do-not-delete", "true")], "", "refused"),
        (instance, &[OURS, ("Name", "demo-x7-bastion")], "", "kept"),
        (instance, &[OURS, ("Name", "demo-demo-x7-http-proxy")], "", "kept"),
        ("us-east-2:111111111111:instance/i-1", &[OURS, NODE], "", "refused"),
        ("us-east-1:222222222222:instance/i-1", &[OURS, NODE], "", "refused"),
        ("us-east-1:333333333333:vpc-endpoint/vpce-1", &[OURS, ENDPOINT], "", "ours"),
        ("us-east-1:333333333333:vpc-endpoint/vpce-1", &[OURS], "", "refused"),
        (group, &[OURS], "demo-x7-default-sg", "ours"),
        (group, &[OURS], "demo-x7-vpce-private-router", "ours"),
        (group, &[OURS], "demo-x7-worker-sg", "refused"),
        (group, &[OURS], "demo-x77-default-sg", "refused"),
        (group, &[OURS], "k8s-elb-a1", "kept"),
        (group, &[], "demo-x7-default-sg", "refused"),
        (service, &[OURS, other], "", "ours"),
        (service, &[OURS, (other.0, "shared")], "", "refused"),
        (service, &[other], "", "refused"),
    ];
    for (arn, tags, name, expected) in cases {
        let found = check(
            &Owner::new(&cluster(), []),
            &resource(arn),
            &attributes(tags, name),
        );
        assert_eq!(found, expected, "{arn} {tags:?} {name}");
    }
    let homeless = Identity {
        location: Location::default(),
        ..cluster()
    };
    assert!(
        prove(
            &Owner::new(&homeless, []),
            &resource(service),
            &attributes(&[OURS], ""),
            Mark::Tag
        )
        .is_err()
    );
}

#[test]
fn a_search_wants_only_what_the_clusters_controllers_made() {
    use AwsKind::*;
    let (all, instances, named) = (
        "tagged-resources/demo-x7",
        "tagged-instances/demo-x7",
        "instances-named/m",
    );
    #[rustfmt::skip]
    let cases = [
        (named, Instance, ("Name", "m"), "", true),
        (named, Instance, ("Name", "m2"), "", false),
        (named, SecurityGroup, ("Name", "m"), "demo-x7-default-sg", false),
        (instances, Instance, OURS, "", true),
        (instances, SecurityGroup, OURS, "demo-x7-default-sg", true),
        (instances, SecurityGroup, OURS, "demo-x7-vpce-private-router", false),
        (instances, VpcEndpoint, ("AWSEndpointService", "private-router"), "", false),
        (all, Instance, OURS, "", true),
        (all, SecurityGroup, OURS, "demo-x7-vpce-private-router", true),
        (all, SecurityGroup, OURS, "demo-x7-worker-sg", false),
        (all, VpcEndpoint, ("AWSEndpointService", "private-router"), "", true),
        (all, VpcEndpoint, OURS, "", false),
    ];
    for (search, kind, tag, name, expected) in cases {
        let id = id(&format!("us-east-1:111111111111:{search}"));
        let wanted = is_wanted(&cluster(), &id, kind, &attributes(&[tag], name));
        assert_eq!(wanted, expected, "{search} {kind:?} {tag:?} {name}");
    }
}

#[test]
fn the_clusters_vpc_and_its_default_group_tell_it_from_a_namesake() {
    let mut placed = cluster();
    let site = placed.location.aws.as_mut().unwrap();
    (site.vpc, site.default_group) = (Some("vpc-1".into()), Some("sg-1".into()));
    let (placed, unplaced) = (Owner::new(&placed, []), Owner::new(&cluster(), []));
    let node_in = |vpc: &str| Attributes {
        vpc: Some(vpc.to_owned()),
        ..attributes(&[OURS, NODE], "")
    };
    let named = resource(INSTANCE);
    let through = |search| resource(search).reveals(named.id.clone(), named.role);
    let by_tag = through("us-east-1:111111111111:tagged-resources/demo-x7");
    let by_name = through("us-east-1:111111111111:instances-named/m");
    assert_eq!(check(&placed, &by_tag, &node_in("vpc-1")), "ours");
    assert_eq!(check(&placed, &by_tag, &node_in("vpc-2")), "kept");
    assert_eq!(check(&placed, &by_name, &node_in("vpc-2")), "refused");
    assert_eq!(check(&placed, &named, &node_in("vpc-2")), "refused");
    // As for a record that an earlier version wrote.
    assert_eq!(check(&unplaced, &by_tag, &node_in("vpc-2")), "ours");

    let group = |id| resource(&format!("us-east-1:111111111111:security-group/{id}"));
    let default = attributes(&[OURS], "demo-x7-default-sg");
    assert_eq!(check(&placed, &group("sg-1"), &default), "ours");
    assert_eq!(check(&placed, &group("sg-2"), &default), "refused");
    let endpoints = attributes(&[OURS], "demo-x7-vpce-private-router");
    assert_eq!(check(&placed, &group("sg-2"), &endpoints), "ours");
}

#[test]
fn an_instance_takes_only_the_volumes_it_came_with_unless_the_user_agrees() {
    let owner = Owner::new(&cluster(), []);
    let willing = owner.clone().with(Consent {
        guest_data: true,
        ..Consent::default()
    });
    for (attached, expected) in [
        ("2026-01-01T00:00:02Z", "ours"),
        ("2026-01-01T00:04:00Z", "refused"),
        ("unknown", "refused"),
    ] {
        let node = Attributes {
            made: "2026-01-01T00:00:00Z".parse().ok(),
            launched: "2026-01-02T00:00:00Z".parse().ok(),
            doomed_volumes: vec![("vol-1".to_owned(), attached.parse().ok())],
            ..attributes(&[OURS, NODE], "")
        };
        assert_eq!(check(&owner, &resource(INSTANCE), &node), expected);
        assert_eq!(check(&willing, &resource(INSTANCE), &node), "ours");
    }
}
