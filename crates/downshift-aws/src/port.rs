//! What the adapter asks of EC2, in one account and region.

use async_trait::async_trait;
use downshift_core::aws::{Attributes, AwsKind};
use downshift_core::cloud::{Ownership, Recheck};

use crate::AwsError;

#[async_trait]
pub trait Ec2: Send + Sync {
    /// The one that STS says the credentials are for.
    async fn account(&self) -> Result<String, AwsError>;

    /// Every page. A query by id for what does not exist gives nothing.
    async fn describe(&self, kind: AwsKind, query: Query<'_>) -> Result<Vec<Found>, AwsError>;

    /// One attempt. Returns false, having sent nothing, if `recheck` does.
    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Result<bool, AwsError>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Present,
    Going,
    /// AWS still shows it for a while, and it can never come back.
    Ended,
}

#[derive(Debug, Clone)]
pub struct Found {
    pub id: String,
    pub life: Life,
    pub attributes: Attributes,
}

#[derive(Clone, Copy)]
pub enum Query<'a> {
    Id(&'a str),
    /// Whatever has this tag with the value `owned`.
    OwnedBy(&'a str),
}
