//! What the adapter asks of AWS, with one login.

use async_trait::async_trait;
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::{Ownership, Recheck, Removal};
use downshift_core::foresight::Foresight;
use downshift_core::model::Identity;
use downshift_core::platform::Teardown;
use tokio::time::Instant;

use crate::AwsError;

#[async_trait]
pub trait Api: Send + Sync {
    /// The one that STS says the credentials are for.
    async fn account(&self) -> Result<String, AwsError>;

    /// The ARN that STS gives for them.
    async fn user(&self) -> Option<String> {
        None
    }

    /// What would refuse the deletion of `doomed`, which are all of `kind`. Nothing is changed.
    async fn foresee(&self, _region: &str, _kind: AwsKind, _doomed: &[AwsId]) -> Foresight {
        Foresight::default()
    }

    /// See [`downshift_core::cloud::Cloud::read_ahead`].
    async fn read_ahead(&self, _cluster: &Identity, _choices: &Teardown) {}

    /// Those that the account has enabled.
    async fn regions(&self) -> Result<Vec<String>, AwsError>;

    /// Every page. Asking by id for what does not exist gives nothing. A list of zones, records, buckets
    /// or IAM only says what there is to ask for: it may be half a minute old, and lack tags and links.
    async fn describe(
        &self,
        region: &str,
        kind: AwsKind,
        by: By,
        value: &str,
    ) -> Result<Vec<Found>, AwsError>;

    /// A zone's records, from a list that was asked for at `since` or later.
    async fn records_since(&self, zone: &str, _since: Instant) -> Result<Vec<Found>, AwsError> {
        self.describe("", AwsKind::Record, By::Zone, zone).await
    }

    /// A private zone's records as last listed, perhaps minutes ago, unless downshift has changed it since.
    fn records_sighted(&self, _zone: &str) -> Option<Vec<Found>> {
        None
    }

    /// Their names. None if there is no such role.
    async fn inline_policies(&self, _role: &str) -> Result<Vec<String>, AwsError> {
        Ok(Vec::new())
    }

    /// One attempt, with whatever has to be emptied or detached first. Sends nothing once `recheck` fails.
    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Result<Removal, AwsError>;

    /// See [`downshift_core::cloud::Cloud::is_gone`].
    async fn is_gone(&self, _id: &AwsId) -> Result<bool, AwsError> {
        Ok(false)
    }

    /// Takes the rules that name the proved security group out of the group `holder`.
    async fn revoke(
        &self,
        proof: &Ownership,
        holder: &str,
        recheck: Recheck<'_>,
    ) -> Result<(), AwsError>;
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Life {
    #[default]
    Present,
    Going,
    /// AWS still shows it for a while, and it can never come back.
    Ended,
}

#[derive(Debug, Clone, Default)]
pub struct Found {
    pub id: String,
    pub life: Life,
    pub attributes: Attributes,
}

/// What a question's value is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum By {
    Id,
    /// The beginning of a name.
    Name,
    /// The key of a tag whose value is `owned`.
    Tag,
    Vpc,
    /// The zone of records.
    Zone,
    /// The name of the profile with which instances run. Only their ids are given.
    Profile,
    /// The service to which endpoints of any account are connected. Only their ids and accounts are given.
    Service,
    /// No filter.
    Nothing,
}

impl By {
    /// One request can answer many questions, and a server may ignore a filter, so each answer is sifted.
    pub fn selects(self, value: &str, found: &Found) -> bool {
        let it = &found.attributes;
        match self {
            Self::Id => found.id == value,
            Self::Name => it.name.starts_with(value),
            Self::Tag => it.tag(value) == Some("owned"),
            Self::Vpc => it.vpc.as_deref() == Some(value),
            Self::Zone => AwsId::zone_in(&found.id) == value,
            Self::Profile => it.linked(AwsKind::Profile).any(|name| name == value),
            Self::Service => it.linked(AwsKind::EndpointService).any(|id| id == value),
            Self::Nothing => true,
        }
    }
}
