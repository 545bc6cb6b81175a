//! A checked credentials map, and which of its entries serves whom.
//!
//! A cluster's owner chooses all that its spec says, and cannot choose its namespace. So the place
//! narrows the entries down first, and a namespace that those do not list gets no wider entry instead.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use downshift_core::model::Platform;
use downshift_core::text::secret_file;
use serde::Deserialize;

use super::format::{self, SecretKey};

/// That of a ConfigMap.
const MAX_BYTES: u64 = 1 << 20;
const MAX_ENTRIES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Subscription(String),
    Tenant(String),
    Account(String),
    /// Of this partition.
    AnyAccount(String),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Subscription(id) => write!(f, "subscription {id}"),
            Self::Tenant(id) => write!(f, "tenant {id}"),
            Self::Account(id) => write!(f, "AWS account {id}"),
            Self::AnyAccount(_) => f.write_str("every AWS account"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Use {
    /// Clusters may live there.
    #[default]
    Clusters,
    /// Clusters that live elsewhere may have DNS records, private links or a VPC there.
    Shared,
    /// The AWS account with the endpoint services and the OIDC documents.
    Management,
}

#[derive(Clone, PartialEq)]
pub enum Source {
    File(PathBuf),
    Secret(SecretKey),
    Process,
}

#[derive(Clone, PartialEq)]
pub enum ExternalId {
    Given(String),
    From(Source),
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub name: String,
    pub platform: Platform,
    pub places: Vec<Place>,
    /// A name, or a prefix and a `*`.
    pub namespaces: Vec<String>,
    pub r#use: Use,
    /// The Azure cloud, as [`cloud_name`] spells it, or the AWS partition.
    pub realm: String,
    pub source: Source,
    pub tenant_id: Option<String>,
    pub client_id: Option<String>,
    pub role: Option<String>,
    pub external_id: Option<ExternalId>,
}

/// A cluster, as far as the map cares.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Asker {
    pub namespace: String,
    pub realm: String,
    /// The subscription or account that it lives in.
    pub home: String,
}

pub fn cloud_name(cloud: &str) -> String {
    match cloud {
        "" => "azurepubliccloud".to_owned(),
        named => named.to_ascii_lowercase(),
    }
}

impl Entry {
    /// How closely it names the namespace, if at all.
    pub fn fit(&self, namespace: &str) -> Option<usize> {
        let fit = |pattern: &String| match pattern.strip_suffix('*') {
            Some(prefix) => namespace.starts_with(prefix).then_some(prefix.len()),
            None => (pattern == namespace).then_some(usize::MAX),
        };
        self.namespaces.iter().filter_map(fit).max()
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let external = match &self.external_id {
            Some(ExternalId::From(source)) => Some(source),
            _ => None,
        };
        [&self.source].into_iter().chain(external)
    }
}

#[derive(PartialEq)]
pub struct Map {
    pub entries: Vec<Entry>,
    by_place: HashMap<Place, Vec<usize>>,
}

/// At most 1 MiB. `Err` is the end of a sentence about the file.
pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    match bytes.len() as u64 > MAX_BYTES {
        true => Err("is larger than 1 MiB".to_owned()),
        false => Ok(bytes),
    }
}

impl Map {
    /// Paths are not resolved, so that they follow the links that a kubelet swaps.
    pub fn read(path: &Path) -> Result<Self, String> {
        let directory = path.parent().unwrap_or(path);
        let map = read_file(path).and_then(|bytes| Self::parse(&bytes, directory));
        map.map_err(|problem| format!("the credentials map {} {problem}", secret_file(path)))
    }

    pub fn parse(bytes: &[u8], directory: &Path) -> Result<Self, String> {
        let entries = format::entries(bytes, directory)?;
        match entries.len() {
            0 => return Err("has no entry under azure or aws".to_owned()),
            1..=MAX_ENTRIES => {}
            _ => return Err(format!("has more than {MAX_ENTRIES} entries")),
        }
        let (mut names, mut by_place) = (HashSet::new(), HashMap::<_, Vec<_>>::new());
        for (at, Entry { name, places, .. }) in entries.iter().enumerate() {
            if !names.insert(name) {
                return Err(format!("has two entries named {name}"));
            }
            for place in places {
                let listed = by_place.entry(place.clone()).or_default();
                if listed.last() == Some(&at) {
                    return Err(format!("lists {place} twice in entry {name}"));
                }
                listed.push(at);
            }
        }
        let map = Self { entries, by_place };
        map.check_rivals()?;
        Ok(map)
    }

    /// That no two entries could tie.
    fn check_rivals(&self) -> Result<(), String> {
        let mut managers = self.entries.iter().filter(|it| it.r#use == Use::Management);
        if let (Some(first), Some(second)) = (managers.next(), managers.next()) {
            return Err(format!(
                "has two management accounts, in entries {} and {}",
                first.name, second.name
            ));
        }
        let mut checked = HashSet::new();
        let places = self.entries.iter().flat_map(|it| &it.places);
        for place in places.filter(|it| checked.insert(&self.by_place[*it])) {
            let mut takers = HashMap::new();
            for (_, entry) in self
                .listing(place)
                .filter(|it| it.1.r#use != Use::Management)
            {
                for pattern in &entry.namespaces {
                    match takers.insert(pattern, &entry.name) {
                        None => {}
                        Some(same) if *same == entry.name => {
                            return Err(format!("lists namespace {pattern} twice in entry {same}"));
                        }
                        Some(other) => {
                            return Err(format!(
                                "is ambiguous: entries {other} and {} both serve {place} for namespace {pattern}",
                                entry.name
                            ));
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub fn lists(&self, place: &Place) -> bool {
        self.by_place.contains_key(place)
    }

    fn listing(&self, place: &Place) -> impl Iterator<Item = (usize, &Entry)> + use<'_> {
        let listed = self.by_place.get(place).into_iter().flatten();
        listed.map(|&at| (at, &self.entries[at]))
    }

    /// The entry for `wanted`, among those that list `place`, which is that or holds it. The refusal
    /// is shown to the cluster's owner, so it tells nothing of other namespaces' entries.
    pub fn choose(&self, asker: &Asker, wanted: &Place, place: &Place) -> Result<usize, String> {
        let fitting = self
            .listing(place)
            .filter(|it| it.1.r#use != Use::Management);
        let fitting = fitting.filter_map(|(at, it)| Some((it.fit(&asker.namespace)?, at, it)));
        let is_home =
            matches!(wanted, Place::Subscription(id) | Place::Account(id) if *id == asker.home);
        match fitting.max_by_key(|it| it.0) {
            None => Err(no_entry(asker, wanted)),
            Some((.., it)) if it.realm != asker.realm => Err(format!(
                "entry {} of the credentials map is for {}, and the cluster names another cloud",
                it.name, it.realm
            )),
            Some((.., it)) if is_home && it.r#use == Use::Shared => Err(format!(
                "the credentials map lets no cluster of namespace {} live in {wanted}: entry {} has `use: shared`",
                asker.namespace, it.name
            )),
            Some((_, at, _)) => Ok(at),
        }
    }
}

pub fn no_entry(asker: &Asker, wanted: &Place) -> String {
    format!(
        "the credentials map has no entry for {wanted} and namespace {}",
        asker.namespace
    )
}
