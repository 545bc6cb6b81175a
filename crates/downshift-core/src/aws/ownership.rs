//! Whose a resource is, by what AWS shows of it.

use super::{AwsId, AwsKind};
use crate::model::Identity;
use crate::proof::Sighting;

const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";
const PROTECTION_TAG: &str = "DO-NOT-DELETE";

pub fn cluster_tag(cluster: &Identity) -> String {
    format!("{CLUSTER_TAG_PREFIX}{}", cluster.infra_id)
}

#[derive(Debug, Clone, Default)]
pub struct Marks {
    pub tags: Vec<(String, String)>,
    /// A security group's own name, which unlike its `Name` tag cannot be changed.
    pub group_name: String,
    /// When an instance was last started.
    pub launched: Option<jiff::Timestamp>,
}

impl Marks {
    fn tag(&self, key: &str) -> Option<&str> {
        let found = self.tags.iter().find(|(other, _)| other == key);
        found.map(|(_, value)| value.as_str())
    }

    /// What follows `<infraID>-` in the group's name.
    fn group_purpose(&self, cluster: &Identity) -> &str {
        let rest = self.group_name.strip_prefix(&cluster.infra_id);
        rest.and_then(|rest| rest.strip_prefix('-'))
            .unwrap_or_default()
    }

    /// `create infra`, the guest and the customer put the same tag on groups of their own.
    fn is_operators_group(&self, cluster: &Identity) -> bool {
        let purpose = self.group_purpose(cluster);
        purpose == "default-sg" || purpose.starts_with("vpce-")
    }
}

/// Whether a search is for this resource, which has the cluster's tag.
pub fn is_wanted(cluster: &Identity, search: &AwsId, kind: AwsKind, marks: &Marks) -> bool {
    use AwsKind::*;
    match (search.kind(), kind) {
        (InstancesNamed, Instance) => marks.tag("Name") == Some(search.name()),
        (TaggedInstances | TaggedResources, Instance) => true,
        (TaggedInstances, SecurityGroup) => marks.group_purpose(cluster) == "default-sg",
        (TaggedResources, SecurityGroup) => marks.is_operators_group(cluster),
        // The VPC's endpoint for S3 is `create infra`'s.
        (TaggedResources, VpcEndpoint) => marks.tag("AWSEndpointService").is_some(),
        _ => false,
    }
}

/// What shows that an instance with the cluster's tag is of some other cluster. Whoever creates a
/// HostedCluster chooses its infraID, and could choose the management cluster's.
pub fn sign_of_another_cluster(cluster: &Identity, instance: &Marks) -> Option<String> {
    if cluster.was_gone_by(instance.launched) {
        return Some("newer than the cluster's end, as after a restore".to_owned());
    }
    let installers = format!("{}-master-", cluster.infra_id);
    if instance
        .tag("Name")
        .is_some_and(|name| name.starts_with(&installers))
        || instance.tag("sigs.k8s.io/cluster-api-provider-aws/role") == Some("control-plane")
    {
        return Some("a control-plane node, which no hosted cluster has".to_owned());
    }
    if instance.tag("aws:eks:cluster-name").is_some() {
        return Some("a node of an EKS cluster".to_owned());
    }
    let (namespace, _) = instance.tag("MachineName")?.split_once('/')?;
    (namespace != cluster.name.control_plane_namespace())
        .then(|| format!("a machine of namespace {namespace}"))
}

