//! A thin Azure Resource Manager client: read, list, delete.
//!
//! Every future here may be dropped at any await. A deletion that Azure has accepted carries on.

mod access;
mod delete;
mod error;
mod list;
mod pace;
mod quota;
mod resource;
mod routes;
mod sight;
mod throttle;
mod token;
mod transport;
mod versions;
pub mod wire;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::azure::ArmId;
use serde::Deserialize;

pub(crate) use self::access::{Actions, Denial, Principal};
pub(crate) use self::delete::{End, Follow};
use self::error::Absent;
pub use self::error::{ArmError, ErrorKind};
pub use self::list::{Lock, RoleAssignment};
use self::quota::Verb;
pub use self::resource::{ArmResource, Lookup};
pub use self::routes::Router;
use self::routes::Switch;
pub(crate) use self::sight::Sought;
pub use self::transport::CallCount;
use self::transport::{Request, Transport};
use crate::setup::{Credentials, Endpoints, SetupError};

/// Clones share the token, the connections and the rate limits, so make one for each cloud.
#[derive(Clone)]
pub struct Arm {
    transport: Arc<Switch>,
    /// Versions that were looked up, by provider and then by type.
    versions: Arc<tokio::sync::Mutex<HashMap<String, HashMap<String, String>>>>,
    sight: Arc<sight::Memory>,
}

impl Arm {
    pub fn new(credentials: &Credentials, endpoints: &Endpoints) -> Result<Self, SetupError> {
        Transport::new(credentials, endpoints).map(Self::on)
    }

    /// A client of the public cloud's quotas, whose requests `wire` signs and carries.
    pub fn over(wire: impl wire::Wire + 'static, endpoint: url::Url) -> Self {
        Self::on(Transport::over(Box::new(wire), endpoint))
    }

    fn on(transport: Transport) -> Self {
        Self {
            transport: Arc::new(transport.into()),
            versions: Arc::default(),
            sight: Arc::default(),
        }
    }

    /// Signs in and reads the subscription, so that bad credentials show before anything changes.
    pub async fn check_access(&self, subscription: &str) -> Result<(), ArmError> {
        #[derive(Deserialize)]
        struct Subscription {
            #[serde(rename = "subscriptionId")]
            _id: String,
        }
        let path = ["subscriptions", checked_subscription(subscription)?];
        let url = self.transport.url(path, versions::SUBSCRIPTIONS);
        let request = Request::in_subscription(subscription, Verb::Get, url);
        let answer = self.transport.send(&request).await?;
        answer.json::<Subscription>().map(drop)
    }

    pub async fn get(&self, id: &ArmId) -> Result<Lookup, ArmError> {
        let url = self.transport.url(id.segments(), &self.version(id).await?);
        let request = Request::about(id, Verb::Get, url);
        match self.transport.send(&request).await {
            Ok(answer) => match answer.json::<ArmResource>()? {
                resource if resource.id == *id => Ok(Lookup::Found(resource)),
                other => Err(ArmError::malformed(format!(
                    "asked for {id}, got {}",
                    other.id
                ))),
            },
            Err(error) => absence(id, &error).ok_or(error),
        }
    }

    pub fn calls(&self) -> Vec<CallCount> {
        self.transport.calls()
    }

    /// Each kind of quota, with the longest that a 429 still keeps one of that kind closed.
    pub fn throttled(&self) -> Vec<(&'static str, Duration)> {
        self.transport.throttled()
    }
}

impl fmt::Debug for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arm").finish_non_exhaustive()
    }
}

/// What an error on a resource's own id proves.
fn absence(id: &ArmId, error: &ArmError) -> Option<Lookup> {
    match error.absent()? {
        Absent::Group => Some(Lookup::GroupNotFound),
        Absent::Resource | Absent::AtProvider => (!id.is_group()).then_some(Lookup::NotFound),
    }
}

fn checked_subscription(subscription: &str) -> Result<&str, ArmError> {
    let kind = ErrorKind::WrongSubscription;
    ArmId::group(subscription, "any")
        .map(|_| subscription)
        .map_err(|why| ArmError::new(kind, "InvalidSubscriptionId", why.to_string()))
}
