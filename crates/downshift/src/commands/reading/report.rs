//! One cluster's diagnosis, as scripts read it.

use downshift_core::diagnosis::{Clock, Diagnosis, State, diagnose};
use downshift_core::model::{ClusterName, Platform};
use downshift_core::text::age;
use downshift_core::view::View;
use jiff::Timestamp;
use serde::Serialize;

use crate::ui::{Span, span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reports<'a, T> {
    pub clusters: &'a [T],
    /// The time that the diagnosis refers to: for a dump, when it was taken.
    pub as_of: Timestamp,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub gaps: &'a [String],
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    pub name: ClusterName,
    #[serde(rename = "infraID")]
    pub infra_id: String,
    pub platform: Platform,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deleting_since: Option<Timestamp>,
    /// Whether the HostedCluster is known to be gone.
    pub leftover: bool,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

impl Report {
    /// `shared_gaps` are those of the whole reading.
    pub fn new(view: &View, clock: Clock, shared_gaps: &[String]) -> Self {
        let mut diagnosis = diagnose(view, clock);
        diagnosis.gaps.extend_from_slice(shared_gaps);
        Self {
            name: view.cluster.name.clone(),
            infra_id: view.cluster.infra_id.clone(),
            platform: view.cluster.platform,
            deleting_since: view.deleting_since(),
            leftover: view.is_gone(),
            diagnosis,
        }
    }

    pub fn time_deleting(&self, now: Timestamp) -> Option<String> {
        Some(age(now.duration_since(self.deleting_since?)))
    }
}

pub fn state_span(state: State, text: impl std::fmt::Display) -> Span {
    match state {
        State::Live => span(text).green(),
        State::Deleting => span(text).yellow(),
        State::Stuck => span(text).red().bold(),
    }
}
