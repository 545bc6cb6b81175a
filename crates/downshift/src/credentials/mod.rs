//! The credentials map: which identity acts in which subscription or account, and for whose clusters.
//!
//! ```text
//! format ─> map ─┬─> keyring ─┬─> azure: an identity for each request
//! files, Secrets ┘            └─> aws: an identity for each of a cluster's accounts
//! ```

#[cfg_attr(not(feature = "aws"), path = "no_aws.rs")]
mod aws;
mod azure;
mod format;
mod keyring;
mod map;
mod reload;
#[cfg(test)]
mod tests;

pub use self::aws::OwnAws;
pub use self::azure::{AzureClients, azure_client};
pub use self::keyring::{Keyring, Own, Stamp};
pub use self::reload::follow;