/// The part of the proof that the resource itself gives.
pub fn prove(cluster: &Identity, id: &AwsId, marks: &Marks) -> Result<(), Box<Sighting>> {
    let refuse = |why: String| Err(Box::new(Sighting::Refused(why)));
    let is_at_home = cluster.aws.as_ref().is_some_and(|site| {
        id.account().is_none_or(|account| {
            id.region() == site.region
                && [&*site.account, &*site.network_account].contains(&account)
        })
    });
    if !is_at_home {
        return refuse("it is outside the cluster's account and region".to_owned());
    }
    let ours = cluster_tag(cluster);
    if marks.tag(&ours) != Some("owned") {
        return refuse(format!("it is not tagged {ours}=owned"));
    }
    if marks.tag(PROTECTION_TAG).is_some() {
        return refuse(format!("it is tagged {PROTECTION_TAG}"));
    }
    let is_rival = |(key, value): &&(String, String)| {
        key.starts_with(CLUSTER_TAG_PREFIX) && *key != ours && value == "owned"
    };
    match (id.kind(), marks.tags.iter().find(is_rival)) {
        // The operator adds the management cluster's tag to every service.
        (AwsKind::EndpointService, _) => Ok(()),
        (_, Some((rival, _))) => refuse(format!("it is also tagged {rival}=owned")),
        (AwsKind::SecurityGroup, _) if !marks.is_operators_group(cluster) => refuse(format!(
            "control-plane-operator makes no group named {}",
            marks.group_name
        )),
        (AwsKind::Instance, _)
            if marks.tag("Name") == Some(&format!("{}-bastion", cluster.infra_id)) =>
        {
            let why = "it is a bastion, which `hypershift destroy bastion aws` removes";
            Err(Box::new(Sighting::Kept(why.to_owned())))
        }
        (AwsKind::Instance, _)
            if marks.tag("Name").is_some_and(|name| {
                name.ends_with(&format!("{}-http-proxy", cluster.infra_id))
            }) =>
        {
            let why = "it is the proxy that `create infra` made, which `hypershift destroy infra aws` removes";
            Err(Box::new(Sighting::Kept(why.to_owned())))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::AwsSite;
    use crate::model::ClusterName;

    const OURS: (&str, &str) = ("kubernetes.io/cluster/demo-x7", "owned");

    fn cluster() -> Identity {
        Identity {
            infra_id: "demo-x7".to_owned(),
            aws: AwsSite::new("us-east-1", &["arn:aws:iam::111111111111:role/r"], None),
            ..Identity::named(ClusterName::new("clusters", "demo"))
        }
    }

    fn marks(tags: &[(&str, &str)], group_name: &str) -> Marks {
        let tags = tags.iter().map(|(k, v)| (k.to_string(), v.to_string()));
        Marks {
            tags: tags.collect(),
            group_name: group_name.to_owned(),
            launched: None,
        }
    }

    fn id(rest: &str) -> AwsId {
        AwsId::parse(&format!("arn:aws:ec2:{rest}")).unwrap()
    }

    #[test]
    fn only_what_is_the_clusters_alone_and_at_home_is_proved() {
        let instance = "us-east-1:111111111111:instance/i-1";
        let group = "us-east-1:111111111111:security-group/sg-1";
        let service = "us-west-2::vpc-endpoint-service/vpce-svc-1";
        let other = ("kubernetes.io/cluster/other", "owned");
        for (arn, tags, name, is_proved) in [
            (instance, &[OURS][..], "", true),
            (instance, &[], "", false),
            (instance, &[(OURS.0, "shared")], "", false),
            (
                instance,
                &[("kubernetes.io/cluster/demo-x77", "owned")],
                "",
                false,
            ),
            (instance, &[OURS, other], "", false),
            (instance, &[OURS, ("DO-NOT-DELETE", "")], "", false),
            (instance, &[OURS, ("Name", "demo-x7-bastion")], "", false),
            (
                instance,
                &[OURS, ("Name", "demo-demo-x7-http-proxy")],
                "",
                false,
            ),
            ("us-east-2:111111111111:instance/i-1", &[OURS], "", false),
            ("us-east-1:222222222222:instance/i-1", &[OURS], "", false),
            (group, &[OURS], "demo-x7-default-sg", true),
            (group, &[OURS], "demo-x7-vpce-private-router", true),
            (group, &[OURS], "demo-x7-worker-sg", false),
            (group, &[OURS], "k8s-elb-a1", false),
            (group, &[], "demo-x7-default-sg", false),
            (service, &[OURS, other], "", true),
            (service, &[other], "", false),
        ] {
            let proof = prove(&cluster(), &id(arn), &marks(tags, name));
            assert_eq!(proof.is_ok(), is_proved, "{arn} {tags:?} {name}");
        }
    }

    #[test]
    fn a_search_passes_over_the_endpoint_that_create_infra_made() {
        let search = id("us-east-1:111111111111:tagged-resources/demo-x7");
        let wanted = |tags| is_wanted(&cluster(), &search, AwsKind::VpcEndpoint, &marks(tags, ""));
        assert!(!wanted(&[OURS]));
        assert!(wanted(&[OURS, ("AWSEndpointService", "private-router")]));
    }

    #[test]
    fn an_instance_launched_after_the_cluster_had_gone_is_a_restored_clusters() {
        let gone = Identity {
            gone_since: "2026-01-02T00:00:00Z".parse().ok(),
            ..cluster()
        };
        let is_anothers = |at: &str| {
            let instance = Marks {
                launched: at.parse().ok(),
                ..marks(&[OURS], "")
            };
            sign_of_another_cluster(&gone, &instance).is_some()
        };
        assert!(is_anothers("2026-01-03T00:00:00Z") && !is_anothers("2026-01-01T00:00:00Z"));
    }

    #[test]
    fn a_borrowed_infra_id_shows_on_the_lenders_instances() {
        for (tag, is_anothers) in [
            (("Name", "demo-x7-master-0"), true),
            (("aws:eks:cluster-name", "demo-x7"), true),
            (("MachineName", "clusters-other/workers-1"), true),
            (("MachineName", "clusters-demo/workers-1"), false),
            (("karpenter.sh/nodepool", "default"), false),
        ] {
            let sign = sign_of_another_cluster(&cluster(), &marks(&[OURS, tag], ""));
            assert_eq!(sign.is_some(), is_anothers, "{tag:?}");
        }
    }
}
