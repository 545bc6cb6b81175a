//! What matters in each of EC2's answers.

use aws_sdk_ec2::types::{self as ec2, Tag};
use downshift_core::aws::{Attributes, AwsKind};

use super::{life, present, text, time};
use crate::port::Found;

fn found(
    id: Option<&str>,
    tags: &[Tag],
    vpc: Option<&str>,
    add: impl FnOnce(&mut Attributes),
) -> Option<Found> {
    let mut attributes = Attributes {
        tags: tags
            .iter()
            .map(|tag| (text(tag.key()), text(tag.value())))
            .collect(),
        vpc: vpc.map(str::to_owned),
        ..Attributes::default()
    };
    add(&mut attributes);
    Some(present(id?, attributes))
}

fn in_state(state: Option<&str>, found: Option<Found>) -> Option<Found> {
    Some(Found {
        life: life(state),
        ..found?
    })
}

fn link(kind: AwsKind, id: Option<&str>) -> Option<(AwsKind, String)> {
    Some((kind, id.filter(|it| !it.is_empty())?.to_owned()))
}

pub fn instances(reservation: &ec2::Reservation) -> impl Iterator<Item = Found> {
    reservation.instances().iter().filter_map(instance)
}

fn instance(it: &ec2::Instance) -> Option<Found> {
    let found = found(it.instance_id(), it.tags(), it.vpc_id(), |found| {
        found.launched = time(it.launch_time());
        found
            .values
            .extend(running_vcpus(it).map(|it| it.to_string()));
        // A restart resets the launch time, but the first interface stays attached for life.
        let interfaces = it.network_interfaces().iter();
        let attached = interfaces.filter_map(|nic| time(nic.attachment()?.attach_time()));
        found.made = attached.chain(found.launched).min();
        let volumes = (it.block_device_mappings().iter())
            .filter(|device| device.device_name() != it.root_device_name())
            .filter_map(|device| device.ebs());
        found.doomed_volumes = volumes
            .filter(|volume| volume.delete_on_termination() != Some(false))
            .map(|volume| (text(volume.volume_id()), time(volume.attach_time())))
            .collect();
    });
    in_state(it.state().and_then(|it| Some(it.name()?.as_str())), found)
}

fn running_vcpus(it: &ec2::Instance) -> Option<i32> {
    use ec2::InstanceStateName::{Pending, Running};
    if !matches!(it.state()?.name()?, Pending | Running) {
        return Some(0);
    }
    let cpus = it.cpu_options()?;
    cpus.core_count()?.checked_mul(cpus.threads_per_core()?)
}

/// An instance of which only the profile is known.
pub fn profile_user(it: &ec2::IamInstanceProfileAssociation) -> Option<Found> {
    let profile = it.iam_instance_profile()?.arn()?.rsplit('/').next();
    found(it.instance_id(), &[], None, |found| {
        found.links.extend(link(AwsKind::Profile, profile))
    })
}

pub fn endpoint(it: &ec2::VpcEndpoint) -> Option<Found> {
    let add = |found: &mut Attributes| {
        found.made = time(it.creation_timestamp());
        found.values.extend(it.service_name.clone());
    };
    in_state(
        it.state().map(|it| it.as_str()),
        found(it.vpc_endpoint_id(), it.tags(), it.vpc_id(), add),
    )
}

/// An endpoint as its service's owner sees it, unless its connection has been closed.
pub fn connection(it: &ec2::VpcEndpointConnection) -> Option<Found> {
    let state = it.vpc_endpoint_state().map(|it| it.as_str());
    let is = |closed: &&str| state.is_some_and(|it| it.eq_ignore_ascii_case(closed));
    let found = found(it.vpc_endpoint_id(), &[], None, |found| {
        found.account = it.vpc_endpoint_owner.clone();
        (found.links).extend(link(AwsKind::EndpointService, it.service_id()));
    });
    in_state(state, found).filter(|_| !["rejected", "failed", "expired"].iter().any(is))
}

pub fn group(it: &ec2::SecurityGroup) -> Option<Found> {
    found(it.group_id(), it.tags(), it.vpc_id(), |found| {
        found.name = text(it.group_name());
        found.goes_with_parent = found.name == "default";
        let rules = it.ip_permissions().iter().chain(it.ip_permissions_egress());
        let named = rules.flat_map(|rule| rule.user_id_group_pairs());
        found
            .links
            .extend(named.filter_map(|pair| link(AwsKind::SecurityGroup, pair.group_id())));
    })
}

pub fn service(it: &ec2::ServiceConfiguration) -> Option<Found> {
    in_state(
        it.service_state().map(|it| it.as_str()),
        found(it.service_id(), it.tags(), None, |_| {}),
    )
}

