//! What AWS would refuse, asked about every type of resource that a cluster has.

use std::collections::BTreeSet;

use downshift_core::aws::AwsKind::{self, *};
use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::resource::{CloudId, Resource};
use downshift_lab::{Account, AwsFault, AwsRequest, AwsService};

use super::subject::Subject;

const OPTIONAL: [&str; 3] = [
    "ec2:DescribeInstanceAttribute",
    "elasticloadbalancing:DescribeLoadBalancerAttributes",
    "iam:SimulatePrincipalPolicy",
];

fn barred(foresight: &Foresight, kind: BarrierKind) -> BTreeSet<AwsKind> {
    assert!(
        foresight.barriers.iter().all(|it| it.kind == kind),
        "{foresight:#?}"
    );
    let ids = foresight
        .barriers
        .iter()
        .map(|it| CloudId::parse(&it.subject));
    ids.map(|it| it.aws().unwrap().kind()).collect()
}

fn set_protection(it: &Subject, doomed: &[CloudId], value: &str) {
    let one = |kind| {
        doomed
            .iter()
            .filter_map(CloudId::aws)
            .find(|it| it.kind() == kind)
            .unwrap()
    };
    let instance = [
        ("InstanceId", one(Instance).name()),
        ("DisableApiTermination.Value", value),
    ];
    let arn = one(Balancer).to_string();
    let balancer = [
        ("LoadBalancerArn", arn.as_str()),
        ("Attributes.member.1.Key", "deletion_protection.enabled"),
        ("Attributes.member.1.Value", value),
    ];
    for request in [
        AwsRequest::query(AwsService::Ec2, "ModifyInstanceAttribute", &instance),
        AwsRequest::query(AwsService::ElbV2, "ModifyLoadBalancerAttributes", &balancer),
    ] {
        let key = Account::Customer.access_key();
        let (status, body) = it
            .runtime
            .block_on(it.scene.aws().send(&key, &request))
            .unwrap();
        assert_eq!(status, 200, "{body}");
    }
}

pub fn foresees_each_refusal_and_deletes_nothing(it: &Subject, all: &[Resource]) {
    let (aws, doomed) = (
        it.scene.aws(),
        Vec::from_iter(all.iter().map(|it| it.id.clone())),
    );
    let kinds = BTreeSet::from_iter(doomed.iter().map(|it| it.aws().unwrap().kind()));
    let foresee = || it.runtime.block_on(it.cloud.foresee(&doomed));
    let left = it.cluster.left_in_aws();

    assert_eq!(foresee(), Foresight::default());
    let in_ec2 = kinds.iter().filter(|it| it.service() == "ec2").count();
    // The lab is not AWS's own endpoint, so each action is first tried on nothing.
    assert_eq!(
        aws.calls().iter().filter(|it| it.is_dry_run).count(),
        2 * in_ec2
    );

    aws.set_fault(Some(AwsFault::ReadOnly));
    assert_eq!(barred(&foresee(), BarrierKind::CloudPermission), kinds);
    aws.set_fault(None);

    let denied = [
        "ec2:DeleteSubnet",
        "iam:DetachRolePolicy",
        "s3:DeleteObjectVersion",
    ];
    denied.iter().for_each(|it| aws.deny(it));
    assert_eq!(
        barred(&foresee(), BarrierKind::CloudPermission),
        [Subnet, IamRole, Bucket].into()
    );
    OPTIONAL.iter().for_each(|it| aws.deny(it));
    let blind = foresee();
    assert_eq!(
        barred(&blind, BarrierKind::CloudPermission),
        [Subnet].into()
    );
    assert_eq!(blind.unchecked.len(), OPTIONAL.len(), "{blind:#?}");
    denied
        .iter()
        .chain(&OPTIONAL)
        .for_each(|it| aws.restore(it));
    assert!(aws.calls().iter().all(|it| !it.is_write()));

    aws.set_fault(Some(AwsFault::IgnoresDryRun));
    let ignored = foresee();
    aws.set_fault(None);
    assert!(
        ignored
            .unchecked
            .iter()
            .any(|it| it.contains("ec2:DeleteVpc:")),
        "{ignored:#?}"
    );
    assert_eq!(it.cluster.left_in_aws(), left);

    set_protection(it, &doomed, "true");
    assert_eq!(
        barred(&foresee(), BarrierKind::TerminationProtection),
        [Instance, Balancer].into()
    );
    set_protection(it, &doomed, "false");
}
