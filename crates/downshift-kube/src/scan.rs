//! Everything in one namespace, of whatever kind.

use std::collections::HashSet;
use std::sync::Arc;

use downshift_core::model::{Inventory, Scan};
use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;

use crate::catalog::Location;
use crate::client::ask;
use crate::{Kube, KubeError, Source};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn names(list: &Value) -> impl Iterator<Item = &str> {
    items(&list["items"]).filter_map(|it| it["metadata"]["name"].as_str())
}

/// Whether discovery has to show a CRD's kind among those of a namespace.
fn is_served_in_namespaces(definition: &Value) -> bool {
    definition["spec"]["scope"] == "Namespaced"
        && items(&definition["spec"]["versions"]).any(|it| it["served"] == true)
        && items(&definition["status"]["conditions"])
            .any(|it| it["type"] == "Established" && it["status"] == "True")
}

impl Kube {
    /// One that is starting leaves kinds out of its discovery. A proxy that does not pass the
    /// question on is no reason for doubt.
    pub(crate) async fn is_unready(&self) -> bool {
        let mut request = http::Request::new(Vec::new().into());
        *request.uri_mut() = http::Uri::from_static("/readyz");
        let answer = ask(self.client.send(request)).await;
        answer.map_or(true, |it| {
            it.status() == http::StatusCode::INTERNAL_SERVER_ERROR
        })
    }

    /// An installed API that discovery left out. Behind a load balancer, `/readyz` and discovery may
    /// be answered by different servers; these lists come from the storage that they share.
    async fn undiscovered(&self, known: &[Arc<Location>]) -> Result<Option<String>, KubeError> {
        let list = |path| Request::new(path).list_metadata(&ListParams::default());
        let services: Value = self.send(list(SERVICES)?).await?;
        let mut groups = names(&services).filter_map(|name| Some(name.split_once('.')?.1));
        if let Some(group) = groups.find(|group| !self.catalog.has_group(group)) {
            return Ok(Some(group.to_owned()));
        }
        let full_name = |it: &Arc<Location>| format!("{}.{}", it.plural, it.kind.group);
        let known: HashSet<_> = known.iter().map(full_name).collect();
        let definitions: Value = self.send(list(DEFINITIONS)?).await?;
        for name in names(&definitions).filter(|name| !known.contains(*name)) {
            let only = ListParams::default().fields(&format!("metadata.name={name}"));
            let whole: Value = self.send(Request::new(DEFINITIONS).list(&only)?).await?;
            if items(&whole["items"]).any(is_served_in_namespaces) {
                return Ok(Some(name.to_owned()));
            }
        }
        Ok(None)
    }