pub fn vpc(it: &ec2::Vpc) -> Option<Found> {
    found(it.vpc_id(), it.tags(), it.vpc_id(), |found| {
        found.account = it.owner_id.clone();
        found
            .links
            .extend(link(AwsKind::DhcpOptions, it.dhcp_options_id()));
    })
}

pub fn subnet(it: &ec2::Subnet) -> Option<Found> {
    found(it.subnet_id(), it.tags(), it.vpc_id(), |found| {
        found.account = it.owner_id.clone()
    })
}

pub fn route_table(it: &ec2::RouteTable) -> Option<Found> {
    found(it.route_table_id(), it.tags(), it.vpc_id(), |found| {
        found.goes_with_parent = it.associations().iter().any(|it| it.main() == Some(true));
        let users = it.associations().iter().filter_map(|it| {
            link(AwsKind::Subnet, it.subnet_id())
                .or(link(AwsKind::InternetGateway, it.gateway_id()))
        });
        found.links.extend(users);
        found.is_taken = it
            .routes()
            .iter()
            .any(|route| route.gateway_id() != Some("local"));
    })
}

pub fn gateway(it: &ec2::InternetGateway) -> Option<Found> {
    let vpc = it.attachments().iter().find_map(|it| it.vpc_id());
    found(it.internet_gateway_id(), it.tags(), vpc, |_| {})
}

pub fn nat_gateway(it: &ec2::NatGateway) -> Option<Found> {
    let date = |found: &mut Attributes| found.made = time(it.create_time());
    in_state(
        it.state().map(|it| it.as_str()),
        found(it.nat_gateway_id(), it.tags(), it.vpc_id(), date),
    )
}

pub fn dhcp_options(it: &ec2::DhcpOptions) -> Option<Found> {
    found(it.dhcp_options_id(), it.tags(), None, |_| {})
}

pub fn address(it: &ec2::Address) -> Option<Found> {
    found(it.allocation_id(), it.tags(), None, |found| {
        found
            .links
            .extend(link(AwsKind::Interface, it.network_interface_id()));
    })
}

/// Only its description says which of AWS's own resources an interface serves.
fn user_in(description: &str) -> Option<(AwsKind, String)> {
    let after = |words| description.strip_prefix(words);
    let balancer = after("ELB ").map(|id| match id.contains('/') {
        true => (AwsKind::Balancer, id.to_owned()),
        false => (AwsKind::ClassicBalancer, id.to_owned()),
    });
    balancer
        .or_else(|| link(AwsKind::NatGateway, after("Interface for NAT Gateway ")))
        .or_else(|| link(AwsKind::VpcEndpoint, after("VPC Endpoint Interface ")))
}

pub fn interface(it: &ec2::NetworkInterface) -> Option<Found> {
    found(
        it.network_interface_id(),
        it.tag_set(),
        it.vpc_id(),
        |found| {
            let is_managed = it.requester_managed() == Some(true);
            found.name = text(it.description());
            found.account = it.owner_id.clone();
            found.is_taken =
                is_managed || it.status() != Some(&ec2::NetworkInterfaceStatus::Available);
            let instance = link(
                AwsKind::Instance,
                it.attachment().and_then(|it| it.instance_id()),
            );
            let user = instance.or_else(|| user_in(&found.name).filter(|_| found.is_taken));
            let groups = it
                .groups()
                .iter()
                .map(|it| link(AwsKind::SecurityGroup, it.group_id()));
            let address = link(
                AwsKind::Address,
                it.association().and_then(|it| it.public_ip()),
            );
            let links = [user, link(AwsKind::Subnet, it.subnet_id()), address];
            found
                .links
                .extend(links.into_iter().chain(groups).flatten());
        },
    )
}

pub fn template(it: &ec2::LaunchTemplate) -> Option<Found> {
    found(it.launch_template_id(), it.tags(), None, |found| {
        (found.name, found.made) = (text(it.launch_template_name()), time(it.create_time()));
    })
}

pub fn key_pair(it: &ec2::KeyPairInfo) -> Option<Found> {
    found(it.key_pair_id(), it.tags(), None, |found| {
        (found.name, found.made) = (text(it.key_name()), time(it.create_time()));
    })
}

pub fn volume(it: &ec2::Volume) -> Option<Found> {
    let found = found(it.volume_id(), it.tags(), None, |found| {
        found.made = time(it.create_time());
        found.values.extend(it.size().map(|gib| gib.to_string()));
        let attachments = it.attachments();
        found.goes_with_parent = attachments
            .iter()
            .any(|it| it.delete_on_termination() == Some(true));
        found.links.extend(
            attachments
                .iter()
                .filter_map(|it| link(AwsKind::Instance, it.instance_id())),
        );
    });
    in_state(it.state().map(|it| it.as_str()), found)
}

pub fn snapshot(it: &ec2::Snapshot) -> Option<Found> {
    found(it.snapshot_id(), it.tags(), None, |found| {
        found.made = time(it.start_time())
    })
}
