//! The handle through which a test arranges and inspects one subscription.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use crate::clock::Clock;
use crate::entra::Directory;
use crate::faults::{Action, Rules};
use crate::id::{self, guid, key};
use crate::world::{Cause, Stored, World};
use crate::{
    Client, Existing, Fault, Injection, JournalEntry, Kind, Principal, Removal, Resource, Role,
    Settings, When,
};

/// A cloneable handle. Its changes are instant, pass no checks, and count as someone else's.
/// Ids compare without regard to case.
#[derive(Clone)]
pub struct Subscription(Arc<Shared>);

struct Shared {
    id: String,
    tenant_id: String,
    endpoint: String,
    directory: Arc<Mutex<Directory>>,
    world: Mutex<World>,
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.id()).finish()
    }
}

impl Subscription {
    /// One that no server serves, for [`client`](Self::client)s alone. Its time starts at `now` and
    /// runs with Tokio's clock.
    pub fn detached(id: &str, now: Timestamp) -> Self {
        let endpoint = "https://arm.invalid";
        let subscription = Subscription::new(id.into(), id, endpoint, Arc::default());
        subscription.world().clock = Clock::set_to(now);
        subscription
    }

    pub(crate) fn new(
        id: String,
        tenant_id: &str,
        endpoint: &str,
        directory: Arc<Mutex<Directory>>,
    ) -> Self {
        directory.lock().add_tenant(tenant_id);
        let world = Mutex::new(World::new(format!("/subscriptions/{id}")));
        Subscription(Arc::new(Shared {
            id,
            tenant_id: tenant_id.into(),
            endpoint: endpoint.into(),
            directory,
            world,
        }))
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.world.lock();
        world.finish_due_operations();
        world
    }

    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn tenant_id(&self) -> &str {
        &self.0.tenant_id
    }

    /// The same as [`Emulator::endpoint`](crate::Emulator::endpoint).
    pub fn endpoint(&self) -> &str {
        &self.0.endpoint
    }

    /// `/subscriptions/{id}`.
    pub fn scope(&self) -> String {
        format!("/subscriptions/{}", self.id())
    }

    pub fn group_id(&self, group: &str) -> String {
        format!("{}/resourceGroups/{group}", self.scope())
    }

