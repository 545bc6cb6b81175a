//! A phase and its cloud resources, in one shape for the sweeps and the ledger.

use std::collections::HashSet;

use downshift_azure::sweep::{self, Ending, ItemKind};
use downshift_core::cloud::Contents;
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, Role};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::engine::{Fate, Settled};
use crate::exit::Exit;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum PhaseName {
    Clusters,
    Groups,
    Infrastructure,
    Ledger,
    #[serde(rename = "DNS")]
    Dns,
}

impl PhaseName {
    pub fn words(self) -> &'static str {
        match self {
            Self::Clusters => "Clusters",
            Self::Groups => "Resource groups",
            Self::Infrastructure => "Infrastructure",
            Self::Ledger => "Ledger",
            Self::Dns => "DNS records",
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub name: PhaseName,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub budget_seconds: f64,
    #[serde(flatten)]
    pub ending: Ending,
    pub items: Vec<Item>,
}

/// From what most needs a look to what least does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Status {
    /// Should be gone, and is not known to be.
    Left,
    WouldDelete,
    Deleted,
    /// It had gone already.
    Absent,
    Kept,
}

impl Status {
    pub const ALL: [Self; 5] = [
        Self::Left,
        Self::WouldDelete,
        Self::Deleted,
        Self::Absent,
        Self::Kept,
    ];

    /// What a group holds, if this outcome takes it along.
    fn takes(self, held: Contents) -> Contents {
        match self {
            Self::WouldDelete | Self::Deleted => held,
            Self::Left | Self::Absent | Self::Kept => Contents::default(),
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Left => "left",
            Self::WouldDelete => "to delete",
            Self::Deleted => "deleted",
            Self::Absent => "already gone",
            Self::Kept => "kept",
        }
    }
}

#[derive(Serialize)]
pub struct Item {
    pub kind: &'static str,
    /// The cloud's id.
    pub resource: String,
    pub name: String,
    /// Whose record in the ledger has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    pub outcome: Status,
    /// Names the rule by which a sweep kept it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The volumes, snapshots and storage accounts that go with a group.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data: Vec<CloudId>,
    /// All that goes with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contents: Vec<CloudId>,
    /// What lets it go. A plan's `resources` show this and the next three.
    #[serde(skip)]
    pub proof: &'static str,
    #[serde(skip)]
    pub is_data: bool,
    #[serde(skip)]
    pub is_unverified: bool,
    #[serde(skip)]
    pub in_customers_group: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended: Option<Timestamp>,
}

impl From<sweep::Item> for Item {
    fn from(item: sweep::Item) -> Self {
        let (outcome, code, reason) = match item.outcome {
            sweep::Outcome::Deleted => (Status::Deleted, None, String::new()),
            sweep::Outcome::WouldDelete => (Status::WouldDelete, None, String::new()),
            sweep::Outcome::Left { error } => (Status::Left, None, error),
            sweep::Outcome::Kept { reason } => {
                let tagged = serde_json::to_value(&reason).unwrap_or_default();
                let code = tagged["code"].as_str().map(str::to_owned);
                (Status::Kept, code, reason.to_string())
            }
        };
        let (kind, noun) = match item.kind {
            ItemKind::Group => ("Group", "group "),
            ItemKind::RoleAssignment => ("RoleAssignment", "role assignment "),
            ItemKind::PrivateLinkService => ("PrivateLinkService", "private link service "),
            ItemKind::Record => ("Record", ""),
        };
        let Contents { all, data } = outcome.takes(item.contents);
        Self {
            code,
            reason,
            data,
            contents: all,
            proof: item.kind.grounds(),
            // A sweep keeps what it knows it must, so what it leaves it could not check.
            is_unverified: true,
            in_customers_group: item.kind != ItemKind::Group,
            started: item.started,
            ended: item.ended,
            ..Self::new(kind, item.id, format!("{noun}{}", item.name), outcome)
        }
    }
}

impl Item {
    pub fn new(kind: &'static str, resource: String, name: String, outcome: Status) -> Self {
        Self {
            kind,
            resource,
            name,
            cluster: None,
            outcome,
            code: None,
            reason: String::new(),
            data: Vec::new(),
            contents: Vec::new(),
            proof: "",
            is_data: false,
            is_unverified: false,
            in_customers_group: false,
            started: None,
            ended: None,
        }
    }

    /// What searches found, and the searches that failed.
    #[cfg(feature = "aws")]
    pub fn found(cluster: Option<&Identity>, mut settled: Vec<Settled>) -> Vec<Self> {
        settled.retain(|it| !it.resource.is_search() || it.fate != Fate::Absent);
        settled
            .into_iter()
            .map(|it| Self::settled(cluster, it))
            .collect()
    }

