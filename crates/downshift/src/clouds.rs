//! The one place that says which cloud serves which platform.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

#[cfg(feature = "aws")]
use downshift_aws::Aws;
use downshift_azure::{Azure, Credentials};
use downshift_core::cloud::Cloud;
use downshift_core::foresight::Foresight;
use downshift_core::model::{Identity, Platform};
use downshift_core::resource::CloudId;
use downshift_engine::NoCloud;
use downshift_kubevirt::KubeVirt;

use crate::credentials::{AzureClients, Keyring, Own, OwnAws, Stamp, azure_client};

pub struct Clouds {
    azure_credentials: Option<Credentials>,
    azure: AzureClients,
    /// With it, a cluster gets the identities that it gives, and no others.
    pub map: Option<Arc<Keyring>>,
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
            azure: AzureClients::default(),
            map: None,
            #[cfg(feature = "aws")]
            aws: Aws::new(downshift_aws::Settings::default()),
            kubevirt: None,
            only: None,
        }
    }

    /// Reads the map, to which the Azure credentials and `aws` are the process's own identities.
    pub fn read_map(&mut self, path: &Path, aws: OwnAws) -> Result<(), String> {
        let azure = self.azure_credentials.clone();
        self.map = Some(Keyring::open(path, Own { azure, aws }, self.azure.clone())?);
        Ok(())
    }

    /// Whether a reload has changed what may serve the cluster since `stamp` was last passed.
    pub fn has_news_for(&self, cluster: &Identity, stamp: &mut Stamp) -> bool {
        self.map.as_ref().is_some_and(|it| it.renew(stamp, cluster))
    }

    /// The requests so far: the cloud, the method, the outcome, and how many.
    pub fn calls(&self) -> Vec<(&'static str, &'static str, &'static str, u64)> {
        let mut calls = Vec::new();
        // Under one lock, so that a client which a reload drops is counted exactly once.
        let clients = self.azure.lock();
        for it in clients.values().flat_map(|it| it.arm().calls()) {
            calls.push(("azure", it.method, it.outcome, it.count));
        }
        for ((method, outcome), count) in self.map.iter().flat_map(|it| it.retired_calls()) {
            calls.push(("azure", method, outcome, count));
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
        if let Some(map) = &self.map {
            return foresee_by(map, doomed).await;
        }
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
        match &self.map {
            Some(map) => map.serves(Platform::Azure),
            None => self.azure_credentials.is_some(),
        }
    }

    /// The one to sweep or scan, and that of a cluster which only flags tell of.
    pub fn azure_subscription(&self) -> Option<&str> {
        static VARIABLE: LazyLock<Option<String>> =
            LazyLock::new(|| std::env::var("AZURE_SUBSCRIPTION_ID").ok());
        match &self.azure_credentials {
            Some(own) => own.subscription(),
            None => VARIABLE
                .as_deref()
                .map(str::trim)
                .filter(|it| self.map.is_some() && !it.is_empty()),
        }
    }

    /// With the process's own identity. `cloud` is a HostedCluster's `spec.platform.azure.cloud`.
    pub fn azure(&self, cloud: &str) -> Result<Azure, NoCloud> {
        let Some(credentials) = &self.azure_credentials else {
            return unavailable("no Azure credentials were given; pass --azure-creds");
        };
        azure_client(&self.azure, cloud, credentials)
            .map_err(|why| NoCloud::Mistake(why.to_string()))
    }

    pub fn azure_of(&self, cluster: &Identity) -> Result<Azure, NoCloud> {
        let Some(site) = &cluster.location.azure else {
            return unavailable("its HostedCluster names no valid subscription and resource group");
        };
        if let Some(map) = &self.map {
            return map
                .azure_of(cluster.acts_for(), site)
                .map_err(NoCloud::Mistake);
        }
        let own = site.group.subscription();
        match self.azure_subscription() {
            Some(given) if !given.eq_ignore_ascii_case(own) => Err(NoCloud::Mistake(format!(
                "it is in subscription {own}, and the credentials are for {given}; pass --azure-creds for {own}"
            ))),
            _ => self.azure(&site.cloud),
        }
    }

    #[cfg(feature = "aws")]
    pub fn aws_of(&self, cluster: &Identity) -> Result<Aws, NoCloud> {
        match (&cluster.location.aws, &self.map) {
            (None, _) => unavailable(
                "its HostedCluster names no valid region, or its roles no one AWS account",
            ),
            (Some(site), Some(map)) => {
                (map.aws_of(&self.aws, cluster.acts_for(), site)).map_err(NoCloud::Mistake)
            }
            (Some(_), None) => Ok(self.aws.clone()),
        }
    }

    /// Why the map gives the cluster no identity that works, if the cloud has said so.
    pub async fn fault_in_map(&self, cluster: &Identity) -> Option<String> {
        self.map.as_ref()?;
        let cloud = match self.of(cluster) {
            Ok(cloud) => cloud,
            Err(why) => return why.is_mistake().then(|| why.to_string()),
        };
        #[cfg(feature = "aws")]
        if cluster.platform == Platform::Aws {
            let why = self
                .aws_of(cluster)
                .ok()?
                .require_accounts(cluster)
                .await
                .err()?;
            return (!why.kind().may_pass()).then(|| why.to_string());
        }
        cloud.check_credentials(cluster).await.err()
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
            (Platform::Aws, _) => Ok(Arc::new(self.aws_of(cluster)?)),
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

/// Asks in each subscription or account with the identity that has just proved its resources.
async fn foresee_by(map: &Keyring, doomed: &[CloudId]) -> Foresight {
    let mut by_place = BTreeMap::<_, Vec<_>>::new();
    for id in doomed {
        let subscription = id.azure().map(|it| it.subscription().to_lowercase());
        let place = (subscription, id.aws().map(|it| it.account()));
        by_place.entry(place).or_default().push(id.clone());
    }
    let mut foresight = Foresight::default();
    for (place, own) in by_place {
        let cloud = match place {
            (Some(subscription), _) => map
                .latest_azure(&subscription)
                .map(|it| Arc::new(it) as Arc<dyn Cloud>),
            #[cfg(feature = "aws")]
            (_, Some(account)) => map
                .latest_aws(account)
                .map(|it| Arc::new(it) as Arc<dyn Cloud>),
            _ => continue,
        };
        match cloud {
            Some(cloud) => foresight.absorb(cloud.foresee(&own).await),
            None => foresight.could_not_check(format!("{}: no identity has read it", own[0])),
        }
    }
    foresight
}

impl downshift_engine::Clouds for Clouds {
    fn of(&self, cluster: &Identity) -> Result<Arc<dyn Cloud>, NoCloud> {
        Self::of(self, cluster)
    }
}
