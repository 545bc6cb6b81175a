//! The part of a proof of ownership that the resource itself gives. The adapter adds what takes
//! further reads: that nothing else still uses it.

use super::attributes::{CLUSTER_TAG_PREFIX, INFRA_ID_TAG};
use super::{Attributes, AwsId, AwsKind, Maker, cluster_tag};
use crate::cloud::{GuestCleanup, Owner, Sighting};
use crate::ledger::{LEFT_BY_GUEST, NOT_ASKED};
use crate::model::Identity;
use crate::resource::{CloudId, Resource};

/// `Err` says why the resource is not to be deleted.
pub type Proof<T = ()> = Result<T, Box<Sighting>>;

fn refuse<T>(why: impl Into<String>) -> Proof<T> {
    Err(Box::new(Sighting::Refused(why.into())))
}

fn keep<T>(why: impl Into<String>) -> Proof<T> {
    Err(Box::new(Sighting::Kept(why.into())))
}

fn retain<T>(why: impl Into<String>) -> Proof<T> {
    Err(Box::new(Sighting::Retained(why.into())))
}

/// Whether a search is for this resource, which has the cluster's tag.
pub fn is_wanted(cluster: &Identity, search: &AwsId, kind: AwsKind, it: &Attributes) -> bool {
    use AwsKind::*;
    let maker = Maker::of(cluster, kind, it);
    match (search.kind(), kind) {
        _ if it.goes_with_parent => false,
        (InstancesNamed, Instance) => it.tag("Name") == Some(search.name()),
        (TaggedInstances | TaggedResources, Instance) => true,
        (TaggedInstances, SecurityGroup) => it.purpose(cluster) == "default-sg",
        (TaggedResources | TaggedByKarpenter, _) => maker == Maker::Controller,
        (TaggedByGuest, _) => matches!(maker, Maker::Guest | Maker::StorageDriver),
        (TaggedInfrastructure, _) => true,
        _ => false,
    }
}

/// What shows that a resource was made for the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Tag,
    /// See [`super::untagged`]. It takes further reads, which the adapter has made.
    Form,
}

/// Returns who made it.
pub fn prove(owner: &Owner, resource: &Resource, it: &Attributes, mark: Mark) -> Proof<Maker> {
    let cluster = owner.cluster();
    let place = cluster.location.aws.as_ref().zip(resource.id.aws());
    let Some((site, id)) = place.filter(|(site, id)| site.holds(id)) else {
        return refuse("it is outside the cluster's account and region");
    };
    let maker = Maker::of(cluster, id.kind(), it);
    let is_tagged_iam = id.kind().service() == "iam" && it.is_from_create(cluster);
    if mark == Mark::Tag && !it.is_owned_by(cluster) && !is_tagged_iam {
        return refuse(format!("it is not tagged {}=owned", cluster_tag(cluster)));
    }
    // `create infra` makes a second VPC outside a shared VPC's account, to start the zones in.
    let is_second_vpc = maker == Maker::Network && id.account() != Some(&site.network_account);
    if let Some(vpc) = it.foreign_vpc(cluster).filter(|_| !is_second_vpc) {
        let why = format!("it is in {vpc}, which is not the cluster's VPC");
        // With only the tag to link them it is a namesake's. If an object names it, it may be a leak.
        let search = resource.found_through.as_ref().and_then(CloudId::aws);
        return match search.map(AwsId::kind) {
            None | Some(AwsKind::InstancesNamed) => refuse(why),
            Some(_) => keep(why),
        };
    }
    is_unclaimed(cluster, id.kind(), maker, it)?;
    if cluster.was_gone_by(it.made) {
        return refuse("it is newer than the cluster's end, as after a restore");
    }
    match (maker, id.kind()) {
        (Maker::Controller, AwsKind::Instance) => match it.data_volume() {
            Some(volume) if !owner.consent().guest_data => refuse(format!(
                "volume {volume} was attached to it later and would go with it; turn off that volume's DeleteOnTermination, or pass --delete-guest-data"
            )),
            _ => Ok(()),
        },
        // The operator makes this group once, so another of the name is a successor's.
        (Maker::Controller, AwsKind::SecurityGroup) if it.purpose(cluster) == "default-sg" => {
            match site.default_group.as_ref().filter(|own| *own != id.name()) {
                Some(own) => refuse(format!("the cluster's own default group was {own}")),
                None => Ok(()),
            }
        }
        (Maker::Controller, _) => Ok(()),
        (Maker::Guest, _) => guests_may_go(owner),
        (Maker::StorageDriver, kind) => data_may_go(owner, kind, it),
        (Maker::CommandLine | Maker::Proxy | Maker::Network, _)
            if owner.consent().infrastructure =>
        {
            Ok(())
        }
        (Maker::CommandLine | Maker::Proxy, AwsKind::Instance) => keep(
            "it is a bastion or a proxy, which `downshift destroy cluster aws` or `destroy infra aws` removes",
        ),
        (Maker::CommandLine | Maker::Proxy | Maker::Network, _) => {
            refuse("no controller of the cluster made it")
        }
        (Maker::Unknown, AwsKind::Instance) => {
            refuse("neither Cluster API nor Karpenter launched it")
        }
        (Maker::Unknown, _) => retain(
            "it has the cluster's tag, but neither HyperShift nor the guest made it; delete it by hand if it is unused",
        ),
    }?;
    Ok(maker)
}

