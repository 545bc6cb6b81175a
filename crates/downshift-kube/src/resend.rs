//! Which requests may be sent again when nobody knows whether the first try arrived.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::request::Parts;
use http::{Method, Request};
use kube::client::Body;
use serde_json::Value;

/// A POST to these asks a question, and stores nothing.
const REVIEWS: [&str; 2] = [
    "/apis/authentication.k8s.io/",
    "/apis/authorization.k8s.io/",
];

/// Raised when a try may have taken effect unanswered. A later try's refusal then proves nothing.
#[derive(Clone, Default)]
pub(crate) struct Doubt(Arc<AtomicBool>);

impl Doubt {
    /// One that the transport will raise for this request.
    pub fn about<B>(request: &mut Request<B>) -> Self {
        request
            .extensions_mut()
            .get_or_insert_default::<Self>()
            .clone()
    }

    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// A request that is kept, to be sent more than once.
pub(crate) struct Outgoing {
    pub head: Parts,
    pub body: Vec<u8>,
}

fn is_set(value: &Value) -> bool {
    value.as_str().is_some_and(|it| !it.is_empty())
}

impl Outgoing {
    pub fn copy(&self) -> Request<Body> {
        Request::from_parts(self.head.clone(), self.body.clone().into())
    }

    fn has_parameter(&self, pair: &str) -> bool {
        let query = self.head.uri.query().unwrap_or_default();
        query.split('&').any(|it| it == pair)
    }

    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    /// Its answer has no end to wait for.
    pub fn is_stream(&self) -> bool {
        self.has_parameter("watch=true") || self.has_parameter("follow=true")
    }

    /// Whether it stores nothing, or has a precondition that lets it take effect only once.
    pub fn may_repeat(&self) -> bool {
        let (body, path) = (self.json(), self.head.uri.path());
        let is_dry_run = self.has_parameter("dryRun=All");
        match self.head.method {
            Method::GET | Method::HEAD => true,
            // A name can be taken only once.
            Method::POST => {
                is_dry_run
                    || is_set(&body["metadata"]["name"])
                    || REVIEWS.iter().any(|it| path.starts_with(it))
            }
            // A UID alone would let a second patch undo what somebody did after the first.
            Method::PUT | Method::PATCH => {
                let mut steps = body.as_array().into_iter().flatten();
                is_dry_run
                    || is_set(&body["metadata"]["resourceVersion"])
                    || steps.any(|it| it["op"] == "test")
            }
            // One that has a body takes its options from there alone.
            Method::DELETE => {
                body["dryRun"][0] == "All"
                    || is_set(&body["preconditions"]["uid"])
                    || is_set(&body["preconditions"]["resourceVersion"])
            }
            _ => false,
        }
    }

    /// For a write of a whole object, the read that shows whether it is what is stored.
    pub fn read_back(&self) -> Option<Self> {
        let (body, path) = (self.json(), self.head.uri.path());
        let name = body["metadata"]["name"].as_str()?;
        let path = match self.head.method {
            Method::POST => format!("{path}/{name}"),
            Method::PUT if path.rsplit('/').next() == Some(name) => path.to_owned(),
            _ => return None,
        };
        let (head, body) = Request::get(path).body(Vec::new()).ok()?.into_parts();
        Some(Self { head, body })
    }

    pub fn is_stored_as(&self, stored: &[u8]) -> bool {
        let content = |mut object: Value| {
            let metadata = object.as_object_mut()?.remove("metadata")?;
            let marks = ["labels", "annotations", "finalizers"].map(|part| {
                let is_empty = |it: &&Value| it.as_object().is_some_and(|it| it.is_empty());
                metadata.get(part).filter(|it| !is_empty(it)).cloned()
            });
            Some((object, marks))
        };
        let stored = serde_json::from_slice(stored).ok().and_then(content);
        stored.is_some() && stored == content(self.json())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn outgoing(line: &str, body: &Value) -> Outgoing {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(uri);
        let (head, body) = request.body(body.to_string().into()).unwrap().into_parts();
        Outgoing { head, body }
    }

    #[test]
    fn only_what_cannot_take_effect_twice_may_repeat() {
        let review = "POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        for (may, line, body) in [
            (true, "GET /a", json!(null)),
            (true, review, json!({})),
            (true, "POST /a", json!({"metadata": {"name": "n"}})),
            (false, "POST /a", json!({"metadata": {"generateName": "n"}})),
            (
                true,
                "PUT /a/n",
                json!({"metadata": {"resourceVersion": "1"}}),
            ),
            (
                false,
                "PUT /a/n",
                json!({"metadata": {"resourceVersion": ""}}),
            ),
            (
                false,
                "PATCH /a/n",
                json!({"metadata": {"name": "n", "uid": "u"}}),
            ),
            (true, "PATCH /a/n?dryRun=All&b=c", json!({})),
            (
                true,
                "PATCH /a/n",
                json!([{"op": "test"}, {"op": "remove"}]),
            ),
            (false, "PATCH /a/n", json!([{"op": "remove"}])),
            (true, "DELETE /a/n", json!({"preconditions": {"uid": "u"}})),
            (true, "DELETE /a/n", json!({"dryRun": ["All"]})),
            (
                false,
                "DELETE /a/n?dryRun=All",
                json!({"preconditions": {}}),
            ),
        ] {
            assert_eq!(outgoing(line, &body).may_repeat(), may, "{line} {body}");
        }
    }

    #[test]
    fn a_write_is_stored_only_if_nothing_was_added_or_left() {
        let sent = json!({"metadata": {"name": "n", "labels": {}}, "data": {"a": "1"}});
        let is_stored =
            |stored: Value| outgoing("PUT /a/n", &sent).is_stored_as(stored.to_string().as_bytes());
        assert!(is_stored(
            json!({"metadata": {"uid": "u"}, "data": {"a": "1"}})
        ));
        assert!(!is_stored(
            json!({"metadata": {}, "data": {"a": "1", "b": "2"}})
        ));
        assert!(!is_stored(
            json!({"metadata": {"labels": {"a": "b"}}, "data": {"a": "1"}})
        ));
        let read = |line| Some(outgoing(line, &sent).read_back()?.head.uri.to_string());
        assert_eq!(read("POST /a?b=c").unwrap(), "/a/n");
        assert_eq!(read("PUT /a/n?b=c").unwrap(), "/a/n");
        assert_eq!(
            (read("PUT /a/n/finalize"), read("PATCH /a/n")),
            (None, None)
        );
    }
}
