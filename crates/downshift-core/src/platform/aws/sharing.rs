//! What another HostedCluster's spec shows that it uses.

use super::{AwsId, AwsKind, dns, iam};
use crate::model::{ClusterName, Identity, Inventory, Layer, Spec};
use crate::platform::Borrower;

/// Whether `other` needs something that was made for `maker`. `vpc` is where the resource is, if
/// that is known to differ from what the maker's spec says.
pub fn uses(other: &Identity, maker: &Identity, id: &AwsId, vpc: Option<&str>) -> bool {
    use AwsKind::*;
    let (Some(theirs), Some(ours)) = (&other.location.aws, &maker.location.aws) else {
        return false;
    };
    let is_near = theirs.accounts().any(|it| Some(it) == id.account());
    let has_our_vpc = theirs.vpc.is_some() && theirs.vpc.as_deref() == vpc.or(ours.vpc.as_deref());
    let has_our_name = is_near && other.name.name == maker.name.name;
    match id.kind() {
        // A NodePool names the profile, and a cluster that borrows the roles borrows that too.
        Profile | IamRole
            if id.name().contains("-worker")
                && theirs.roles.iter().any(|it| ours.roles.contains(it)) =>
        {
            true
        }
        IamRole | Provider => iam::is_named_by(other, id),
        Document => {
            let documents = theirs.issuer.as_ref().and_then(|it| theirs.documents(it));
            documents.is_some_and(|all| all.contains(id)) || subscribes(other, maker)
        }
        Zone => theirs.zones.iter().any(|zone| zone == id.name()),
        Record => {
            let name = id.short_name();
            let is_hostname = |it: &String| it == name || dns::is_owner_record_of(name, it);
            dns::wildcard(other).is_some_and(|it| it == name)
                || theirs.hostnames.iter().any(is_hostname)
                // Their endpoints would look as if they had gone.
                || (has_our_name && theirs.network_account != ours.network_account && dns::is_under(name, dns::LOCAL_DOMAIN))
        }
        Vpc | Subnet | RouteTable | InternetGateway | NatGateway | Address | DhcpOptions
        | VpcEndpoint | Share | Instance | SecurityGroup => has_our_vpc,
        _ => false,
    }
}

/// The operator publishes under the infraID. The host tells nothing: it may be a CDN before the bucket.
pub fn is_issuer_of(cluster: &Identity, issuer: &str) -> bool {
    (issuer.rsplit_once('/')).is_some_and(|(_, last)| !last.is_empty() && last == cluster.infra_id)
}

pub(super) fn subscribes(other: &Identity, maker: &Identity) -> bool {
    let issuer = other
        .location
        .aws
        .as_ref()
        .and_then(|it| it.issuer.as_ref());
    issuer.is_some_and(|it| is_issuer_of(maker, it))
}

/// What a NodePool would name to use a resource.
#[derive(Clone, Copy)]
pub(super) enum PoolsUse<'a> {
    Profile(&'a str),
    Group(&'a str),
}

impl<'a> PoolsUse<'a> {
    pub fn of(id: &'a AwsId) -> Option<Self> {
        match id.kind() {
            AwsKind::SecurityGroup => Some(Self::Group(id.name())),
            AwsKind::Profile => Some(Self::Profile(id.name())),
            AwsKind::IamRole => ["-role", "-ROSA-Worker-Role"]
                .into_iter()
                .find_map(|it| id.name().strip_suffix(it))
                .map(Self::Profile),
            _ => None,
        }
    }
}

/// Other clusters' NodePools that name it. AWS protects a group or a profile only while the pool has an instance.
pub(super) fn borrowing_pools(
    fleet: &Inventory,
    cluster: &Identity,
    used: PoolsUse,
) -> Vec<Borrower> {
    let borrowers = fleet.all_of(Layer::NodePool).filter_map(|pool| {
        let Spec::NodePool {
            cluster_name,
            platform,
            ..
        } = &pool.spec
        else {
            return None;
        };
        let names_it = match used {
            PoolsUse::Profile(name) => platform.instance_profile.as_deref() == Some(name),
            PoolsUse::Group(id) => platform.security_groups.iter().any(|it| it == id),
        };
        let theirs = names_it.then(|| ClusterName::new(&pool.namespace, cluster_name))?;
        // One that has outlived its cluster launches nothing, and may be this cluster's own.
        let is_left_over = pool.is_deleting() && fleet.hosted_cluster(&theirs).is_none();
        (theirs != cluster.name && !is_left_over).then(|| Borrower {
            cluster: theirs,
            pool: pool.name.clone(),
        })
    });
    borrowers.collect()
}