    /// Adds everything else that is in a namespace, of any kind, and says whether that is all.
    pub async fn scan(&self, inventory: &mut Inventory, namespace: &str) {
        let is_starting = self.is_unready().await;
        let discovery = self.discover_groups(|_| true).await;
        let (locations, mut failures) = self.catalog.all();
        failures.extend(discovery.err().map(|error| error.to_string()));
        failures.extend(is_starting.then(|| "the API server is not ready".to_owned()));
        if failures.is_empty() {
            failures.extend(match self.undiscovered(&locations).await {
                Ok(api) => api.map(|api| format!("the API server's discovery lacks {api}")),
                Err(error) => Some(error.to_string()),
            });
        }
        // The same Events are served under two groups.
        let counts = |location: &Location| {
            location.namespaced && location.deletable && location.kind.group != "events.k8s.io"
        };
        let counted = locations.iter().filter(|location| counts(location));
        let sources = counted.map(|it| Source::metadata_of(&it.kind)).collect();
        for (listed, kind) in self.list_each(sources, namespace).await {
            let listed = listed.inspect_err(|error| failures.push(format!("{kind}: {error}")));
            for object in listed.unwrap_or_default().objects {
                if inventory.get(&kind, namespace, &object.name).is_none() {
                    inventory.insert(object);
                }
            }
        }
        let failure = failures.into_iter().min();
        inventory.set_scan(namespace, failure.map_or(Scan::Complete, Scan::Incomplete));
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::header::ACCEPT;
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::ApiServer;

    /// A server with one Widget, which it cannot serve as metadata alone.
    fn kube(readiness: u16) -> Kube {
        kube_with(readiness, json!([]), json!([]))
    }

    /// Its discovery shows nothing of these `definitions` and `services`.
    fn kube_with(readiness: u16, definitions: Value, services: Value) -> Kube {
        let stored = Arc::new([definitions, services]);
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let stored = stored.clone();
            async move {
                let accept = request.headers().get(ACCEPT).map(|it| it.to_str().unwrap());
                let takes_whole =
                    accept.is_some_and(|it| it.split(',').any(|it| it == "application/json"));
                let widgets = json!({"name": "widgets", "singularName": "", "kind": "Widget", "namespaced": true, "verbs": ["list", "delete"]});
                let (status, body) = match request.uri().path() {
                    "/readyz" => (readiness, json!("")),
                    "/apis" => (200, json!({"groups": []})),
                    "/api/v1" => (200, json!({"groupVersion": "v1", "resources": [widgets]})),
                    path if path.ends_with("/customresourcedefinitions") => {
                        (200, json!({"items": stored[0]}))
                    }
                    path if path.ends_with("/apiservices") => (200, json!({"items": stored[1]})),
                    _ if takes_whole => (
                        200,
                        json!({"items": [{"metadata": {"namespace": "n", "name": "w"}}]}),
                    ),
                    _ => (406, json!({})),
                };
                let body = Body::from(body.to_string().into_bytes());
                Ok::<_, Infallible>(http::Response::builder().status(status).body(body).unwrap())
            }
        });
        Kube::over(kube::Client::new(server, "default"), "a test")
    }

    async fn scan(readiness: u16) -> Inventory {
        let mut inventory = Inventory::default();
        kube(readiness).scan(&mut inventory, "n").await;
        inventory
    }

    #[tokio::test]
    async fn a_kind_that_is_only_served_whole_is_counted() {
        let inventory = scan(200).await;
        assert_eq!(inventory.scan("n"), Some(&Scan::Complete));
        assert_eq!(inventory.within("n").len(), 1);
    }

    #[tokio::test]
    async fn the_discovery_of_a_starting_server_proves_no_namespace_empty() {
        let unready = Scan::Incomplete("the API server is not ready".to_owned());
        assert_eq!(scan(500).await.scan("n"), Some(&unready));
        assert_eq!(scan(502).await.scan("n"), Some(&Scan::Complete));
    }

    #[tokio::test]
    async fn a_discovery_that_lacks_an_installed_api_proves_nothing_whichever_server_is_ready() {
        let is_complete = async |definitions, services| {
            let mut inventory = Inventory::default();
            let kube = kube_with(200, definitions, services);
            kube.scan(&mut inventory, "n").await;
            inventory.scan("n") == Some(&Scan::Complete)
        };
        let gadgets = |scope, served, established| {
            json!([{
                "metadata": {"name": "gadgets.example.com"},
                "spec": {"scope": scope, "versions": [{"served": served}]},
                "status": {"conditions": [{"type": "Established", "status": established}]},
            }])
        };
        let service = |name| json!([{"metadata": {"name": name}}]);
        assert!(!is_complete(gadgets("Namespaced", true, "True"), json!([])).await);
        assert!(!is_complete(json!([]), service("v1.example.com")).await);
        for idle in [
            gadgets("Cluster", true, "True"),
            gadgets("Namespaced", false, "True"),
            gadgets("Namespaced", true, "False"),
        ] {
            assert!(is_complete(idle, service("v1.")).await);
        }
    }

    #[tokio::test]
    async fn the_discovery_of_a_starting_server_proves_no_object_absent() {
        let machine = downshift_core::model::Kind::new("kubevirt.io", "VirtualMachine");
        let look_up = async |readiness| kube(readiness).look_up(&machine, "n", "vm").await;
        assert!(look_up(500).await.is_err_and(|error| error.is_transient()));
        assert!(matches!(look_up(200).await, Ok(None)));
    }
}