    pub fn settled(cluster: Option<&Identity>, settled: Settled) -> Self {
        let resource = settled.resource;
        let (outcome, reason) = match settled.fate {
            Fate::Deleted => (Status::Deleted, String::new()),
            Fate::WouldDelete => (Status::WouldDelete, String::new()),
            Fate::Absent => (Status::Absent, String::new()),
            Fate::Kept(why) => (Status::Kept, why),
            Fate::Left(why) => (Status::Left, why),
        };
        let kind = match resource.role {
            Role::DERIVED_GROUP | Role::NAMED_GROUP | Role::SWEPT_GROUP => "Group",
            Role::ROLE_ASSIGNMENT => "RoleAssignment",
            _ => "Resource",
        };
        let Contents { all, data } = outcome.takes(settled.contents);
        let is_others = |it: &Identity| it.is_in_others_group(&resource.id);
        Self {
            cluster: cluster.map(|it| it.name.to_string()),
            reason,
            data,
            contents: all,
            proof: resource.grounds(),
            is_data: resource.is_data(),
            is_unverified: settled.is_unverified,
            in_customers_group: cluster.is_some_and(is_others)
                && resource.role != Role::SWEPT_GROUP,
            ..Self::new(kind, resource.id.to_string(), resource.label(), outcome)
        }
    }

    /// Its name, its cluster and its reason, as far as it has them.
    pub fn line(&self) -> String {
        let of = self.cluster.as_ref().map(|name| format!(" of {name}"));
        let name = format!("{}{}", self.name, of.unwrap_or_default());
        match self.reason.as_str() {
            "" => name,
            reason => format!("{name}: {reason}"),
        }
    }
}

impl Phase {
    /// One that ends now.
    pub fn since(
        started: Timestamp,
        name: PhaseName,
        budget: SignedDuration,
        ending: Ending,
    ) -> Self {
        Self {
            name,
            started,
            ended: Timestamp::now(),
            budget_seconds: budget.as_secs_f64(),
            ending,
            items: Vec::new(),
        }
    }

    pub fn swept(name: PhaseName, budget: SignedDuration, phase: sweep::Phase) -> Self {
        Self {
            ended: phase.ended,
            items: phase.items.into_iter().map(Item::from).collect(),
            ..Self::since(phase.started, name, budget, phase.ending)
        }
    }

    pub fn took(&self) -> SignedDuration {
        self.ended.duration_since(self.started)
    }

    pub fn with(&self, outcome: Status) -> impl Iterator<Item = &Item> {
        self.items
            .iter()
            .filter(move |item| item.outcome == outcome)
    }

    /// In lower case.
    pub fn ids(&self, outcomes: &[Status]) -> HashSet<String> {
        let items = outcomes.iter().flat_map(|outcome| self.with(*outcome));
        items.map(|item| item.resource.to_lowercase()).collect()
    }

    /// By itself, taking what it left to be in the ledger.
    pub fn exit(&self) -> Exit {
        match self.failure() {
            Some(_) => Exit::Failed,
            None if self.with(Status::Left).next().is_some() => Exit::Leaked,
            None => Exit::Done,
        }
    }

    /// Why it did not come to its end.
    pub fn failure(&self) -> Option<String> {
        match &self.ending {
            Ending::Finished | Ending::Skipped { .. } => None,
            Ending::FailedClosed { why } => Some(format!("stopped: {why}")),
            Ending::OutOfTime => Some("ran out of time".to_owned()),
            Ending::Cancelled => Some("interrupted".to_owned()),
        }
    }

    /// The sweep of groups also takes their roles and records, which must not pass for groups.
    fn kinds(&self, outcome: Status) -> String {
        let nouns = self
            .with(outcome)
            .map(|it| CloudId::parse(&it.resource).noun());
        match self.name == PhaseName::Groups && self.with(outcome).any(|it| it.kind != "Group") {
            true => format!(" ({})", super::totals::by_noun(nouns)),
            false => String::new(),
        }
    }

    /// Such as `3 deleted, 1 kept`.
    pub fn summary(&self) -> String {
        if let Ending::Skipped { why } = &self.ending {
            return format!("skipped, as {why}");
        }
        let counts = Status::ALL.map(|outcome| (self.with(outcome).count(), outcome));
        let parts: Vec<_> = (counts.iter().filter(|(count, _)| *count > 0))
            .map(|(count, outcome)| format!("{count} {}{}", outcome.words(), self.kinds(*outcome)))
            .chain(self.failure())
            .collect();
        match (parts.is_empty(), self.name) {
            (true, PhaseName::Clusters) => "finished".to_owned(),
            (true, _) => "nothing to do".to_owned(),
            (false, _) => parts.join(", "),
        }
    }
}
