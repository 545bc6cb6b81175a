//! Whose a resource is, by what AWS shows of it.

use super::{AwsId, AwsKind};
use crate::model::Identity;
use crate::proof::Sighting;

const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";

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
    if let Some(tag) = crate::protection::tag_on(|key| marks.tag(key)) {
        return refuse(format!("it is tagged {tag}"));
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
mod tests;
