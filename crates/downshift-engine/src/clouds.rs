//! The cloud adapters, and which of them can speak for a cluster.

use std::collections::HashMap;

#[cfg(feature = "aws")]
use downshift_aws::Aws;
use downshift_azure::{Arm, Azure, CallCount, Credentials, Endpoints, ErrorKind};
use downshift_core::guarded::all_guarded;
use downshift_core::model::{Identity, Platform};
use downshift_core::proof::{Owner, Ownership, Recheck, Removal, Sighting, Survey};
use downshift_core::resource::{Resource, Role};
use downshift_core::view::View;
use downshift_kube::ApiServer;
use futures::future::join_all;
use parking_lot::Mutex;

use crate::kubevirt;

const PUBLIC_CLOUD: &str = "AzurePublicCloud";

pub struct Clouds {
    azure_credentials: Option<Credentials>,
    /// By the name of the cloud. Each holds a token and the rate limits, so all clusters share it.
    azure: Mutex<HashMap<String, Azure>>,
    #[cfg(feature = "aws")]
    aws: Aws,
    only_azure: bool,
}

/// The adapter for one cluster's cloud.
#[derive(Clone)]
pub enum Cloud {
    Azure(Azure),
    #[cfg(feature = "aws")]
    Aws(Aws),
    /// The management cluster itself.
    KubeVirt,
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
    #[cfg(feature = "aws")]
    #[error("its HostedCluster names no valid region, or its roles no one AWS account")]
    NoAwsSite,
    /// There are no credentials, or they are for another account. In a fleet that is no mistake.
    #[cfg(feature = "aws")]
    #[error("{0}")]
    NoAwsAccess(downshift_aws::AwsError),
    #[cfg(not(feature = "aws"))]
    #[error("this downshift was built without AWS support; use one built with the `aws` feature")]
    BuiltWithoutAws,
    #[error("its VirtualMachines are in another cluster, which downshift cannot ask")]
    ExternalKubeVirt,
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
            #[cfg(feature = "aws")]
            aws: Aws::new(downshift_aws::Settings::default()),
            only_azure: false,
        }
    }

    #[cfg(feature = "aws")]
    pub fn with_aws(self, settings: downshift_aws::Settings) -> Self {
        Self {
            aws: Aws::new(settings),
            ..self
        }
    }

    /// With one adapter, made by the caller, for the public cloud.
    pub fn on(azure: Azure) -> Self {
        let clouds = Self::new(None);
        clouds.azure.lock().insert(PUBLIC_CLOUD.to_owned(), azure);
        clouds
    }

    /// For a command on Azure, which must not reach into another cloud with credentials that happen
    /// to be around.
    pub fn only_azure(self) -> Self {
        Self {
            only_azure: true,
            ..self
        }
    }

    /// Every request so far, with the name of its cloud.
    pub fn calls(&self) -> Vec<(&'static str, CallCount)> {
        let made = self.azure.lock();
        let calls = made.values().flat_map(|azure| azure.arm().calls());
        let calls = calls.map(|calls| ("azure", calls));
        // A method there is an action, such as `TerminateInstances`.
        #[cfg(feature = "aws")]
        let calls = calls.chain(
            self.aws
                .calls()
                .into_iter()
                .map(|(method, outcome, count)| {
                    (
                        "aws",
                        CallCount {
                            method,
                            outcome,
                            count,
                        },
                    )
                }),
        );
        calls.collect()
    }

    pub fn has_azure(&self) -> bool {
        self.azure_credentials.is_some()
    }

    pub fn azure_subscription(&self) -> Option<&str> {
        self.azure_credentials.as_ref()?.subscription()
    }

    /// `cloud` is a HostedCluster's `spec.platform.azure.cloud`.
    pub fn azure(&self, cloud: &str) -> Result<Azure, NoCloud> {
        let cloud = if cloud.is_empty() {
            PUBLIC_CLOUD
        } else {
            cloud
        };
        let mut made = self.azure.lock();
        if let Some(azure) = made.get(cloud) {
            return Ok(azure.clone());
        }
        let credentials = self
            .azure_credentials
            .as_ref()
            .ok_or(NoCloud::NoCredentials)?;
        let endpoints = Endpoints::resolve(cloud, |name| std::env::var(name).ok());
        let arm = endpoints.and_then(|endpoints| Arm::new(credentials, &endpoints));
        let azure = Azure::new(arm.map_err(|error| NoCloud::Setup(error.to_string()))?);
        Ok(made.entry(cloud.to_owned()).or_insert(azure).clone())
    }

    /// Asks nothing of any cloud, so for AWS there may yet turn out to be no credentials.
    pub fn of(&self, cluster: &Identity) -> Result<Cloud, NoCloud> {
        match cluster.platform {
            Platform::Azure => self.of_azure(cluster),
            platform if self.only_azure => Err(NoCloud::NoAdapter(platform)),
            #[cfg(feature = "aws")]
            Platform::Aws if cluster.aws.is_none() => Err(NoCloud::NoAwsSite),
            #[cfg(feature = "aws")]
            Platform::Aws => Ok(Cloud::Aws(self.aws.clone())),
            #[cfg(not(feature = "aws"))]
            Platform::Aws => Err(NoCloud::BuiltWithoutAws),
            Platform::KubeVirt if cluster.external_infrastructure => Err(NoCloud::ExternalKubeVirt),
            Platform::KubeVirt => Ok(Cloud::KubeVirt),
            platform => Err(NoCloud::NoAdapter(platform)),
        }
    }

    /// Like [`of`](Self::of), having tried the credentials where only that shows whose they are.
    /// Also returns whether the cloud can speak for the cluster's machines.
    pub(crate) async fn reach(&self, cluster: &Identity) -> (Result<Cloud, NoCloud>, bool) {
        let cloud = self.of(cluster);
        #[cfg(feature = "aws")]
        if let (Ok(Cloud::Aws(aws)), Some(site)) = (&cloud, &cluster.aws)
            && let Err(error) = aws.check_access(site).await
            && matches!(
                error.kind(),
                downshift_aws::ErrorKind::NoCredentials | downshift_aws::ErrorKind::WrongAccount
            )
        {
            // The management account's credentials alone still serve for endpoint services.
            return match aws.knows_management_account() {
                true => (cloud, false),
                false => (Err(NoCloud::NoAwsAccess(error)), false),
            };
        }
        let sees_machines = cloud.is_ok();
        (cloud, sees_machines)
    }

    fn of_azure(&self, cluster: &Identity) -> Result<Cloud, NoCloud> {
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
        // On AWS the operator drops machines within seconds, so a run must start and record them.
        let Self::Azure(azure) = self else {
            return Ok(());
        };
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

    pub(crate) async fn inspect(
        &self,
        kube: &impl ApiServer,
        owner: &Owner,
        resource: &Resource,
    ) -> Sighting {
        match self {
            Self::Azure(azure) => azure.inspect(owner, resource).await,
            #[cfg(feature = "aws")]
            Self::Aws(aws) => Box::pin(aws.inspect(owner, resource)).await,
            Self::KubeVirt => Box::pin(kubevirt::inspect(kube, owner, resource)).await,
        }
    }

    pub(crate) async fn survey(
        &self,
        kube: &impl ApiServer,
        owner: &Owner,
        view: &View<'_>,
    ) -> Survey {
        if let Self::Azure(azure) = self {
            return azure
                .survey(owner)
                .await
                .unwrap_or_else(|error| match error.kind() {
                    // Such credentials tell as little as none, and waiting does not change that.
                    ErrorKind::Forbidden => Survey::default(),
                    _ => Survey::doubting(error.to_string()),
                });
        }
        let mut machines = all_guarded(view);
        machines.retain(|it| it.role == Role::VirtualMachine);
        machines.extend(downshift_core::aws::instance_search(owner.cluster()));
        Survey::of(join_all(machines.iter().map(|it| self.inspect(kube, owner, it))).await)
    }

    /// What lies elsewhere and must go before `resource`, though the cloud would not insist.
    pub(crate) async fn dependents(
        &self,
        owner: &Owner,
        resource: &Resource,
    ) -> Result<Vec<Resource>, String> {
        match (self, resource.id.azure()) {
            (Self::Azure(azure), Some(id))
                if resource.role.is_group() || resource.role == Role::Guest =>
            {
                let records = azure.records_pointing_at(owner, id).await;
                records.map_err(|error| error.to_string())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Also returns what the adapter saw of the resource afterwards, if it looked.
    pub(crate) async fn delete(
        &self,
        kube: &impl ApiServer,
        proof: Ownership,
        recheck: Recheck<'_>,
    ) -> (Removal, Option<Sighting>) {
        match self {
            Self::Azure(azure) => azure.delete(proof, recheck).await,
            #[cfg(feature = "aws")]
            Self::Aws(aws) => (Box::pin(aws.delete(proof, recheck)).await, None),
            Self::KubeVirt => (Box::pin(kubevirt::delete(kube, proof, recheck)).await, None),
        }
    }

    pub(crate) fn teardown_order(&self, cluster: &Identity, resource: &Resource) -> u8 {
        match self {
            Self::Azure(_) => downshift_core::azure::teardown_order(cluster, resource),
            _ => downshift_core::aws::teardown_order(resource),
        }
    }
}
