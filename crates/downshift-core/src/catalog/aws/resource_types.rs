//! AWS's resource types.

use crate::catalog::After::Any;
use crate::catalog::{After, Class, Due, Pins, ResourceType as Type, Role};

impl Role {
    /// Stands for the cluster's EC2 instances and their default security group.
    pub const INSTANCE_SEARCH: Self = Self("InstanceSearch");
    /// Stands for the instance of an AWSMachine that records no id.
    pub const NAME_SEARCH: Self = Self("NameSearch");
    pub const INSTANCE: Self = Self("Instance");
    pub const VPC_ENDPOINT: Self = Self("VpcEndpoint");
    pub const SECURITY_GROUP: Self = Self("SecurityGroup");
    pub const ENDPOINT_SERVICE: Self = Self("EndpointService");
}

/// A security group serves all of a cluster's instances, so they are all retried together.
const fn row(label: &'static str, roles: &'static [Role], after: &'static [After]) -> Type {
    Type {
        after,
        retried_with: Some(""),
        ..Type::new(label, roles)
    }
}

const fn search(label: &'static str, roles: &'static [Role], word: &'static str, due: Due) -> Type {
    Type {
        class: Class::Search,
        cloud_type: Some(word),
        due,
        ..row(label, roles, &[])
    }
}

resource_types! {
    TAGGED = search("any instance, endpoint or security group left with the cluster's tag", &[Role::MACHINE_SEARCH], "tagged-resources", Due::ServicesGone);
    INSTANCES = search("any other instance with the cluster's tag", &[Role::INSTANCE_SEARCH], "tagged-instances", Due::AutoscaledMachinesGone);
    NAMED = search("any instance named {}", &[Role::NAME_SEARCH], "instances-named", Due::Unguarded);
    // It is asked of the endpoint or the group, so before they go.
    RECORD = search("the DNS record {}, if it was left", &[Role::NAME_SEARCH], "dns-record-behind", Due::Unguarded);

    INSTANCE = Type { pins: Pins::IfPresent, ..row("instance {}", &[Role::INSTANCE], &[Any(&TAGGED), Any(&INSTANCES), Any(&NAMED)]) };
    ENDPOINT = Type { pins: Pins::IfPresent, ..row("VPC endpoint {}", &[Role::VPC_ENDPOINT], &[Any(&TAGGED), Any(&RECORD)]) };
    GROUP = row("security group {}", &[Role::SECURITY_GROUP], &[Any(&INSTANCE), Any(&ENDPOINT)]);
    SERVICE = row("endpoint service {}", &[Role::ENDPOINT_SERVICE], &[Any(&ENDPOINT)]);
}
