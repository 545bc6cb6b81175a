//! Everything that exists in one subscription, and how it changes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::clock::Clock;
use crate::deletion::Operations;
use crate::faults::Rules;
use crate::id::{self, guid, key};
use crate::quota::Meters;
use crate::{Existing, JournalEntry, Kind, Record, Removal, Resource, Settings};

#[derive(Clone)]
pub(crate) struct Stored {
    pub spec: Resource,
    /// Tells it from an earlier resource of the same name.
    pub uid: String,
    pub etag: Option<String>,
    /// The operation that is deleting it.
    pub deleting: Option<String>,
}

impl Stored {
    pub fn summary(&self) -> Existing {
        Existing {
            id: self.spec.id.clone(),
            kind: self.spec.kind,
            tags: self.spec.tags.clone(),
            etag: self.etag.clone(),
            deleting: self.deleting.is_some(),
        }
    }
}

/// Why and when something is removed.
#[derive(Clone)]
pub(crate) struct Cause {
    pub principal: Option<String>,
    pub requested: String,
    pub time: Timestamp,
}

#[derive(Default)]
pub(crate) struct World {
    /// `/subscriptions/{id}`.
    pub scope: String,
    pub settings: Settings,
    pub clock: Clock,
    /// By key, so that whatever lies below an id is one range.
    pub resources: BTreeMap<String, Stored>,
    /// What stale lists still show.
    pub deleted: BTreeMap<String, Stored>,
    /// (used, user), both as keys.
    references: BTreeSet<(String, String)>,
    /// The keys of locks and deny assignments, which every deletion consults.
    guards: BTreeSet<String>,
    revision: u64,
    pub operations: Operations,
    pub meters: Meters,
    pub rules: Rules,
    pub journal: Vec<JournalEntry>,
    pub removals: Vec<Removal>,
}

impl World {
    pub fn new(scope: String) -> Self {
        World {
            scope,
            ..World::default()
        }
    }

    pub fn add(&mut self, spec: Resource) -> String {
        let id = spec.id.clone();
        if let Some(group) =
            id::group(&id).filter(|group| *group != id && !self.resources.contains_key(&key(group)))
        {
            self.add(Resource::with_id(group));
        }
        let implied = match spec.kind {
            // MicrosoftDocs/azure-docs `articles/dns/dns-zones-records.md`.
            Kind::DnsZone => vec![
                Resource::record(&id, "@", Record::Soa),
                Resource::record(&id, "@", Record::Ns("ns1.dns.example.")),
            ],
            Kind::PrivateEndpoint => spec
                .used(Kind::PrivateLinkService)
                .filter(|service| self.resources.contains_key(&key(service)))
                .map(|service| {
                    Resource::endpoint_connection(service, &format!("{}.{}", spec.name(), guid()))
                        .uses(&id)
                })
                .collect(),
            _ => Vec::new(),
        };
        self.store(spec, guid(), None);
        for resource in implied {
            self.add(resource);
        }
        id
    }

    /// Writes a resource under a new etag.
    pub fn store(&mut self, spec: Resource, uid: String, deleting: Option<String>) {
        let own_key = key(&spec.id);
        self.unlink(&own_key);
        self.deleted.remove(&own_key);
        self.references
            .extend(spec.uses.iter().map(|used| (key(used), own_key.clone())));
        if matches!(spec.kind, Kind::Lock | Kind::DenyAssignment) {
            self.guards.insert(own_key.clone());
        }
        self.revision += 1;
        // Recorded in kubernetes-sigs/cloud-provider-azure
        // `pkg/azclient/*/testdata/AZURECLOUD.yaml`, and a record set's in the cassettes that
        // `render.rs` names. No recording for a public zone or a private record.
        let etag = match spec.kind {
            Kind::Vm => Some(format!("\"{}\"", self.revision)),
            Kind::DnsZone | Kind::Record | Kind::PrivateDnsZone | Kind::PrivateRecord => {
                Some(guid())
            }
            Kind::VnetLink => Some(format!("\"{}\"", guid())),
            kind if kind.is_network() => Some(format!("W/\"{}\"", guid())),
            _ => None,
        };
        self.resources.insert(
            own_key,
            Stored {
                spec,
                uid,
                etag,
                deleting,
            },
        );
    }

    fn unlink(&mut self, own_key: &str) -> Option<Stored> {
        let stored = self.resources.remove(own_key)?;
        for used in &stored.spec.uses {
            self.references.remove(&(key(used), own_key.to_owned()));
        }
        self.guards.remove(own_key);
        Some(stored)
    }

    /// Removes it with all that lies below it, and an endpoint with its connections.
    pub fn remove(&mut self, own_key: &str, cause: &Cause) {
        let below = self.below(own_key).map(|(key, _)| key.clone());
        let mut doomed: Vec<String> = below.collect();
        doomed.reverse();
        doomed.push(own_key.into());
        while let Some(connection) = doomed
            .iter()
            .flat_map(|key| self.users(key))
            .filter(|user| user.spec.kind == Kind::EndpointConnection)
            .map(|user| key(&user.spec.id))
            .find(|key| !doomed.contains(key))
        {
            doomed.push(connection);
        }
        for key in doomed {
            let Some(stored) = self.unlink(&key) else {
                continue;
            };
            self.removals.push(Removal {
                id: stored.spec.id.clone(),
                kind: stored.spec.kind,
                tags: stored.spec.tags.clone(),
                time: cause.time,
                principal: cause.principal.clone(),
                requested: cause.requested.clone(),
            });
            self.deleted.insert(
                key,
                Stored {
                    deleting: None,
                    ..stored
                },
            );
        }
    }

    pub fn below(&self, own_key: &str) -> impl Iterator<Item = (&String, &Stored)> + use<'_> {
        // '0' is the character after '/'.
        self.resources
            .range(format!("{own_key}/")..format!("{own_key}0"))
    }

    pub fn children(&self, own_key: &str, kind: Kind) -> impl Iterator<Item = &Stored> + use<'_> {
        self.below(own_key)
            .map(|(_, child)| child)
            .filter(move |child| child.spec.kind == kind)
    }

    /// Whatever refers to this key.
    pub fn users(&self, used: &str) -> impl Iterator<Item = &Stored> + use<'_> {
        let range = (used.to_owned(), String::new())..(format!("{used}\0"), String::new());
        self.references
            .range(range)
            .filter_map(|(_, user)| self.resources.get(user))
    }

    /// The locks or deny assignments above, on or below this key.
    pub fn guards_over(&self, target: &str, kind: Kind) -> impl Iterator<Item = &Stored> {
        self.guards
            .iter()
            .filter(move |guard| id::overlaps(id::scope(guard), target))
            .filter_map(|guard| self.resources.get(guard))
            .filter(move |guard| guard.spec.kind == kind)
    }
}
