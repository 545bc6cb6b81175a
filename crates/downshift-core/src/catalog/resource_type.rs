//! What one row of a platform's resource types says. Deletion order is written only in these rows.

use derive_more::Debug;
use serde::Serialize;

/// The name under which the ledger stores a resource's type. It selects the proof of ownership.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[debug("{_0}")]
pub struct Role(pub(super) &'static str);

impl Role {
    /// Stands for whatever carries the provider's ownership tag in the cluster's group or account.
    pub const MACHINE_SEARCH: Self = Self("MachineSearch");
    /// Stands for whatever the guest made there.
    pub const GUEST_SEARCH: Self = Self("GuestSearch");
    /// A group that a sweep found without an owner.
    pub const SWEPT_GROUP: Self = Self("SweptGroup");
    pub const UNVERIFIABLE: Self = Self("Unverifiable");
}

#[derive(Debug)]
pub struct ResourceType {
    /// For a person. `{}` is the resource's name.
    pub label: &'static str,
    pub roles: &'static [Role],
    /// In words, what the adapter checks before it deletes one. Empty for what is never deleted.
    pub grounds: &'static str,
    /// The cloud's own name for the type, where a role covers several.
    pub(super) cloud_type: Option<&'static str>,
    pub after: &'static [After],
    pub class: Class,
    pub pins: Pins,
    pub due: Due,
    /// Whether the guest made it, so that it may be data.
    pub is_guests: bool,
    /// Whether a cluster that has nothing else in common with its owner may use it.
    pub is_shareable: bool,
    /// The weaker claims on the same resource that finding it as this type replaces.
    pub supersedes: &'static [Role],
    /// Resources are retried together with the rest of their holder's, or with those that say the same here.
    pub retried_with: Option<&'static str>,
    /// Whether, as infrastructure, it is deleted beside the loop and outside the grace period.
    pub takes_minutes: bool,
}

/// What must be settled first. The relation is transitive.
#[derive(Debug, Clone, Copy)]
pub enum After {
    /// Those of the type that have the same holder.
    Own(&'static ResourceType),
    Any(&'static ResourceType),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Single,
    /// Stands for resources whose ids nobody recorded.
    Search,
    /// Takes all that it holds with it.
    Group,
}

/// When a resource that stays keeps those after it from being tried.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pins {
    Never,
    IfPresent,
    IfPresentOrUnknown,
}

/// When no controller is left to delete a resource, so that an open entry is a leak.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Due {
    Unguarded,
    /// The machines have gone, and the Cluster makes no more.
    MachinesGone,
    /// The machines have gone, and so have those that an autoscaler made without Cluster API.
    AutoscaledMachinesGone,
    /// The guest's own clean-up is over.
    GuestGone,
    /// The control plane and its platform's services have gone.
    ServicesGone,
    /// The same, and so has this finalizer, which guards what the operator published for the HostedCluster.
    Unpublished(&'static str),
}

impl ResourceType {
    pub(super) const fn new(label: &'static str, roles: &'static [Role]) -> Self {
        Self {
            label,
            roles,
            grounds: "",
            cloud_type: None,
            after: &[],
            class: Class::Single,
            pins: Pins::Never,
            due: Due::Unguarded,
            is_guests: false,
            is_shareable: false,
            supersedes: &[],
            retried_with: None,
            takes_minutes: false,
        }
    }

    pub(super) const fn on(self, grounds: &'static str) -> Self {
        Self { grounds, ..self }
    }
}
