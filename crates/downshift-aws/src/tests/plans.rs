//! A plan is made while the nodes still run, and has to say what a run finds once they have gone.

use downshift_core::aws::AwsKind::{IamRole, Instance, Provider, Volume, Vpc, Zone};

use super::*;

#[tokio::test]
async fn a_node_hides_no_objection_from_a_plan() {
    let node = thing(Instance, "i-1").in_vpc(VPC).tag(OWNED);
    let node = node.tag(("karpenter.sh/nodepool", "default"));
    let stranger = thing(Instance, "i-2").in_vpc("vpc-2");
    let zone = thing(Zone, "Z1").named("demo.test").tag(OWNED);
    let zone = zone.link(Vpc, VPC).value(REGION);
    let volume = thing(Volume, "vol-1").tag(OWNED);
    let volume = volume.tag(("ebs.csi.aws.com/cluster", "true"));
    let issuer = "oidc.s3.us-east-1.amazonaws.com/demo-x7";
    let principal = format!("\"arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}\"");
    let trusting = thing(IamRole, "other-k2-node-pool").value(&principal);
    let mut neighbour = cluster("clusters", "other", "other-k2", "vpc-2");
    neighbour.location.aws.as_mut().unwrap().roles = vec![format!("{ACCOUNT}/demo-x7-node-pool")];
    let role = |name| thing(IamRole, name).tag(MADE_BY_CLI);

    let waits = "Attached: i-1";
    for (it, planned) in [
        (role("demo-x7-node-pool"), "InUse"),
        (role("demo-x7-cloud-controller"), waits),
        (thing(Provider, issuer).tag(MADE_BY_CLI), "Retained"),
        (zone.clone().link(Vpc, "vpc-2").value(REGION), "Retained"),
        (zone, waits),
        (volume.clone().link(Instance, "i-2"), "Retained"),
        (volume.link(Instance, "i-1"), waits),
    ] {
        let mut destroy = Destroy::of(&[&it, &own_vpc(), &node, &stranger, &trusting]);
        destroy.neighbours.push(neighbour.clone());
        destroy.consent.guest_data = true;
        destroy.consent.guest_cleanup = downshift_core::cloud::GuestCleanup::Unfinished;
        assert_eq!(destroy.verdict(&it).await, waits, "a run asks again later");
        destroy.consent.is_plan = true;
        assert_begins(destroy.verdict(&it).await, planned);
    }
}
