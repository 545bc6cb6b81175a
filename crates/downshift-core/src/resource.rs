//! Cloud resources, and the grounds on which a cluster claims each.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::aws::AwsId;
use crate::azure::ArmId;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CloudId {
    Azure(ArmId),
    Aws(AwsId),
    /// An id that no adapter can look up, or a description where an object records no id.
    Opaque(String),
}

impl CloudId {
    pub fn azure(&self) -> Option<&ArmId> {
        match self {
            Self::Azure(id) => Some(id),
            _ => None,
        }
    }

    pub fn aws(&self) -> Option<&AwsId> {
        match self {
            Self::Aws(id) => Some(id),
            _ => None,
        }
    }

    /// For what an object records and no adapter will look up. It is quoted if the ledger would read
    /// it back as an id that one could.
    pub(crate) fn opaque(text: &str) -> Self {
        match AwsId::parse(text).is_some() || text.parse::<ArmId>().is_ok() {
            true => Self::Opaque(format!("{text:?}")),
            false => Self::Opaque(text.to_owned()),
        }
    }

    /// The namespace and the name, if it is the id of a [`Role::VirtualMachine`].
    pub fn virtual_machine(&self) -> Option<(&str, &str)> {
        match self {
            Self::Opaque(id) => id.strip_prefix("VirtualMachine ")?.split_once('/'),
            _ => None,
        }
    }

    pub(crate) fn of_virtual_machine(namespace: &str, name: &str) -> Self {
        Self::Opaque(format!("VirtualMachine {namespace}/{name}"))
    }

    /// The container whose absence proves this resource's: its resource group.
    pub fn container(&self) -> Option<Self> {
        self.azure()
            .filter(|id| !id.is_group())
            .map(|id| Self::Azure(id.group_id()))
    }
}

impl From<ArmId> for CloudId {
    fn from(id: ArmId) -> Self {
        Self::Azure(id)
    }
}

impl From<AwsId> for CloudId {
    fn from(id: AwsId) -> Self {
        Self::Aws(id)
    }
}

impl fmt::Display for CloudId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Azure(id) => id.fmt(f),
            Self::Aws(id) => id.fmt(f),
            Self::Opaque(id) => f.write_str(id),
        }
    }
}

/// What a resource is to its cluster. This selects the proof of ownership that deleting it takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Stands for whatever carries the provider's ownership tag in the cluster's group or account.
    MachineSearch,
    /// Stands for whatever the guest made there.
    GuestSearch,
    /// Stands for the cluster's EC2 instances and their default security group.
    InstanceSearch,
    /// Stands for the instance of an AWSMachine that records no id.
    NameSearch,
    Instance,
    VpcEndpoint,
    SecurityGroup,
    EndpointService,
    /// KubeVirt's, in the management cluster.
    VirtualMachine,
    Vm,
    /// A disk named after its machine object.
    Disk,
    /// A disk named only by a field that could have been edited.
    ClaimedDisk,
    /// A disk seen as the OS disk of a VM that was proved to be the cluster's.
    VmDisk,
    Nic,
    PublicIp,
    AvailabilitySet,
    /// A load balancer, address, volume, snapshot or storage account of the guest's.
    Guest,
    /// The same, but found with no cluster's tag in a group that others used too. It may be theirs
    /// even once they have gone.
    PossiblyGuest,
    /// A volume of the guest's that was seen attached to one of the cluster's VMs.
    AttachedVolume,
    /// The ingress's `*.apps` record. It is found through the address that it should point at.
    Wildcard,
    /// Something that `create cluster` names after the cluster.
    Named,
    PrivateEndpoint,
    PrivateZoneLink,
    PrivateZone,
    PrivateLinkService,
    RoleAssignment,
    /// A group with one of the names that `create cluster` derives.
    DerivedGroup,
    /// A group that the user named for deletion.
    NamedGroup,
    /// A group that a sweep found without an owner.
    SweptGroup,
    Unverifiable,
}

