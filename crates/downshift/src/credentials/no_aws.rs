//! What stands for `aws.rs` in a build without AWS.

use super::keyring::Secrets;
use super::map::{Entry, Map};

#[derive(Default)]
pub struct OwnAws {}

#[derive(Default)]
pub struct Accounts {}

#[derive(PartialEq)]
pub enum AwsKey {}

impl OwnAws {
    pub fn check(&self, _: &Map) -> Result<(), String> {
        Ok(())
    }

    pub fn key(&self, _: &Entry, _: &Secrets) -> Result<AwsKey, String> {
        Err("this downshift was built without AWS support".to_owned())
    }
}

impl Accounts {
    pub fn forget(&self) {}
}
