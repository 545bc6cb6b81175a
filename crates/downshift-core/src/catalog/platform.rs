//! The values of `spec.platform.type`.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "&'static str")]
#[derive(Display, EnumString, IntoStaticStr)]
pub enum Platform {
    Azure,
    #[strum(serialize = "AWS")]
    Aws,
    #[strum(serialize = "GCP")]
    Gcp,
    OpenStack,
    KubeVirt,
    Agent,
    #[strum(serialize = "PowerVS")]
    PowerVs,
    #[strum(serialize = "IBMCloud")]
    IbmCloud,
    None,
    Unknown,
}

impl Platform {
    /// Reads `spec.platform.type`.
    pub fn named(text: &str) -> Self {
        text.parse().unwrap_or(Self::Unknown)
    }

    pub fn has_machines(self) -> bool {
        !matches!(self, Self::None | Self::IbmCloud)
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl From<String> for Platform {
    fn from(text: String) -> Self {
        Self::named(&text)
    }
}
