//! What to call the type of a resource, by its id alone.

use std::borrow::Cow;

use super::aws::AwsKind;
use super::azure::{ArmId, types};
use super::{Class, CloudId, ResourceType};

const IN_AZURE: [(&str, &str); 17] = [
    (types::VM, "VM"),
    (types::DISK, "disk"),
    (types::SNAPSHOT, "snapshot"),
    (types::AVAILABILITY_SET, "availability set"),
    (types::NIC, "NIC"),
    (types::PUBLIC_IP, "public IP"),
    (types::LOAD_BALANCER, "load balancer"),
    (types::VNET, "VNet"),
    (types::SECURITY_GROUP, "security group"),
    (types::PRIVATE_ENDPOINT, "private endpoint"),
    (types::PRIVATE_LINK_SERVICE, "private link service"),
    (types::PUBLIC_ZONE, "public zone"),
    (types::PRIVATE_ZONE, "private zone"),
    (
        "Microsoft.Network/privateDnsZones/virtualNetworkLinks",
        "VNet link",
    ),
    (types::STORAGE_ACCOUNT, "storage account"),
    (types::IDENTITY, "managed identity"),
    (types::ROLE_ASSIGNMENT, "role assignment"),
];

fn in_azure(id: &ArmId) -> Cow<'static, str> {
    match IN_AZURE.iter().find(|(kind, _)| id.is_a(kind)) {
        _ if id.is_group() => "resource group".into(),
        Some((_, noun)) => (*noun).into(),
        None => match id.resource_type() {
            kind if kind.starts_with("microsoft.network/dnszones/") => "DNS record".into(),
            kind if kind.starts_with("downshift/") => "search".into(),
            kind => kind.into(),
        },
    }
}

impl CloudId {
    /// Whether it is of a type in which a guest keeps data.
    pub(crate) fn can_hold_data(&self) -> bool {
        match self {
            Self::Azure(id) if id.name().starts_with("imageregistry") => false,
            Self::Azure(id) => [types::DISK, types::SNAPSHOT, types::STORAGE_ACCOUNT]
                .iter()
                .any(|it| id.is_a(it)),
            Self::Aws(id) => matches!(id.kind(), AwsKind::Volume | AwsKind::Snapshot),
            Self::Opaque(_) => false,
        }
    }

    /// Such as `VM`. A type that downshift does not know goes by the cloud's name for it.
    pub fn noun(&self) -> Cow<'static, str> {
        match self {
            Self::Azure(id) => in_azure(id),
            Self::Aws(id) => match (id.kind(), ResourceType::of(id.kind().role(), self)) {
                (AwsKind::TaggedInfrastructure, _) => "cluster network".into(),
                (AwsKind::TaggedIam, _) => "cluster IAM".into(),
                (_, row) if row.class == Class::Search => "search".into(),
                (_, row) => row.label.trim_end_matches(" {}").into(),
            },
            _ if self.virtual_machine().is_some() => "VirtualMachine".into(),
            Self::Opaque(_) => "other".into(),
        }
    }
}
