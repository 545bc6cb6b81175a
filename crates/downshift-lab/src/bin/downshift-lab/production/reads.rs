//! What a request in the audit log reads.

use std::collections::BTreeSet;

use downshift_lab::{Cluster, Kind, Request};

use super::estate::THINNED;

pub fn is_read(request: &Request) -> bool {
    ["get", "list", "watch"].contains(&request.verb.as_str())
}

pub fn kind(request: &Request) -> Option<Kind> {
    Some(request.target()?.kind)
}

/// The query of a list that selects the same objects.
pub fn selectors(request: &Request) -> String {
    if request.verb == "get" {
        return format!("fieldSelector=metadata.name%3D{}", request.name);
    }
    let query = request.uri.split_once('?').unwrap_or_default().1;
    let selects = |it: &&str| it.starts_with("labelSelector=") || it.starts_with("fieldSelector=");
    Vec::from_iter(query.split('&').filter(selects)).join("&")
}

/// Whether it reads from a control plane other than those of `own`. A cluster-wide list of a kind
/// that control planes have counts, whatever it selects: the API server looks at every such object.
pub fn is_foreign(request: &Request, own: &[Cluster]) -> bool {
    let is_another = |namespace: &str| {
        let fleet = own.first().map_or("", |it| &it.namespace);
        namespace.starts_with(&format!("{fleet}-"))
            && own.iter().all(|it| it.control_plane_namespace != namespace)
    };
    let small = [
        Kind::EVENT,
        Kind::LEASE,
        Kind::SERVICE,
        Kind::SERVICE_ACCOUNT,
        Kind::PERSISTENT_VOLUME_CLAIM,
    ];
    match kind(request) {
        _ if !is_read(request) => false,
        _ if !request.namespace.is_empty() => is_another(&request.namespace),
        None | Some(Kind::HOSTED_CLUSTER | Kind::NODE_POOL) => false,
        Some(Kind::NAMESPACE) => request.name.is_empty() || is_another(&request.name),
        Some(kind) => [Kind::CUSTOM, &THINNED, &small].concat().contains(&kind),
    }
}

/// Whether it would take longer if no control plane were thinned.
pub fn is_flattered(request: &Request) -> bool {
    is_read(request)
        && request.namespace.is_empty()
        && kind(request).is_some_and(|it| THINNED.contains(&it))
}

/// Names the kinds that these reads of other control planes are of.
pub fn show<'a>(requests: impl Iterator<Item = &'a Request>) {
    let kinds = BTreeSet::from_iter(requests.map(|it| it.resource.as_str()));
    if !kinds.is_empty() {
        let kinds = Vec::from_iter(kinds).join(", ");
        println!("From other control planes it read: {kinds}.\n");
    }
}
