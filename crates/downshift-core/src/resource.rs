//! Cloud resources, and the grounds on which a cluster claims each.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::catalog::{After, Class, CloudId, Due, Pins, ResourceType, Role};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub id: CloudId,
    pub role: Role,
    /// The object that guards it, such as `HostedControlPlane demo`, or [`INFRASTRUCTURE`].
    pub holder: String,
    /// When the holder was created, or the resource if that is known to be later. A young resource can be missing from one read of the cloud.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// The search, the VM or the address through which it was found, if its name could not be derived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_through: Option<CloudId>,
}

/// The holder of what `create cluster` made, which only `destroy` and `deprovision` remove.
pub const INFRASTRUCTURE: &str = "infrastructure";

impl Resource {
    pub fn new(
        id: impl Into<CloudId>,
        role: Role,
        holder: impl ToString,
        since: Option<Timestamp>,
    ) -> Self {
        Self {
            id: id.into(),
            role,
            holder: holder.to_string(),
            since,
            found_through: None,
        }
    }

    pub fn kind(&self) -> &'static ResourceType {
        ResourceType::of(self.role, &self.id)
    }

    pub fn is_search(&self) -> bool {
        self.kind().class == Class::Search
    }

    pub fn is_group(&self) -> bool {
        self.kind().class == Class::Group
    }

    /// Whether its deletion runs beside the loop, and outside the grace period.
    pub fn takes_minutes(&self) -> bool {
        self.is_group() || (self.is_infrastructure() && self.kind().takes_minutes)
    }

    pub fn is_data(&self) -> bool {
        self.kind().is_guests && self.id.can_hold_data()
    }

    pub fn is_verifiable(&self) -> bool {
        self.role != Role::UNVERIFIABLE
    }

    /// Another resource that looking at this one brought to light.
    pub fn reveals(&self, id: impl Into<CloudId>, role: Role) -> Self {
        Self {
            id: id.into(),
            role,
            found_through: Some(self.id.clone()),
            ..self.clone()
        }
    }

    /// It may be far younger than its holder, and then one not-found does not prove it gone.
    pub fn made_at(mut self, made: Option<Timestamp>) -> Self {
        self.since = self
            .since
            .map(|since| made.map_or(since, |it| it.max(since)));
        self
    }

    /// Takes over `seen` if it proves what this only claims.
    pub fn strengthen(&mut self, seen: &Self) {
        if self.id == seen.id
            && seen.found_through.is_some()
            && seen.kind().supersedes.contains(&self.role)
        {
            self.clone_from(seen);
        }
    }

    /// Whether a destroy's search only came first to what a finalizer has to wait for.
    pub fn yields_to(&self, seen: &Self) -> bool {
        let are_found = self.found_through.is_some() && seen.found_through.is_some();
        are_found && self.is_infrastructure() && !seen.is_infrastructure()
    }

    pub fn is_infrastructure(&self) -> bool {
        self.holder == INFRASTRUCTURE
    }

    /// A few words for a progress line.
    pub fn label(&self) -> String {
        self.kind().label.replace("{}", self.id.name())
    }
}
