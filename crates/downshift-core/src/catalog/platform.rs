//! The values of `spec.platform.type`.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "&'static str")]
pub enum Platform {
    Azure,
    Aws,
    Gcp,
    OpenStack,
    KubeVirt,
    Agent,
    PowerVs,
    IbmCloud,
    None,
    Unknown,
}

impl Platform {
    const NAMES: [(Self, &'static str); 9] = [
        (Self::Azure, "Azure"),
        (Self::Aws, "AWS"),
        (Self::Gcp, "GCP"),
        (Self::OpenStack, "OpenStack"),
        (Self::KubeVirt, "KubeVirt"),
        (Self::Agent, "Agent"),
        (Self::PowerVs, "PowerVS"),
        (Self::IbmCloud, "IBMCloud"),
        (Self::None, "None"),
    ];

    /// Reads `spec.platform.type`.
    pub fn named(text: &str) -> Self {
        let row = Self::NAMES.iter().find(|(_, name)| *name == text);
        row.map_or(Self::Unknown, |(platform, _)| *platform)
    }

    pub fn has_machines(self) -> bool {
        !matches!(self, Self::None | Self::IbmCloud)
    }

    pub fn as_str(self) -> &'static str {
        let row = Self::NAMES.iter().find(|(platform, _)| *platform == self);
        row.map_or("Unknown", |(_, name)| name)
    }
}

impl From<String> for Platform {
    fn from(text: String) -> Self {
        Self::named(&text)
    }
}

impl From<Platform> for &'static str {
    fn from(platform: Platform) -> Self {
        platform.as_str()
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
