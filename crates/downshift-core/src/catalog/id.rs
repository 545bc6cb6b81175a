//! The id of a resource in any cloud.

use derive_more::{Display, From};
use serde::{Deserialize, Serialize};

use super::aws::AwsId;
use super::azure::ArmId;

#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Display, From, Serialize, Deserialize,
)]
#[serde(untagged)]
pub enum CloudId {
    Azure(ArmId),
    Aws(AwsId),
    /// An id that no adapter can look up, or a description where an object records no id.
    #[from(skip)]
    Opaque(String),
}

impl CloudId {
    /// As the ledger would read it.
    pub fn parse(text: &str) -> Self {
        let known = (text.parse().ok().map(Self::Azure)).or(AwsId::parse(text).map(Self::Aws));
        known.unwrap_or_else(|| Self::Opaque(text.to_owned()))
    }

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

    /// The namespace and the name, if it is the id of a VirtualMachine.
    pub fn virtual_machine(&self) -> Option<(&str, &str)> {
        match self {
            Self::Opaque(id) => id.strip_prefix("VirtualMachine ")?.split_once('/'),
            _ => None,
        }
    }

    pub(crate) fn of_virtual_machine(namespace: &str, name: &str) -> Self {
        Self::Opaque(format!("VirtualMachine {namespace}/{name}"))
    }

    /// Its last part, for a person.
    pub fn name(&self) -> &str {
        match self {
            Self::Azure(id) => id.name(),
            Self::Aws(id) => id.short_name(),
            Self::Opaque(id) => id,
        }
    }

    pub(super) fn is_a(&self, cloud_type: &str) -> bool {
        match self {
            Self::Azure(id) => id.is_a(cloud_type),
            Self::Aws(id) => id.kind().word() == cloud_type,
            Self::Opaque(_) => false,
        }
    }

    pub fn is_group(&self) -> bool {
        self.azure().is_some_and(ArmId::is_group)
    }

    /// Whether this is `ancestor` or lies anywhere under it.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        (self.azure().zip(ancestor.azure())).is_some_and(|(id, ancestor)| id.is_within(ancestor))
    }

    /// The resource in which this one is nested, as a link is in its zone. A group is no such thing.
    pub fn parent(&self) -> Option<Self> {
        let parent = self.azure()?.as_str().rsplitn(3, '/').nth(2)?;
        let parent = parent.parse::<ArmId>().ok()?;
        (!parent.is_group()).then(|| parent.into())
    }

    /// The container whose absence proves this resource's: its resource group.
    pub fn container(&self) -> Option<Self> {
        self.azure()
            .filter(|id| !id.is_group())
            .map(|id| Self::Azure(id.group_id()))
    }
}