impl Role {
    pub fn is_search(self) -> bool {
        matches!(
            self,
            Self::MachineSearch | Self::GuestSearch | Self::InstanceSearch | Self::NameSearch
        )
    }

    /// Whether it may be, or find, a volume that is attached to one of the machines.
    pub fn is_of_the_guest(self) -> bool {
        matches!(
            self,
            Self::GuestSearch | Self::Guest | Self::PossiblyGuest | Self::AttachedVolume
        )
    }

    pub fn is_group(self) -> bool {
        matches!(
            self,
            Self::DerivedGroup | Self::NamedGroup | Self::SweptGroup
        )
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub id: CloudId,
    pub role: Role,
    /// The object that guards it, such as `AzureMachine workers-0`, or [`INFRASTRUCTURE`].
    pub holder: String,
    /// When the holder was created. A young resource can be missing from one read of the cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The search, the VM or the address through which it was found, if its name could not be derived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_through: Option<CloudId>,
}

/// The holder of what `create cluster` made, which only `destroy` and `deprovision` remove.
pub const INFRASTRUCTURE: &str = "infrastructure";

impl Resource {
    /// Another resource that looking at this one brought to light.
    pub fn reveals(&self, id: impl Into<CloudId>, role: Role) -> Self {
        Self {
            id: id.into(),
            role,
            found_through: Some(self.id.clone()),
            ..self.clone()
        }
    }

    /// Takes over `seen` if it proves what this only claims.
    pub fn strengthen(&mut self, seen: &Self) {
        let proves = match (self.role, seen.role) {
            (Role::ClaimedDisk, Role::VmDisk)
            | (Role::Guest | Role::PossiblyGuest, Role::AttachedVolume) => true,
            (Role::Wildcard, Role::Wildcard) => seen.found_through.is_some(),
            _ => false,
        };
        if proves && self.id == seen.id {
            self.clone_from(seen);
        }
    }

    pub fn is_infrastructure(&self) -> bool {
        self.holder == INFRASTRUCTURE
    }

    /// A few words for a progress line.
    pub fn label(&self) -> String {
        if let Some((_, record)) = self.id.aws().and_then(AwsId::witness_and_record) {
            return format!("the DNS record {record}, if it was left");
        }
        let name = match &self.id {
            CloudId::Azure(id) => id.name().to_owned(),
            CloudId::Aws(id) => id.name().to_owned(),
            CloudId::Opaque(id) => id.clone(),
        };
        let noun = match self.role {
            Role::MachineSearch if self.id.aws().is_some() => {
                return "any instance, endpoint or security group left with the cluster's tag"
                    .to_owned();
            }
            Role::InstanceSearch => return "any other instance with the cluster's tag".to_owned(),
            Role::NameSearch => "any instance named",
            Role::Instance => "instance",
            Role::VpcEndpoint => "VPC endpoint",
            Role::SecurityGroup => "security group",
            Role::EndpointService => "endpoint service",
            Role::MachineSearch => return "any other machine with the cluster's tag".to_owned(),
            Role::GuestSearch => return "what the guest made".to_owned(),
            Role::AttachedVolume => "volume",
            Role::Wildcard => "DNS record",
            Role::Vm => "VM",
            Role::Disk | Role::ClaimedDisk | Role::VmDisk => "disk",
            Role::Nic => "NIC",
            Role::PublicIp => "public IP",
            Role::AvailabilitySet => "availability set",
            Role::PrivateEndpoint => "private endpoint",
            Role::PrivateZoneLink => "VNet link",
            Role::PrivateZone => "private zone",
            Role::PrivateLinkService => "private link service",
            Role::RoleAssignment => "role assignment",
            Role::DerivedGroup | Role::NamedGroup | Role::SweptGroup => "group",
            Role::Guest | Role::PossiblyGuest | Role::Named => {
                let kind = self.id.azure().and_then(|id| id.segments().nth(6));
                return format!("{}/{name}", kind.unwrap_or_default());
            }
            Role::Unverifiable | Role::VirtualMachine => return name,
        };
        format!("{noun} {name}")
    }
}
