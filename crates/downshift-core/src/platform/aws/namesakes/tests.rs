use super::*;
use crate::aws::AwsKind::{Instance, VpcEndpoint};
use crate::aws::AwsSite;
use crate::cloud::Consent;
use crate::model::{ClusterName, Location};

const NODE: (&str, &str) = ("karpenter.sh/nodepool", "default");
const ENDPOINT: (&str, &str) = ("AWSEndpointService", "private-router");
const BEFORE: &str = "2026-01-01T00:00:00Z";
const DURING: &str = "2026-01-03T00:00:00Z";
const AFTER: &str = "2026-01-05T00:00:00Z";

fn owner(vpc: Option<&str>) -> Owner {
    let site = AwsSite::new("us-east-1", &["arn:aws:iam::111111111111:role/r"], None);
    let cluster = Identity {
        infra_id: "demo-x7".to_owned(),
        created: "2026-01-02T00:00:00Z".parse().ok(),
        gone_since: "2026-01-04T00:00:00Z".parse().ok(),
        location: Location {
            aws: site.map(|site| AwsSite {
                vpc: vpc.map(str::to_owned),
                ..site
            }),
            ..Location::default()
        },
        ..Identity::named(ClusterName::new("clusters", "demo"))
    };
    Owner::new(&cluster, [])
}

fn attributes((key, value): (&str, &str), vpc: &str, made: &str) -> Attributes {
    Attributes {
        tags: vec![(key.to_owned(), value.to_owned())],
        vpc: Some(vpc.to_owned()),
        made: made.parse().ok(),
        ..Attributes::default()
    }
}

fn check(owner: &Owner, tagged: &[(AwsKind, Attributes)]) -> &'static str {
    let tagged = tagged
        .iter()
        .map(|(kind, attributes)| (*kind, "id", attributes));
    match objection(owner, tagged, true) {
        None => "clear",
        Some(Sighting::Refused(_)) => "refused",
        Some(Sighting::Inherited(_)) => "held",
        Some(other) => panic!("{other:?}"),
    }
}

#[test]
fn what_was_made_outside_the_clusters_lifetime_is_another_copys() {
    let owner = owner(Some("vpc-1"));
    let overriding = owner.clone().with(Consent {
        inherited_machines: true,
        ..Consent::default()
    });
    for (kind, tag, made, expected, overridden) in [
        (Instance, NODE, DURING, "clear", "clear"),
        (Instance, NODE, BEFORE, "held", "clear"),
        (Instance, NODE, AFTER, "refused", "refused"),
        (VpcEndpoint, ENDPOINT, DURING, "clear", "clear"),
        (VpcEndpoint, ENDPOINT, BEFORE, "held", "clear"),
        (VpcEndpoint, ENDPOINT, AFTER, "refused", "refused"),
        (
            Instance,
            ("Name", "demo-x7-http-proxy"),
            BEFORE,
            "clear",
            "clear",
        ),
        (VpcEndpoint, ("Name", "s3"), BEFORE, "clear", "clear"),
    ] {
        let here = [(kind, attributes(tag, "vpc-1", made))];
        assert_eq!(check(&owner, &here), expected, "{tag:?} {made}");
        assert_eq!(check(&overriding, &here), overridden, "{tag:?} {made}");
        assert_eq!(
            check(&owner, &[(kind, attributes(tag, "vpc-2", made))]),
            "clear"
        );
    }
    let restarted = Attributes {
        launched: AFTER.parse().ok(),
        ..attributes(NODE, "vpc-1", DURING)
    };
    assert_eq!(check(&owner, &[(Instance, restarted)]), "refused");
}

#[test]
fn nodes_in_two_vpcs_prove_nothing_unless_the_clusters_is_known() {
    let nodes = ["vpc-1", "vpc-2"].map(|vpc| (Instance, attributes(NODE, vpc, DURING)));
    assert_eq!(check(&owner(None), &nodes), "refused");
    assert_eq!(check(&owner(None), &nodes[1..]), "clear");
    assert_eq!(check(&owner(Some("vpc-1")), &nodes), "clear");
}

#[test]
fn a_borrowed_infra_id_shows_on_the_lenders_instances() {
    let role = "sigs.k8s.io/cluster-api-provider-aws/role";
    for (tag, is_anothers) in [
        (("Name", "demo-x7-master-0"), true),
        ((role, "control-plane"), true),
        ((role, "node"), false),
        (("aws:eks:cluster-name", "demo-x7"), true),
        (("MachineName", "clusters-other/workers-1"), true),
        (("MachineName", "clusters-demo/workers-1"), false),
        (NODE, false),
    ] {
        // In the management account, whose VPC is never the cluster's.
        let lenders = attributes(tag, "vpc-2", DURING);
        let found = objection(&owner(Some("vpc-1")), [(Instance, "id", &lenders)], false);
        assert_eq!(found.is_some(), is_anothers, "{tag:?}");
    }
}
