//! The map in force, with what its files and Secrets last held.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use downshift_azure::Credentials;
use downshift_core::model::{Identity, Platform};
use downshift_kube::{Kube, KubeError};
use futures::{StreamExt, stream};
use parking_lot::{Mutex, RwLock};
use tokio::task::spawn_blocking;

use super::aws::{Accounts, AwsKey, OwnAws};
use super::azure::{self, AzureClients, Subscriptions};
use super::format::SecretKey;
use super::map::{Entry, Map, Place, Source, Use};

const SECRETS_AT_ONCE: usize = 8;

/// The process's own identities, by its flags and variables.
#[derive(Default)]
pub struct Own {
    pub azure: Option<Credentials>,
    pub aws: OwnAws,
}

type Data = BTreeMap<String, Vec<u8>>;

/// By namespace and name.
#[derive(Clone, Default)]
pub struct Secrets(pub(super) HashMap<(String, String), Result<Arc<Data>, String>>);

impl Secrets {
    /// What to call the key in an error, and the whole of its Secret.
    pub fn get(&self, it: &SecretKey) -> Result<(String, &Data), String> {
        let SecretKey {
            namespace,
            name,
            key,
        } = it;
        let unread = |why: &str| format!("cannot read Secret {namespace}/{name}: {why}");
        match self.0.get(&(namespace.clone(), name.clone())) {
            Some(Ok(data)) if data.contains_key(key) => {
                Ok((format!("key {key} of Secret {namespace}/{name}"), data))
            }
            Some(Ok(_)) => Err(format!("Secret {namespace}/{name} has no key {key}")),
            Some(Err(why)) => Err(unread(why)),
            None => Err(unread("it has not been asked for")),
        }
    }
}

#[derive(PartialEq)]
pub(super) enum Key {
    Azure(Credentials),
    Aws(AwsKey),
}

/// A map and its entries' identities, as of one moment.
pub(super) struct Ring {
    pub map: Arc<Map>,
    /// For each entry, its identity, and the generation in which either last changed.
    keys: Vec<(Result<Key, String>, u64)>,
    generation: u64,
}

impl Ring {
    pub fn key(&self, at: usize) -> Result<&Key, String> {
        let why = match self.keys.get(at) {
            Some((Ok(key), _)) => return Ok(key),
            Some((Err(why), _)) => why,
            None => "it has not been read",
        };
        let name = &self.map.entries[at].name;
        Err(format!(
            "entry {name} of the credentials map cannot be used: {why}"
        ))
    }

    /// The entries whose identities could be read.
    pub fn usable(&self) -> impl Iterator<Item = (&Entry, &Key)> {
        let all = self.map.entries.iter().zip(&self.keys);
        all.filter_map(|(entry, (key, _))| Some((entry, key.as_ref().ok()?)))
    }
}

/// What the map last meant for one cluster.
#[derive(Default)]
pub struct Stamp {
    generation: u64,
    entries: Vec<(String, u64)>,
}

pub struct Keyring {
    path: PathBuf,
    pub(super) own: Own,
    ring: RwLock<Arc<Ring>>,
    secrets: Mutex<Secrets>,
    pub(super) azure: Subscriptions,
    pub(super) aws: Accounts,
}

impl Keyring {
    /// Reads the map alone. Its entries have no identities until [`Self::read_identities`].
    pub fn open(path: &Path, own: Own, clients: AzureClients) -> Result<Arc<Self>, String> {
        let map = Map::read(path)?;
        own.aws.check(&map)?;
        let ring = Ring {
            map: Arc::new(map),
            keys: Vec::new(),
            generation: 0,
        };
        Ok(Arc::new(Self {
            path: path.to_owned(),
            own,
            ring: RwLock::new(Arc::new(ring)),
            secrets: Mutex::default(),
            azure: Subscriptions::new(clients),
            aws: Accounts::default(),
        }))
    }

    pub(super) fn ring(&self) -> Arc<Ring> {
        self.ring.read().clone()
    }

    pub fn serves(&self, platform: Platform) -> bool {
        self.ring()
            .map
            .entries
            .iter()
            .any(|it| it.platform == platform)
    }

    /// Why each entry that has no identity has none.
    pub(super) fn problems(&self) -> BTreeSet<String> {
        let ring = self.ring();
        (0..ring.map.entries.len())
            .filter_map(|at| ring.key(at).err())
            .collect()
    }

    /// The map as it is now on disk.
    pub(super) fn read_map(&self) -> Result<Arc<Map>, String> {
        let map = Map::read(&self.path)?;
        self.own.aws.check(&map)?;
        Ok(Arc::new(map))
    }

