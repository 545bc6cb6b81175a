//! Roles, deny assignments and locks.

use serde_json::{Value, json};

use crate::errors::scope_locked;
use crate::id::{self, key};
use crate::message::Request;
use crate::world::World;
use crate::{ArmError, Kind, Principal, Reply};

/// Azure's built-in roles, with those of their actions that bear on deleting.
///
/// MicrosoftDocs/azure-docs `articles/role-based-access-control/built-in-roles/privileged.md`. Reader is
/// not in it: its id is from Azure/ARO-RP `pkg/deploy/assets/rp-production.json`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Owner,
    /// Deletes anything but role assignments and locks.
    Contributor,
    Reader,
    /// Reads everything; deletes only role assignments and locks.
    UserAccessAdministrator,
    /// Not built in. Reads and deletes groups, role assignments, and only these providers or types.
    Custom(&'static [&'static str]),
}

impl Role {
    pub(crate) fn definition_id(self, subscription: &str) -> String {
        let name = match self {
            Role::Owner => "8e3af657-a8ff-443c-a75c-2fe8c4bcb635",
            Role::Contributor => "b24988ac-6180-42a0-ab88-20f7382dd24c",
            Role::Reader => "acdd72a7-3385-48ef-bd42-f606fba81ae7",
            Role::UserAccessAdministrator => "18d7d88d-d35e-4fb5-a5c3-7773c20a72d9",
            Role::Custom(_) => "00000000-0000-4000-8000-000000000001",
        };
        format!("{subscription}/providers/Microsoft.Authorization/roleDefinitions/{name}")
    }

    /// What a custom role's actions begin with.
    fn prefixes(self) -> Option<impl Iterator<Item = &'static str>> {
        let Role::Custom(types) = self else {
            return None;
        };
        let always = ["Microsoft.Resources", "Microsoft.Authorization"];
        Some(types.iter().copied().chain(always))
    }

    fn reaches(self, target: &str) -> bool {
        let kind = id::type_of(target).to_lowercase();
        let has = |prefix: &str| kind.starts_with(&prefix.to_lowercase());
        kind == "subscriptions" || self.prefixes().is_none_or(|mut it| it.any(has))
    }

    fn permissions(self) -> Value {
        let custom = Vec::from_iter(
            self.prefixes()
                .into_iter()
                .flatten()
                .map(|it| format!("{it}/*")),
        );
        let custom = Vec::from_iter(custom.iter().map(String::as_str));
        let (actions, not_actions): (&[&str], &[&str]) = match self {
            Role::Custom(_) => (&custom, &[]),
            Role::Owner => (&["*"], &[]),
            Role::Contributor => (
                &["*"],
                &[
                    "Microsoft.Authorization/*/Delete",
                    "Microsoft.Authorization/*/Write",
                ],
            ),
            Role::Reader => (&["*/read"], &[]),
            Role::UserAccessAdministrator => (&["*/read", "Microsoft.Authorization/*"], &[]),
        };
        json!({"actions": actions, "notActions": not_actions, "dataActions": [], "notDataActions": []})
    }

    fn may_change(self, kind: Kind) -> bool {
        match self {
            Role::Owner | Role::Custom(_) => true,
            Role::Contributor => !kind.is_extension(),
            Role::Reader => false,
            Role::UserAccessAdministrator => kind.is_extension(),
        }
    }
}

/// One caller's roles, each with its scope's key.
pub(crate) struct Grants(Vec<(String, Role)>);

impl Grants {
    pub fn of(caller: &Principal, world: &World) -> Self {
        Grants(
            world
                .users(caller.object_id())
                .filter_map(|held| Some((key(id::scope(&held.spec.id)), held.spec.role?)))
                .collect(),
        )
    }

    fn roles_at(&self, target: &str) -> impl Iterator<Item = Role> {
        self.0
            .iter()
            .filter(move |(scope, role)| id::within(target, scope) && role.reaches(target))
            .map(|(_, role)| *role)
    }

    pub fn may_read(&self, target: &str) -> bool {
        self.roles_at(target).next().is_some()
    }

    pub fn may_read_part_of(&self, target: &str) -> bool {
        self.0.iter().any(|(scope, _)| id::overlaps(scope, target))
    }

    pub fn may_change(&self, target: &str, kind: Kind) -> bool {
        self.roles_at(target).any(|role| role.may_change(kind))
    }

    pub fn permissions(&self, target: &str) -> Vec<Value> {
        self.roles_at(target).map(Role::permissions).collect()
    }
}

impl World {
    pub(crate) fn check_deny_assignments(
        &self,
        request: &Request,
        caller: &Principal,
    ) -> Result<(), Reply> {
        let mut denials = self.guards_over(&request.key, Kind::DenyAssignment);
        if denials.any(|deny| {
            !deny
                .spec
                .uses
                .iter()
                .any(|exempt| exempt == caller.object_id())
        }) {
            return Err(ArmError::DenyAssignmentAuthorizationFailed.reply(&request.path));
        }
        Ok(())
    }

    pub(crate) fn check_locks(&self, path: &str) -> Result<(), Reply> {
        let target = key(path);
        let locked: Vec<&str> = self
            .guards_over(&target, Kind::Lock)
            .map(|lock| id::scope(&lock.spec.id))
            .collect();
        if locked.is_empty() || Kind::of(path) == Kind::Lock {
            Ok(())
        } else {
            Err(scope_locked(path, &locked))
        }
    }
}
