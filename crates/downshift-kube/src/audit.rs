//! The irreversible writes, and the line that each leaves in the audit log.

use downshift_audit::{Act, Cause, Outcome};
use downshift_core::model::{ClusterName, Identity, Layer, Object, ObjectRef, Spec};
use http::{HeaderName, HeaderValue};
use kube::api::DeleteParams;
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use uuid::Uuid;

use crate::resend::Doubt;
use crate::{Kube, KubeError};

const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// Names the cluster in the lines of the writes that `work` makes. Few objects say whose they are.
pub fn for_cluster<F: Future>(cluster: &Identity, work: F) -> impl Future<Output = F::Output> {
    Cause::in_cluster(&cluster.name, &cluster.infra_id).scope(work)
}

/// Such as `Machine clusters-demo/worker`.
pub(crate) fn full_name(id: &ObjectRef) -> String {
    match id.namespace.as_str() {
        "" => id.to_string(),
        namespace => format!("{} {namespace}/{}", id.kind, id.name),
    }
}

/// A proof that is in scope says more than `proof`, and takes its place.
pub(crate) fn act(action: &'static str, id: &ObjectRef, uid: &str, proof: &str) -> Act {
    let mut cause = Cause::current();
    cause.resource = full_name(id);
    if cause.proof.is_empty() {
        proof.clone_into(&mut cause.proof);
    }
    Act {
        system: "kubernetes",
        action,
        cause,
        uid: uid.to_owned(),
        ..Act::default()
    }
}

pub(crate) fn act_on(object: &Object, action: &'static str, part: &str, proof: &str) -> Act {
    let mut act = act(action, &object.reference(), &object.uid, proof);
    part.clone_into(&mut act.part);
    let own = match &object.spec {
        Spec::NodePool { cluster_name, .. } => Some(cluster_name),
        _ => Some(&object.name).filter(|_| object.layer() == Layer::HostedCluster),
    };
    if let Some(name) = own.filter(|_| act.cause.cluster.is_empty()) {
        act.cause.cluster = ClusterName::new(&object.namespace, name).to_string();
    }
    act
}

pub(crate) fn deletion_of(object: &Object) -> Act {
    let proof = match object.layer() {
        Layer::HostedCluster => "it was chosen for deletion, and is not protected",
        Layer::NodePool => "its spec.clusterName names the cluster that is being deleted",
        Layer::Namespace => {
            "it is the control-plane namespace of the cluster that is being deleted"
        }
        _ => "it is in the control-plane namespace of the cluster that is being deleted",
    };
    act_on(object, "delete", "", proof)
}

impl Kube {
    /// Every deletion of a cluster's object passes here.
    pub(crate) async fn send_deletion(
        &self,
        collection: &Request,
        name: &str,
        params: &DeleteParams,
        act: Act,
    ) -> Result<(), KubeError> {
        let request = collection.delete(name, params)?;
        let answer = self.send_logged::<IgnoredAny>(request, vec![act]);
        answer.await.map(drop)
    }

    /// Sends a write, and logs each of `acts`, which are what it does that cannot be undone.
    pub(crate) async fn send_logged<T: DeserializeOwned>(
        &self,
        mut request: http::Request<Vec<u8>>,
        acts: Vec<Act>,
    ) -> Result<T, KubeError> {
        if acts.is_empty() || self.is_rehearsal {
            return self.send(request).await;
        }
        // The API server takes the id that it is given, so even a lost answer can be looked up.
        let id = Uuid::new_v4().to_string();
        let header = HeaderValue::try_from(&id).ok();
        request
            .headers_mut()
            .extend(header.map(|it| (AUDIT_ID, it)));
        // A hub has a user of its own, so the management cluster's is no default.
        let user = Box::pin(self.user()).await.unwrap_or_default();
        let sent = Vec::from_iter(acts.into_iter().map(|mut act| {
            (act.kubernetes_user, act.request_id) = (Some(user.clone()), id.clone());
            act.sent()
        }));
        let doubt = Doubt::about(&mut request);
        let answer = self.send(request).await;
        let outcome = match &answer {
            Ok(_) => Outcome::Accepted,
            Err(KubeError::Transient(_)) => Outcome::Unknown,
            Err(_) if doubt.is_raised() => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        sent.into_iter().for_each(|it| it.ended(outcome));
        answer.map_err(|why| match why.is_stale() && doubt.is_raised() {
            true => KubeError::Unconfirmed(why.to_string()),
            false => why,
        })
    }
}
