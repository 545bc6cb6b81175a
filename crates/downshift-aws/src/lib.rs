//! The AWS adapter of downshift: is it there, is it ours, delete it.
//!
//! Nothing is loaded, and no credential source is tried, until the first question about AWS.

mod adapter;
mod ec2;
mod environment;
mod error;
mod login;

pub mod port;
mod search;
mod session;

pub use adapter::Aws;
pub use error::{AwsError, ErrorKind};
pub use login::{BadFile, Login, Settings};