/// That no tag protects it, or shares it with another cluster.
fn is_unclaimed(cluster: &Identity, kind: AwsKind, maker: Maker, it: &Attributes) -> Proof {
    // What a controller should have deleted holds its finalizer. Nothing else holds the cluster up.
    let stays = |why: String, otherwise: fn(String) -> Sighting| match maker {
        Maker::Controller | Maker::Unknown => refuse(why),
        _ => Err(Box::new(otherwise(why))),
    };
    if let Some(tag) = it.protection() {
        return stays(format!("it is tagged {tag}"), Sighting::Protected);
    }
    let ours = cluster_tag(cluster);
    let is_another_user = |(key, value): &&(String, String)| {
        // The operator adds the management cluster's tag to every service. A subnet keeps the tag
        // of each cluster that ever ran in it, so its interfaces are asked instead.
        let is_expected = matches!(
            (kind, value.as_str()),
            (AwsKind::EndpointService, "owned") | (AwsKind::Subnet | AwsKind::Vpc, "shared")
        );
        (key.starts_with(CLUSTER_TAG_PREFIX) && *key != ours && !is_expected)
            || (key == INFRA_ID_TAG && *value != cluster.infra_id)
    };
    match it.tags.iter().find(is_another_user) {
        Some((key, value)) => stays(
            format!("it is also tagged {key}={value}"),
            Sighting::Retained,
        ),
        None => Ok(()),
    }
}

pub fn guests_may_go(owner: &Owner) -> Proof {
    match owner.consent().guest_cleanup {
        _ if owner.consent().infrastructure => Ok(()),
        GuestCleanup::Unfinished => Ok(()),
        GuestCleanup::Succeeded => keep(LEFT_BY_GUEST),
        GuestCleanup::NotAsked => keep(NOT_ASKED),
    }
}

fn data_may_go(owner: &Owner, kind: AwsKind, it: &Attributes) -> Proof {
    const BACKUP_TOOLS: [&str; 4] = ["velero.io/", "aws:backup:", "aws:dlm:", "kasten"];
    let is_backup = |(key, _): &(String, String)| BACKUP_TOOLS.iter().any(|it| key.starts_with(it));
    // A backup tool copies the volume's tags, or has the driver take a snapshot of a telling name.
    let is_drivers = it.tag("CSIVolumeSnapshotName").is_some()
        && !it.tags.iter().any(is_backup)
        && !(it.tag("kubernetes.io/created-for/volumesnapshot/name"))
            .is_some_and(|it| it.starts_with("velero-"));
    match owner.consent().guest_cleanup {
        GuestCleanup::NotAsked => keep(NOT_ASKED),
        GuestCleanup::Succeeded => keep(LEFT_BY_GUEST),
        _ if kind == AwsKind::Snapshot && !is_drivers => {
            keep("it is a backup, or at least not the guest's own snapshot")
        }
        _ if owner.consent().guest_data => Ok(()),
        _ => retain("it may hold data; `downshift leaks settle --delete-guest-data` deletes it"),
    }
}

#[cfg(test)]
mod tests;
