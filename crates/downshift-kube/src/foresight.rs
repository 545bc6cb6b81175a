//! Tries a run's writes as server-side dry runs, which pass authorization and admission and store nothing.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::Arc;

use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::model::{Layer, Object};
use downshift_core::plan::Change;
use futures::{StreamExt, stream};
use http::{Method, Request};
use kube::api::GetParams;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::audit::full_name;
use crate::{Kube, KubeError};

const AT_ONCE: usize = 16;

/// The same request as a dry run. One that cannot be made so is not sent.
///
/// It loses its resourceVersion: a conflict would end it before admission has had its say.
pub(crate) fn as_dry_run(request: Request<Vec<u8>>) -> Result<Request<Vec<u8>>, KubeError> {
    if request.method() == Method::GET {
        return Ok(request);
    }
    let unfit = || KubeError::Rejected("the request cannot be made a dry run".to_owned());
    let (mut head, body) = request.into_parts();
    let Ok(Value::Object(mut body)) = serde_json::from_slice(&body) else {
        return Err(unfit());
    };
    // A DELETE that has a body takes its options from there, and not from the query.
    if head.method == Method::DELETE {
        body.insert("dryRun".to_owned(), json!(["All"]));
    }
    for part in ["metadata", "preconditions"] {
        if let Some(Value::Object(fields)) = body.get_mut(part) {
            fields.remove("resourceVersion");
        }
    }
    let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
    head.uri = (format!("{path}?dryRun=All&{query}").parse()).map_err(|_| unfit())?;
    let body = Value::Object(body).to_string().into_bytes();
    Ok(Request::from_parts(head, body))
}

/// Without the object's name in front, so that all that one cause bars have the same words.
fn cause_in(words: &str) -> &str {
    let starts = [
        "ValidatingAdmissionPolicy '",
        "admission webhook \"",
        "failed calling webhook",
        "User \"",
    ];
    let start = starts.iter().filter_map(|it| words.find(it)).min();
    &words[start.unwrap_or_default()..]
}

impl Kube {
    /// Tries the first of each kind of change to each kind of object in each namespace.
    pub async fn foresee(&self, writes: &[(Arc<Object>, Change)]) -> Foresight {
        let rehearsal = self.rehearsal();
        let (mut seen, mut tries) = (HashSet::new(), Vec::new());
        for (object, change) in writes {
            if seen.insert((object.home(), &object.kind, discriminant(change))) {
                tries.push(rehearsal.try_out(object, change));
            }
        }
        let each: Vec<_> = stream::iter(tries).buffered(AT_ONCE).collect().await;
        each.into_iter().collect()
    }

    async fn try_out(&self, object: &Object, change: &Change) -> Foresight {
        let (mut foresight, subject) = (Foresight::default(), full_name(&object.reference()));
        let kind = &object.kind;
        if !self.honours_dry_runs(object).await {
            foresight.could_not_check(format!(
                "writes to any {kind}: no CRD was found for it, and another server may ignore a dry run"
            ));
            return foresight;
        }
        match self.write(object, change).await {
            Ok(_) => {}
            Err(error) if error.is_stale() => {}
            Err(KubeError::Denied(words)) => {
                let detail = format!("{}; ask its owner to allow this", cause_in(&words));
                foresight.bar(BarrierKind::Admission, subject, detail);
            }
            Err(KubeError::WebhookDown(words)) => {
                let detail = format!("{}; bring its service back", cause_in(&words));
                foresight.bar(BarrierKind::Admission, subject, detail);
            }
            Err(KubeError::Forbidden(words)) => {
                let detail = KubeError::Forbidden(cause_in(&words).to_owned()).to_string();
                foresight.bar(BarrierKind::KubernetesPermission, subject, detail);
            }
            // A webhook with side effects ends here: the API server will not call it for a dry run.
            Err(error) => foresight.could_not_check(format!("writes to any {kind}: {error}")),
        }
        foresight
    }

    /// Kubernetes' own kinds and CRDs do. An aggregated API server may carry the write out.
    async fn honours_dry_runs(&self, object: &Object) -> bool {
        let group = &*object.kind.group;
        if object.layer() != Layer::Other || !group.contains('.') {
            return true;
        }
        let definition = async {
            let name = format!("{}.{group}", self.catalog.require(&object.kind)?.plural);
            let all =
                kube::core::Request::new("/apis/apiextensions.k8s.io/v1/customresourcedefinitions");
            self.send::<IgnoredAny>(all.get_metadata(&name, &GetParams::default())?)
                .await
        };
        definition.await.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use downshift_core::model::Kind;
    use kube::client::Body;
    use parking_lot::Mutex;

    use super::*;
    use crate::catalog::Location;

    /// What comes of deleting `kind` on a server that answers everything so, and the methods that it saw.
    async fn answered(kind: Kind, code: u16, message: &'static str) -> (Foresight, Vec<Method>) {
        let methods = Arc::new(Mutex::new(Vec::new()));
        let seen = methods.clone();
        let server = tower::service_fn(move |request: Request<Body>| {
            seen.lock().push(request.method().clone());
            let status =
                json!({"kind": "Status", "status": "Failure", "code": code, "message": message});
            let body = Body::from(status.to_string().into_bytes());
            std::future::ready(Ok::<_, Infallible>(
                http::Response::builder().status(code).body(body).unwrap(),
            ))
        });
        let kube = Kube::over(kube::Client::new(server, "default"), "a test");
        let location = Location {
            kind: kind.clone(),
            plural: "things".to_owned(),
            namespaced: true,
            deletable: true,
            versions: vec!["v1".to_owned()],
            working: 0.into(),
        };
        kube.catalog
            .0
            .write()
            .locations
            .insert(kind.clone(), location.into());
        let object = json!({"metadata": {"namespace": "n", "name": "m", "uid": "1", "resourceVersion": "2"}});
        let object = Arc::new(Object::of_kind(kind, &object).unwrap());
        let foresight = kube.foresee(&[(object, Change::Delete)]).await;
        (foresight, methods.lock().clone())
    }

    #[tokio::test]
    async fn a_conflict_is_no_barrier_and_a_webhook_with_side_effects_is_unchecked() {
        for code in [404, 409] {
            let expected = (Foresight::default(), vec![Method::DELETE]);
            assert_eq!(answered(Kind::MACHINE, code, "m").await, expected);
        }
        let words = r#"admission webhook "a.example.com" does not support dry run"#;
        let (foresight, _) = answered(Kind::MACHINE, 400, words).await;
        assert_eq!(foresight.barriers, []);
        assert_eq!(
            foresight.unchecked,
            [format!("writes to any Machine: {words}")]
        );
    }

    #[tokio::test]
    async fn nothing_is_sent_to_a_server_that_may_ignore_a_dry_run() {
        let (foresight, methods) =
            answered(Kind::new("route.openshift.io", "Route"), 404, "m").await;
        assert_eq!((foresight.unchecked.len(), methods), (1, vec![Method::GET]));
    }

    #[test]
    fn a_write_that_cannot_be_made_a_dry_run_is_refused() {
        for body in ["", "[]"] {
            assert!(as_dry_run(Request::delete("/a").body(body.into()).unwrap()).is_err());
        }
    }
}
