//! AWS, played by moto.
//!
//! ```text
//! product ─> gateway ─> rules ─> moto <─ seeding, stand-ins, auditor
//! ```
//!
//! Each scene has a gateway, for what depends on the caller: keys, policies, quotas, faults and the
//! journal. What depends on the resources, such as refusals, delays and pages, is in `moto/*.py`.
//! Those rules run in moto's process, and only for the gateway's requests.

mod estate;
mod gateway;
mod meddling;
mod moto;
mod service;

pub use estate::{
    AwsKind, AwsLayout, AwsPurpose, AwsResource, Estate, Intruder, Launch, LookAlikes, OIDC_BUCKET,
    Shared,
};
pub(crate) use estate::{AwsSpec, Condition, Tenancy, ids, seed};
pub(crate) use gateway::WriteGate;
pub use gateway::{AWS_QUOTAS, AwsCall, AwsDelays, AwsFault, AwsQuota, Gateway};
pub(crate) use moto::Moto;
pub use moto::moto_python;
pub use service::{AwsRequest, AwsService};

pub const AWS_REGION: &str = "us-east-1";

/// The accounts, which all scenes share: only infraIDs keep their clusters apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Account {
    /// Where the hosted clusters' machines run.
    Customer,
    /// Where the management cluster runs, and with it the endpoint services.
    Management,
    /// Has nothing.
    Stranger,
    /// Owns the VPCs that are shared with the customer.
    NetworkOwner,
}

impl Account {
    pub const ALL: [Self; 4] = [
        Self::Customer,
        Self::Management,
        Self::Stranger,
        Self::NetworkOwner,
    ];

    pub fn id(self) -> &'static str {
        match self {
            Self::Customer => "111111111111",
            Self::Management => "222222222222",
            Self::Stranger => "333333333333",
            Self::NetworkOwner => "444444444444",
        }
    }

    pub fn access_key(self) -> String {
        format!("AKIALAB0{}", self.id())
    }

    pub fn role(self, name: &str) -> String {
        format!("arn:aws:iam::{}:role/{name}", self.id())
    }

    /// A shared credentials file.
    pub fn credentials(self) -> String {
        format!(
            "[default]\naws_access_key_id = {}\naws_secret_access_key = not-a-real-secret\n",
            self.access_key()
        )
    }
}
