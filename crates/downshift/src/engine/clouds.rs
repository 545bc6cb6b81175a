//! The cloud adapters, and which of them can speak for a cluster.

use std::collections::HashMap;

use downshift_azure::{Arm, Azure, Credentials, Endpoints, ErrorKind};
use downshift_core::model::{Identity, Platform};
use downshift_core::proof::{Owner, Ownership, Removal, Sighting};
use downshift_core::resource::Resource;
use parking_lot::Mutex;

pub struct Clouds {
    azure_credentials: Option<Credentials>,
    /// By the name of the cloud. Each holds a token and the rate limits, so all clusters share it.
    azure: Mutex<HashMap<String, Azure>>,
}

/// The adapter for one cluster's cloud.
#[derive(Clone)]
pub enum Cloud {
    Azure(Azure),
}

/// Why a cluster's cloud cannot be asked.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoCloud {
    #[error("no Azure credentials were given; pass --azure-creds")]
    NoCredentials,
    #[error(
        "it is in subscription {cluster}, and the credentials are for {given}; pass --azure-creds for {cluster}"
    )]
    OtherSubscription { cluster: String, given: String },
    #[error("downshift cannot ask the cloud of a cluster on platform {0}")]
    NoAdapter(Platform),
    #[error("its HostedCluster names no valid subscription and resource group")]
    NoSite,
    #[error("{0}")]
    Setup(String),
}

impl NoCloud {
    /// Whether credentials were given, and are the wrong ones.
    pub fn is_mistake(&self) -> bool {
        matches!(self, Self::OtherSubscription { .. } | Self::Setup(_))
    }
}

impl Clouds {
    pub fn new(azure_credentials: Option<Credentials>) -> Self {
        Self {
            azure_credentials,
            azure: Mutex::default(),
        }
    }

    /// Every request so far, with the name of its cloud.
    pub fn calls(&self) -> Vec<(&'static str, downshift_azure::CallCount)> {
        let made = self.azure.lock();
        let calls = made.values().flat_map(|azure| azure.arm().calls());
        calls.map(|calls| ("azure", calls)).collect()
    }

    pub fn has_azure(&self) -> bool {
        self.azure_credentials.is_some()
    }

    pub fn azure_subscription(&self) -> Option<&str> {
        self.azure_credentials.as_ref()?.subscription()
    }

    /// `cloud` is a HostedCluster's `spec.platform.azure.cloud`.
    pub fn azure(&self, cloud: &str) -> Result<Azure, NoCloud> {
        let credentials = self
            .azure_credentials
            .as_ref()
            .ok_or(NoCloud::NoCredentials)?;
        let cloud = if cloud.is_empty() {
            "AzurePublicCloud"
        } else {
            cloud
        };
        let mut made = self.azure.lock();
        if let Some(azure) = made.get(cloud) {
            return Ok(azure.clone());
        }
        let endpoints = Endpoints::resolve(cloud, |name| std::env::var(name).ok());
        let arm = endpoints.and_then(|endpoints| Arm::new(credentials, &endpoints));
        let azure = Azure::new(arm.map_err(|error| NoCloud::Setup(error.to_string()))?);
        Ok(made.entry(cloud.to_owned()).or_insert(azure).clone())
    }

    pub fn of(&self, cluster: &Identity) -> Result<Cloud, NoCloud> {
        if cluster.platform != Platform::Azure {
            return Err(NoCloud::NoAdapter(cluster.platform));
        }
        let site = cluster.azure.as_ref().ok_or(NoCloud::NoSite)?;
        let subscription = site.group.subscription();
        match self.azure_subscription() {
            Some(given) if !given.eq_ignore_ascii_case(subscription) => {
                Err(NoCloud::OtherSubscription {
                    cluster: subscription.to_owned(),
                    given: given.to_owned(),
                })
            }
            _ => self.azure(&site.cloud).map(Cloud::Azure),
        }
    }
}

impl Cloud {
    /// Fails only on credentials that can never work. A 403 or an outage is the cloud's "unknown",
    /// which the ladder handles.
    pub async fn check_credentials(&self, cluster: &Identity) -> Result<(), String> {
        let Self::Azure(azure) = self;
        let subscription = cluster
            .azure
            .as_ref()
            .map_or("", |site| site.group.subscription());
        match azure.arm().check_access(subscription).await {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Unauthenticated | ErrorKind::WrongSubscription
                ) =>
            {
                Err(format!(
                    "Azure does not accept the credentials for subscription {subscription} ({error}); check --azure-creds"
                ))
            }
            _ => Ok(()),
        }
    }

    pub async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let Self::Azure(azure) = self;
        azure.inspect(owner, resource).await
    }

    pub async fn delete(&self, proof: Ownership) -> Removal {
        let Self::Azure(azure) = self;
        azure.delete(proof).await
    }

    pub fn teardown_order(&self, cluster: &Identity, resource: &Resource) -> u8 {
        downshift_core::azure::teardown_order(cluster, resource)
    }
}