    pub async fn read_identities(self: &Arc<Self>, kube: &Kube) {
        self.adopt(self.ring().map.clone(), kube).await;
    }

    /// Reads all that `map` names and puts it in force. Returns whether that changed anything.
    pub(super) async fn adopt(self: &Arc<Self>, map: Arc<Map>, kube: &Kube) -> bool {
        let (secrets, this) = (self.read_secrets(&map, kube).await, self.clone());
        let installed = spawn_blocking(move || this.install(map, &secrets)).await;
        installed.unwrap_or_default()
    }

    async fn read_secrets(&self, map: &Map, kube: &Kube) -> Secrets {
        let mut names = BTreeSet::new();
        for source in map.entries.iter().flat_map(Entry::sources) {
            if let Source::Secret(it) = source {
                names.insert((it.namespace.clone(), it.name.clone()));
            }
        }
        let last = &self.secrets.lock().clone();
        let read = |name: (String, String)| async move {
            let data = match (kube.secret_bytes(&name.0, &name.1).await, last.0.get(&name)) {
                (Ok(data), _) => Ok(Arc::new(data)),
                // Deleting it, or the right to read it, takes the identity away. An outage does not.
                (Err(why @ (KubeError::NotFound(_) | KubeError::Forbidden(_))), _)
                | (Err(why), None) => Err(why.to_string()),
                (Err(_), Some(last)) => last.clone(),
            };
            (name, data)
        };
        let read = stream::iter(names)
            .map(read)
            .buffer_unordered(SECRETS_AT_ONCE);
        let secrets = Secrets(read.collect().await);
        self.secrets.lock().clone_from(&secrets);
        secrets
    }

    pub(super) fn install(&self, map: Arc<Map>, secrets: &Secrets) -> bool {
        let old = self.ring();
        let generation = old.generation + 1;
        let known = old.map.entries.iter().zip(&old.keys);
        let known: HashMap<_, _> = known
            .map(|(entry, key)| (&entry.name, (entry, key)))
            .collect();
        let read = |entry: &Entry| {
            let key = match entry.platform {
                Platform::Azure => azure::key(entry, secrets, &self.own).map(Key::Azure),
                _ => self.own.aws.key(entry, secrets).map(Key::Aws),
            };
            match known.get(&entry.name) {
                Some((same, (last, since))) if *same == entry && *last == key => (key, *since),
                _ => (key, generation),
            }
        };
        let keys = Vec::from_iter(map.entries.iter().map(read));
        if keys.len() == old.keys.len() && keys.iter().all(|it| it.1 != generation) {
            return false;
        }
        let ring = Arc::new(Ring {
            map,
            keys,
            generation,
        });
        *self.ring.write() = ring.clone();
        self.azure.keep_to(&ring);
        self.aws.forget();
        true
    }

    /// Brings `stamp` up to date, and returns whether an entry that could matter to the cluster has
    /// come, gone or changed since it was made.
    pub fn renew(&self, stamp: &mut Stamp, cluster: &Identity) -> bool {
        let ring = self.ring();
        if ring.generation == stamp.generation {
            return false;
        }
        let (azure, aws) = (cluster.location.azure.iter(), cluster.location.aws.iter());
        let ids = azure.flat_map(|site| site.zones.iter().chain([&site.group]));
        let subscriptions = ids.map(|id| Place::Subscription(id.subscription().to_lowercase()));
        let accounts = aws.flat_map(|site| site.accounts().map(|it| Place::Account(it.to_owned())));
        let named = Vec::from_iter(subscriptions.chain(accounts));
        let is_wide = |it: &Place| matches!(it, Place::Tenant(_) | Place::AnyAccount(_));
        let matters = |it: &Entry| {
            let may_serve = it.r#use != Use::Clusters || it.places.iter().any(is_wide);
            it.platform == cluster.platform
                && (it.r#use == Use::Management
                    || it.places.iter().any(|it| named.contains(it))
                    || (may_serve && it.fit(cluster.acts_for()).is_some()))
        };
        let all = ring.map.entries.iter().zip(&ring.keys);
        let mut entries = Vec::from_iter(
            all.filter(|it| matters(it.0))
                .map(|(it, key)| (it.name.clone(), key.1)),
        );
        entries.sort();
        let is_news = stamp.generation != 0 && stamp.entries != entries;
        *stamp = Stamp {
            generation: ring.generation,
            entries,
        };
        is_news
    }
}
