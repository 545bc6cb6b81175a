//! One resource in a plan.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Not;

use downshift_core::model::Identity;
use downshift_core::resource::CloudId;
use serde::{Deserialize, Serialize};

/// Where two clusters have a say in one resource, the least counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Prospect {
    Delete,
    Keep,
    /// The cloud did not say whether it is there, or whose it is.
    Unverified,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Planned {
    pub id: CloudId,
    #[serde(rename = "type")]
    pub noun: Cow<'static, str>,
    pub fate: Prospect,
    /// The proof that lets it go, or why it stays.
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The group that takes it along.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with_group: Option<CloudId>,
    /// The types of its cluster's resources that go before it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub after: BTreeSet<Cow<'static, str>>,
    #[serde(rename = "data", skip_serializing_if = "Not::not")]
    pub is_data: bool,
    /// It is, or lies in, a group that was not made for its cluster.
    #[serde(skip_serializing_if = "Not::not")]
    pub in_customers_group: bool,
    /// Only one of the cluster's controllers would delete it: downshift cannot, or would not.
    #[serde(skip_serializing_if = "Not::not")]
    pub by_controller: bool,
    /// It would stay open in the ledger.
    #[serde(skip_serializing_if = "Not::not")]
    pub in_ledger: bool,
    /// What removes one that stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Planned {
    pub fn new(id: CloudId, fate: Prospect, reason: impl ToString) -> Self {
        Self {
            noun: id.noun(),
            id,
            fate,
            reason: reason.to_string(),
            cluster: None,
            with_group: None,
            after: BTreeSet::new(),
            is_data: false,
            in_customers_group: false,
            by_controller: false,
            in_ledger: false,
            command: None,
        }
    }

    pub fn of(self, cluster: &Identity) -> Self {
        Self {
            cluster: Some(cluster.name.to_string()),
            in_customers_group: cluster.is_in_others_group(&self.id),
            ..self
        }
    }

    /// What goes with this group.
    pub fn contents(&self, all: &[CloudId], data: &[CloudId]) -> Vec<Self> {
        let held = |id: &CloudId| Self {
            cluster: self.cluster.clone(),
            with_group: Some(self.id.clone()),
            is_data: data.contains(id),
            in_customers_group: self.in_customers_group,
            ..Self::new(id.clone(), Prospect::Delete, "it goes with its group")
        };
        all.iter().map(held).collect()
    }

    /// Whether downshift would itself ask the cloud to delete it.
    pub fn is_requested(&self) -> bool {
        self.fate == Prospect::Delete && self.with_group.is_none() && !self.by_controller
    }
}
