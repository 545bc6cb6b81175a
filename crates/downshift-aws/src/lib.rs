//! The AWS adapter of downshift: is it there, is it ours, delete it.
//!
//! Nothing is loaded, and no credential source is tried, until the first question about AWS.

mod accounts;
mod adapter;
mod deletion;
mod environment;
mod error;
mod exposure;
mod inventory;
mod locate;
mod login;
mod mapped;
mod place;
pub mod port;
mod proof;
mod scan;
mod sdk;
mod search;
#[cfg(test)]
mod tests;

pub use accounts::Aws;
pub use error::{AwsError, ErrorKind};
pub use locate::Wanted;
pub use login::{BadFile, Login, Settings};
pub use mapped::{Grant, Grants};
