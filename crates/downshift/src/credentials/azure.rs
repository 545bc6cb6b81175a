//! Gives each request to Azure the identity of the subscription that it is for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use downshift_azure::{
    Arm, ArmError, Azure, Credentials, Endpoints, Router, SetupError, Tenants, guid, sweep,
};
use downshift_core::azure::AzureSite;
use parking_lot::Mutex;

use super::keyring::{Key, Keyring, Own, Ring, Secrets};
use super::map::{Asker, Entry, Place, Source, cloud_name, no_entry};

/// They hold nothing but answers that are seconds old.
const MAX_ADAPTERS: usize = 256;

/// By cloud and identity. Each holds a token and the rate limits, so all clusters share it.
pub type AzureClients = Arc<Mutex<HashMap<(String, Credentials), Azure>>>;

fn endpoints(cloud: &str) -> Result<Endpoints, SetupError> {
    Endpoints::resolve(cloud, |name| std::env::var(name).ok())
}

pub fn azure_client(
    clients: &AzureClients,
    cloud: &str,
    credentials: &Credentials,
) -> Result<Azure, SetupError> {
    let (key, mut made) = ((cloud_name(cloud), credentials.clone()), clients.lock());
    if let Some(azure) = made.get(&key) {
        return Ok(azure.clone());
    }
    let azure = Azure::new(Arm::new(credentials, &endpoints(cloud)?)?);
    Ok(made.entry(key).or_insert(azure).clone())
}

pub(super) fn key(entry: &Entry, secrets: &Secrets, own: &Own) -> Result<Credentials, String> {
    let read = match &entry.source {
        Source::File(path) => Credentials::from_file(path),
        Source::Secret(it) => {
            let (name, data) = secrets.get(it)?;
            Credentials::from_secret(&name, data, &it.key)
        }
        Source::Process => Ok(own.azure.clone().ok_or(
            "this process has no Azure identity; set the AZURE_* variables, or pass --azure-auth",
        )?),
    };
    let key = read.and_then(|it| it.acting_as(entry.tenant_id.as_ref(), entry.client_id.as_ref()));
    key.map_err(|why| why.to_string())
}

#[derive(Default)]
pub(super) struct Subscriptions {
    clients: AzureClients,
    /// By cloud.
    tenants: Mutex<HashMap<String, Arc<Tenants>>>,
    adapters: Mutex<HashMap<Asker, Azure>>,
    /// The client that last served each subscription.
    latest: Mutex<HashMap<String, Azure>>,
    /// The requests of clients that a reload has dropped, by method and outcome.
    retired: Mutex<BTreeMap<(&'static str, &'static str), u64>>,
}

impl Subscriptions {
    pub fn new(clients: AzureClients) -> Self {
        Self {
            clients,
            ..Self::default()
        }
    }

    /// Drops the clients, and with them the tokens, of identities that `ring` no longer has.
    pub fn keep_to(&self, ring: &Ring) {
        let current = HashSet::<_>::from_iter(ring.usable().filter_map(|(entry, key)| match key {
            Key::Azure(credentials) => Some((entry.realm.clone(), credentials.clone())),
            Key::Aws(_) => None,
        }));
        let mut clients = self.clients.lock();
        for (_, azure) in clients.extract_if(|key, _| !current.contains(key)) {
            for it in azure.arm().calls() {
                *self
                    .retired
                    .lock()
                    .entry((it.method, it.outcome))
                    .or_default() += it.count;
            }
        }
        self.adapters.lock().clear();
        self.latest.lock().clear();
    }

    fn tenants(&self, cloud: &str) -> Result<Arc<Tenants>, SetupError> {
        let mut made = self.tenants.lock();
        if let Some(tenants) = made.get(cloud) {
            return Ok(tenants.clone());
        }
        let tenants = Arc::new(Tenants::new(&endpoints(cloud)?)?);
        Ok(made.entry(cloud.to_owned()).or_insert(tenants).clone())
    }
}

impl Ring {
    /// The entry for a subscription, or `None` if that depends on its tenant.
    pub(super) fn by_subscription(&self, asker: &Asker, id: &str) -> Result<Option<usize>, String> {
        let wanted = &Place::Subscription(guid(id).ok_or("the subscription's id is not a GUID")?);
        if self.map.lists(wanted) {
            return self.map.choose(asker, wanted, wanted).map(Some);
        }
        // A spec picks no cloud to talk to: an entry has to name it.
        let may_serve = |it: &Entry| {
            matches!(it.places[..], [Place::Tenant(_)])
                && it.realm == asker.realm
                && it.fit(&asker.namespace).is_some()
        };
        match self.map.entries.iter().any(may_serve) {
            true => Ok(None),
            false => Err(no_entry(asker, wanted)),
        }
    }
}

