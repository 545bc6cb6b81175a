//! The one place that says which cloud serves which platform.

use std::collections::HashMap;
use std::sync::Arc;

#[cfg(feature = "aws")]
use downshift_aws::Aws;
use downshift_azure::{Arm, Azure, Credentials, Endpoints};
use downshift_core::cloud::Cloud;
use downshift_core::foresight::Foresight;
use downshift_core::model::{Identity, Platform};
use downshift_core::resource::CloudId;
use downshift_engine::NoCloud;
use downshift_kubevirt::KubeVirt;
use parking_lot::Mutex;

const PUBLIC_CLOUD: &str = "AzurePublicCloud";

pub struct Clouds {
    azure_credentials: Option<Credentials>,
    /// By the name of the cloud. Each holds a token and the rate limits, so all clusters share it.
    azure: Mutex<HashMap<String, Azure>>,
    #[cfg(feature = "aws")]
    pub aws: Aws,
    pub kubevirt: Option<Arc<KubeVirt>>,
    /// For a command on one cloud, which must not reach into another with credentials that happen to
    /// be around.
    pub only: Option<Platform>,
}

fn unavailable<T>(why: impl Into<String>) -> Result<T, NoCloud> {
    Err(NoCloud::Unavailable(why.into()))
}

impl Clouds {
    pub fn new(azure_credentials: Option<Credentials>) -> Self {
        Self {
            azure_credentials,
            azure: Mutex::default(),
            #[cfg(feature = "aws")]
            aws: Aws::new(downshift_aws::Settings::default()),
            kubevirt: None,
            only: None,
        }
    }

    /// The requests so far: the cloud, the method, the outcome, and how many.
    pub fn calls(&self) -> Vec<(&'static str, &'static str, &'static str, u64)> {
        let mut calls = Vec::new();
        for it in self.azure.lock().values().flat_map(|it| it.arm().calls()) {
            calls.push(("azure", it.method, it.outcome, it.count));
        }
        // A method there is an action, such as `TerminateInstances`.
        #[cfg(feature = "aws")]
        for (action, outcome, count) in self.aws.calls() {
            calls.push(("aws", action, outcome, count));
        }
        calls
    }

    /// The cloud, a kind of quota, and how much longer a 429 keeps it closed. They may repeat.
    pub fn throttled(&self) -> Vec<(&'static str, &'static str, std::time::Duration)> {
        let made = self.azure.lock();
        let all = made.values().flat_map(|it| it.arm().throttled());
        all.map(|(quota, left)| ("azure", quota, left)).collect()
    }

    /// What would make a cloud refuse any of `doomed`, which the same clouds have just proved.
    pub async fn foresee(&self, doomed: &[CloudId]) -> Foresight {
        let among = |is_its: fn(&CloudId) -> bool| {
            Vec::from_iter(doomed.iter().filter(|it| is_its(it)).cloned())
        };
        let mut asked: Vec<(Arc<dyn Cloud>, _)> = Vec::new();
        for azure in self.azure.lock().values() {
            asked.push((Arc::new(azure.clone()), among(|it| it.azure().is_some())));
        }
        #[cfg(feature = "aws")]
        asked.push((Arc::new(self.aws.clone()), among(|it| it.aws().is_some())));
        let mut foresight = Foresight::default();
        for (cloud, own) in asked.iter().filter(|(_, own)| !own.is_empty()) {
            foresight.absorb(cloud.foresee(own).await);
        }
        foresight
    }

    pub fn has_azure(&self) -> bool {
        self.azure_credentials.is_some()
    }

    pub fn azure_subscription(&self) -> Option<&str> {
        self.azure_credentials.as_ref()?.subscription()
    }

    /// `cloud` is a HostedCluster's `spec.platform.azure.cloud`.
    pub fn azure(&self, cloud: &str) -> Result<Azure, NoCloud> {
        let cloud = match cloud {
            "" => PUBLIC_CLOUD,
            named => named,
        };
        let mut made = self.azure.lock();
        if let Some(azure) = made.get(cloud) {
            return Ok(azure.clone());
        }
        let Some(credentials) = &self.azure_credentials else {
            return unavailable("no Azure credentials were given; pass --azure-creds");
        };
        let endpoints = Endpoints::resolve(cloud, |name| std::env::var(name).ok());
        let arm = endpoints.and_then(|endpoints| Arm::new(credentials, &endpoints));
        let azure = Azure::new(arm.map_err(|error| NoCloud::Mistake(error.to_string()))?);
        Ok(made.entry(cloud.to_owned()).or_insert(azure).clone())
    }

    pub fn azure_of(&self, cluster: &Identity) -> Result<Azure, NoCloud> {
        let Some(site) = &cluster.location.azure else {
            return unavailable("its HostedCluster names no valid subscription and resource group");
        };
        let own = site.group.subscription();
        match self.azure_subscription() {
            Some(given) if !given.eq_ignore_ascii_case(own) => Err(NoCloud::Mistake(format!(
                "it is in subscription {own}, and the credentials are for {given}; pass --azure-creds for {own}"
            ))),
            _ => self.azure(&site.cloud),
        }
    }

    pub fn of(&self, cluster: &Identity) -> Result<Arc<dyn Cloud>, NoCloud> {
        let platform = cluster.platform;
        let no_adapter = || {
            unavailable(format!(
                "downshift cannot ask the cloud of a cluster on platform {platform}"
            ))
        };
        match (platform, &self.kubevirt) {
            _ if self.only.is_some_and(|only| only != platform) => no_adapter(),
            (Platform::Azure, _) => Ok(Arc::new(self.azure_of(cluster)?)),
            #[cfg(feature = "aws")]
            (Platform::Aws, _) if cluster.location.aws.is_none() => unavailable(
                "its HostedCluster names no valid region, or its roles no one AWS account",
            ),
            #[cfg(feature = "aws")]
            (Platform::Aws, _) => Ok(Arc::new(self.aws.clone())),
            #[cfg(not(feature = "aws"))]
            (Platform::Aws, _) => unavailable(
                "this downshift was built without AWS support; use one built with the `aws` feature",
            ),
            (Platform::KubeVirt, _) if cluster.location.external_infrastructure => unavailable(
                "its VirtualMachines are in another cluster, which downshift cannot ask",
            ),
            (Platform::KubeVirt, Some(kubevirt)) => Ok(kubevirt.clone()),
            _ => no_adapter(),
        }
    }
}

impl downshift_engine::Clouds for Clouds {
    fn of(&self, cluster: &Identity) -> Result<Arc<dyn Cloud>, NoCloud> {
        Self::of(self, cluster)
    }
}