    /// The id that [`add`](Self::add) would return.
    pub fn id_of(&self, resource: &Resource) -> String {
        if key(&resource.id).starts_with("/subscriptions/") {
            resource.id.clone()
        } else {
            self.scope() + &resource.id
        }
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut self.world().settings);
    }

    /// A new principal in this subscription's tenant, with no role.
    pub fn principal(&self, name: &str) -> Principal {
        self.0.directory.lock().register(self.tenant_id(), name)
    }

    /// A new principal that is Owner of the whole subscription.
    pub fn owner(&self, name: &str) -> Principal {
        let principal = self.principal(name);
        self.grant(&principal, Role::Owner, &self.scope());
        principal
    }

    /// Adds a role assignment and returns its id. It goes when its scope does.
    pub fn grant(&self, principal: &Principal, role: Role, scope: &str) -> String {
        self.add(Resource::role_assignment(scope, &guid(), principal, role))
    }

    /// Removes all the principal's role assignments here.
    pub fn revoke(&self, principal: &Principal) {
        let held: Vec<String> = self
            .world()
            .users(principal.object_id())
            .filter(|user| user.spec.kind == Kind::RoleAssignment)
            .map(|user| user.spec.id.clone())
            .collect();
        for assignment in held {
            self.remove(&assignment);
        }
    }

    /// The `AZURE_*` variables that make a program sign in here with the principal's secret.
    pub fn environment(&self, principal: &Principal) -> Vec<(&'static str, String)> {
        vec![
            ("AZURE_AUTHORITY_HOST", self.endpoint().into()),
            ("AZURE_RESOURCE_MANAGER_ENDPOINT", self.endpoint().into()),
            ("AZURE_SUBSCRIPTION_ID", self.id().into()),
            ("AZURE_TENANT_ID", principal.tenant_id().into()),
            ("AZURE_CLIENT_ID", principal.client_id().into()),
            ("AZURE_CLIENT_SECRET", principal.secret().into()),
        ]
    }

    /// The text of a file for `--azure-creds`.
    /// The keys: openshift/hypershift `cmd/util/azure.go`.
    pub fn credentials_json(&self, principal: &Principal) -> String {
        json!({
            "subscriptionId": self.id(),
            "tenantId": principal.tenant_id(),
            "clientId": principal.client_id(),
            "clientSecret": principal.secret(),
        })
        .to_string()
    }

    /// Makes requests as `principal` without HTTP.
    pub fn client(&self, principal: &Principal) -> Client {
        Client::new(self.clone(), principal.clone())
    }

    /// Creates it, and its group if that is missing, and returns its id. Anything of the same id
    /// is replaced. A public zone comes with its SOA and NS record sets.
    pub fn add(&self, mut resource: Resource) -> String {
        resource.id = self.id_of(&resource);
        self.world().add(resource)
    }

    /// Changes it and gives it a new etag; `|same| same` does only that. False if it is missing.
    pub fn rewrite(&self, id: &str, change: impl FnOnce(Resource) -> Resource) -> bool {
        let Some(before) = self
            .world()
            .resources
            .get(&key(id))
            .map(|stored| stored.spec.clone())
        else {
            return false;
        };
        let after = Resource {
            id: before.id.clone(),
            kind: before.kind,
            ..change(before)
        };
        let mut world = self.world();
        let Some(Stored { uid, deleting, .. }) = world.resources.get(&key(id)).cloned() else {
            return false;
        };
        world.store(after, uid, deleting);
        true
    }

    /// Removes it with all below it, whatever pins or locks it. False if it is missing.
    pub fn remove(&self, id: &str) -> bool {
        let mut world = self.world();
        let existed = world.resources.contains_key(&key(id));
        let time = world.clock.now();
        world.remove(
            &key(id),
            &Cause {
                principal: None,
                requested: id.into(),
                time,
            },
        );
        existed
    }

    pub fn inject(&self, when: When, fault: impl Into<Fault>) -> Injection {
        self.world().rules.add(when, Action::Fault(fault.into()))
    }

    /// Runs `hook` before a matching request is looked at. It may block.
    pub fn before(&self, when: When, hook: impl Fn() + Send + Sync + 'static) -> Injection {
        self.world().rules.add(when, Action::Before(Arc::new(hook)))
    }

    /// Runs `hook` once the reply to a matching request is decided, before it is sent. It may block.
    pub fn after(&self, when: When, hook: impl Fn() + Send + Sync + 'static) -> Injection {
        self.world().rules.add(when, Action::After(Arc::new(hook)))
    }

    /// Lifts every fault and hook.
    pub fn clear_faults(&self) {
        self.world().rules = Rules::default();
    }

    pub fn exists(&self, id: &str) -> bool {
        self.world().resources.contains_key(&key(id))
    }

    pub fn find(&self, id: &str) -> Option<Existing> {
        self.world().resources.get(&key(id)).map(Stored::summary)
    }

    /// Everything that exists, in order of id.
    pub fn snapshot(&self) -> Vec<Existing> {
        self.world()
            .resources
            .values()
            .map(Stored::summary)
            .collect()
    }

    /// Everything below a group or resource, in order of id.
    pub fn contents(&self, id: &str) -> Vec<Existing> {
        self.world()
            .below(&id::key(id))
            .map(|(_, stored)| stored.summary())
            .collect()
    }

    /// Every request so far, oldest first.
    pub fn journal(&self) -> Vec<JournalEntry> {
        self.world().journal.clone()
    }

    /// Every removal so far, oldest first.
    pub fn removals(&self) -> Vec<Removal> {
        self.world().removals.clone()
    }
}