impl Keyring {
    /// The adapter for a cluster of `namespace`. It sends no request, so a tenant may yet turn out wrong.
    pub fn azure_of(self: &Arc<Self>, namespace: &str, site: &AzureSite) -> Result<Azure, String> {
        let asker = Asker {
            namespace: namespace.to_owned(),
            realm: cloud_name(&site.cloud),
            home: site.group.subscription().to_lowercase(),
        };
        let ring = self.ring();
        if let Some(at) = ring.by_subscription(&asker, &asker.home)? {
            ring.key(at)?;
        }
        self.routed(asker)
    }

    /// The cloud of the entries that may serve a sweep of the subscription, on which no spec has a say.
    pub fn cloud_to_sweep(&self, subscription: &str) -> Option<String> {
        let (ring, listed) = (
            self.ring(),
            Place::Subscription(subscription.to_lowercase()),
        );
        let is_candidate = |it: &&Entry| match ring.map.lists(&listed) {
            true => it.places.contains(&listed),
            false => matches!(it.places[..], [Place::Tenant(_)]),
        };
        let candidates = ring.map.entries.iter().filter(is_candidate);
        let fitting = candidates.filter_map(|it| Some((it.fit(sweep::NAMESPACE)?, it)));
        let (_, closest) = fitting.max_by_key(|it| it.0)?;
        Some(closest.realm.clone())
    }

    /// The adapter for a sweep. If there is no identity for it, each of its requests says why.
    pub fn azure_to_sweep(
        self: &Arc<Self>,
        cloud: &str,
        subscription: &str,
    ) -> Result<Azure, String> {
        self.routed(Asker {
            namespace: sweep::NAMESPACE.to_owned(),
            realm: cloud_name(cloud),
            home: subscription.to_lowercase(),
        })
    }

    fn routed(self: &Arc<Self>, asker: Asker) -> Result<Azure, String> {
        let mut made = self.azure.adapters.lock();
        if let Some(azure) = made.get(&asker) {
            return Ok(azure.clone());
        }
        if made.len() >= MAX_ADAPTERS {
            made.clear();
        }
        let endpoints = endpoints(&asker.realm).map_err(|why| why.to_string())?;
        let arm = Arm::routed(Route(self.clone(), asker.clone()), &asker.home, &endpoints);
        Ok(made.entry(asker).or_insert(Azure::new(arm)).clone())
    }

    pub fn latest_azure(&self, subscription: &str) -> Option<Azure> {
        self.azure
            .latest
            .lock()
            .get(&subscription.to_lowercase())
            .cloned()
    }

    pub fn retired_calls(&self) -> BTreeMap<(&'static str, &'static str), u64> {
        self.azure.retired.lock().clone()
    }
}

pub(super) struct Route(pub Arc<Keyring>, pub Asker);

#[async_trait]
impl Router for Route {
    async fn client_for(&self, subscription: &str) -> Result<Arm, ArmError> {
        let (Self(keyring, asker), id) = (self, subscription.to_lowercase());
        let (ring, azure) = (keyring.ring(), &keyring.azure);
        let refused = |why: String| ArmError::no_identity(&why);
        let unusable = |why: SetupError| refused(why.to_string());
        let at = match ring.by_subscription(asker, &id).map_err(refused)? {
            Some(at) => at,
            None => {
                let tenant = azure
                    .tenants(&asker.realm)
                    .map_err(unusable)?
                    .of(&id)
                    .await?;
                let (wanted, tenant) = (Place::Subscription(id.clone()), Place::Tenant(tenant));
                ring.map.choose(asker, &wanted, &tenant).map_err(refused)?
            }
        };
        let Key::Azure(credentials) = ring.key(at).map_err(refused)? else {
            return Err(refused("its entry is not for Azure".to_owned()));
        };
        let client = azure_client(&azure.clients, &asker.realm, credentials).map_err(unusable)?;
        azure.latest.lock().insert(id, client.clone());
        Ok(client.arm().clone())
    }
}
