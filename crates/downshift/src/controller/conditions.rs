//! The two conditions, and whether a HostedCluster needs a write to show them.

use downshift_core::diagnosis::{self, Cause, CauseCode, Clock, Phase, State};
use downshift_core::model::{Condition, Object};
use downshift_core::view::View;
use downshift_kube::{Authorship, condition_message};

pub const DELETING: &str = Authorship::CONDITION;
pub const BLOCKED: &str = "HostedClusterDeletionBlocked";

/// Where a cluster stands, in the words that are published.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    pub phase: Phase,
    pub message: String,
    /// The root cause, if it is stuck.
    pub blocked: Option<(CauseCode, String)>,
}

impl Verdict {
    pub fn of(view: &View, clock: Clock) -> Self {
        if view.is_live() {
            let (phase, message) = diagnosis::phase(view);
            return Self {
                phase,
                message,
                blocked: None,
            };
        }
        let diagnosis = diagnosis::diagnose(view, clock);
        // A cause's evidence is left out: it changes with each retry of a failing controller.
        let words = |it: &Cause| (it.code, format!("{}. {}", it.detail, it.next_step));
        let root = diagnosis.causes.first();
        Self {
            phase: diagnosis.phase,
            blocked: root.filter(|_| diagnosis.state == State::Stuck).map(words),
            message: diagnosis.message,
        }
    }

    /// For a deleting cluster of which some kind cannot be listed, while it still shows as live. Its
    /// phase is the first that is not proved over.
    pub fn in_the_dark(view: &View) -> Option<Self> {
        let shown = view.hosted_cluster?.condition_is(DELETING, true);
        let (kind, _) = view.gaps().next().filter(|_| shown.is_none())?;
        let (phase, message) = match view.node_pools.is_empty() {
            true => diagnosis::awaiting_capi_cluster(view, &view.cluster.infra_id),
            false => diagnosis::phase(view),
        };
        let why =
            format!("downshift cannot list {kind} objects, so it cannot follow this deletion");
        Some(Self {
            phase,
            message,
            blocked: Some((CauseCode::ApiServiceDown, why)),
        })
    }

    /// All the conditions to apply, or `None` if the object shows them already.
    pub fn changes(&self, hosted_cluster: &Object) -> Option<Vec<Condition>> {
        let condition = |kind: &str, status, reason: &str, message: &str| Condition {
            kind: kind.to_owned(),
            status: Some(status),
            reason: reason.to_owned(),
            message: condition_message(message),
            since: (hosted_cluster.condition_is(kind, status)).and_then(|shown| shown.since),
            observed_generation: Some(hosted_cluster.generation),
        };
        let (is_deleting, calm) = (self.phase != Phase::AsExpected, Phase::AsExpected.as_str());
        let deleting = (Authorship::of(hosted_cluster) == Authorship::Ours)
            .then(|| condition(DELETING, is_deleting, self.phase.as_str(), &self.message));
        let blocked = match &self.blocked {
            Some((code, message)) => condition(BLOCKED, true, &code.to_string(), message),
            None if is_deleting => condition(BLOCKED, false, calm, "Deletion is not blocked"),
            None => condition(BLOCKED, false, calm, &self.message),
        };
        let wanted: Vec<_> = deleting.into_iter().chain([blocked]).collect();
        let is_shown = |it: &Condition| hosted_cluster.condition(&it.kind) == Some(it);
        (!wanted.iter().all(is_shown)).then_some(wanted)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const THEN: &str = "2026-01-01T00:00:00Z";

    fn cluster(generation: i64, conditions: Value) -> Object {
        let object = json!({
            "apiVersion": "hypershift.openshift.io/v1beta1", "kind": "HostedCluster",
            "metadata": {"namespace": "clusters", "name": "demo", "generation": generation},
            "status": {"conditions": conditions},
        });
        Object::from_json(&object).unwrap()
    }

    fn shown() -> Value {
        let condition = |kind, status, reason, message| json!({"type": kind, "status": status, "reason": reason, "message": message, "observedGeneration": 2, "lastTransitionTime": THEN});
        json!([
            condition(DELETING, "True", "WaitingForNodePoolDeletion", "pools"),
            condition(BLOCKED, "False", "AsExpected", "Deletion is not blocked"),
        ])
    }

    fn waiting(message: &str) -> Verdict {
        Verdict {
            phase: Phase::WaitingForNodePoolDeletion,
            message: message.to_owned(),
            blocked: None,
        }
    }

    #[test]
    fn only_a_difference_calls_for_a_write() {
        assert_eq!(waiting("pools").changes(&cluster(2, shown())), None);
        assert!(waiting("fewer").changes(&cluster(2, shown())).is_some());
        assert!(waiting("pools").changes(&cluster(3, shown())).is_some());
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let verdict = Verdict {
            phase: Phase::WaitingForCapiClusterDeletion,
            blocked: Some((CauseCode::Paused, "paused".to_owned())),
            ..waiting("cluster")
        };
        let changes = verdict.changes(&cluster(2, shown())).unwrap();
        let times: Vec<_> = changes.iter().map(|it| it.since).collect();
        assert_eq!(times, [THEN.parse().ok(), None]);
    }

    #[test]
    fn a_message_is_cut_only_where_the_crd_would_refuse_it() {
        let length = |characters| {
            let changes = waiting(&"é".repeat(characters)).changes(&cluster(2, shown()));
            changes.unwrap()[0].message.len()
        };
        assert_eq!([length(16_384), length(16_385)], [32_768, 32_767]);
    }
}
