//! One `tracing` event for each irreversible request.
//!
//! Whoever decides on a deletion puts its [`Cause`] in scope. Each adapter logs where its requests
//! leave, so a request that nobody gave a cause still gets its line.

use std::sync::OnceLock;

use downshift_core::cloud::Ownership;
use downshift_core::model::ClusterName;
use downshift_core::text::printable;

pub const TARGET: &str = "downshift::audit";

static KUBERNETES_USER: OnceLock<String> = OnceLock::new();

tokio::task_local! {
    static CURRENT: Cause;
}

/// Names this process's user in the management cluster, for the lines of requests to a cloud.
pub fn acting_as(kubernetes_user: String) {
    KUBERNETES_USER.get_or_init(|| kubernetes_user);
}

/// For whom, and on what proof, the work in its scope deletes. What is empty is not known.
#[derive(Debug, Clone, Default)]
pub struct Cause {
    pub cluster: String,
    pub infra_id: String,
    /// What was proved. A request may be for a part of it.
    pub resource: String,
    pub proof: String,
}

impl Cause {
    /// That of the innermost [`Self::scope`].
    pub fn current() -> Self {
        CURRENT.try_get().unwrap_or_default()
    }

    pub fn of(proof: &Ownership) -> Self {
        let (cluster, infra_id) = proof.cluster();
        Self {
            resource: proof.resource().id.to_string(),
            ..Self::in_cluster(cluster, infra_id).on(proof.resource().grounds())
        }
    }

    pub fn in_cluster(cluster: &ClusterName, infra_id: &str) -> Self {
        Self {
            cluster: cluster.to_string(),
            infra_id: infra_id.to_owned(),
            ..Self::default()
        }
    }

    pub fn on(self, proof: impl Into<String>) -> Self {
        let proof = proof.into();
        Self { proof, ..self }
    }

    pub fn scope<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }
}

/// What one request does to one resource. What is empty is left out of the line.
#[derive(Debug, Clone, Default)]
pub struct Act {
    /// Whom the request goes to.
    pub system: &'static str,
    pub action: &'static str,
    pub cause: Cause,
    /// What it removes, if that is not the whole resource.
    pub part: String,
    pub uid: String,
    /// By default the one given to [`acting_as`].
    pub kubernetes_user: Option<String>,
    pub cloud_user: String,
    pub request_id: String,
    pub correlation_id: String,
}

impl Act {
    /// To be called just before the request leaves.
    pub fn sent(self) -> Sent {
        Sent {
            act: self,
            outcome: Outcome::Unknown,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// It changed nothing, and gets no line.
    Refused,
    /// No answer came, or the server failed. It may have taken effect.
    Unknown,
}

/// A request on its way. It logs when it is dropped, so one that is cancelled is logged too.
#[must_use]
pub struct Sent {
    pub act: Act,
    outcome: Outcome,
}

impl Sent {
    pub fn ended(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Sent {
    fn drop(&mut self) {
        let outcome = match self.outcome {
            Outcome::Accepted => "accepted",
            Outcome::Unknown => "unknown",
            Outcome::Refused => return,
        };
        let known = |text: &str| (!text.is_empty()).then(|| printable(text).into_owned());
        let (act, cause) = (&self.act, &self.act.cause);
        let user = act.kubernetes_user.as_ref().or(KUBERNETES_USER.get());
        tracing::info!(
            target: TARGET,
            system = act.system,
            action = act.action,
            outcome,
            resource = known(&cause.resource),
            part = known(&act.part),
            uid = known(&act.uid),
            cluster = known(&cause.cluster),
            infraID = known(&cause.infra_id),
            proof = known(&cause.proof),
            kubernetesUser = user.and_then(|it| known(it)),
            cloudUser = known(&act.cloud_user),
            requestId = known(&act.request_id),
            correlationId = known(&act.correlation_id),
            "audit"
        );
    }
}
