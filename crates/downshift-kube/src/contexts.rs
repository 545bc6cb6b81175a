//! The contexts of a kubeconfig, and which of them lead to the same place.

use std::path::PathBuf;

use kube::config::{Cluster, Kubeconfig};

use crate::{KubeError, kubeconfig, settings};

/// Not `Debug`: a proxy's URL may hold a password.
pub struct Context {
    pub name: String,
    cluster: Cluster,
    user: Option<String>,
}

impl Context {
    /// Every context of this kubeconfig, or of the default one. The current context comes first.
    pub fn all(path: Option<&PathBuf>) -> Result<Vec<Self>, KubeError> {
        let file = kubeconfig::read_merged(path).map_err(|why| {
            KubeError::Setup(format!(
                "cannot use the kubeconfig: {why}; check --kubeconfig"
            ))
        })?;
        Ok(Self::all_in(&file))
    }

    fn all_in(file: &Kubeconfig) -> Vec<Self> {
        let mut all = Vec::from_iter(file.contexts.iter().map(|named| {
            let context = named.context.clone().unwrap_or_default();
            let cluster = file.clusters.iter().find(|it| it.name == context.cluster);
            Self {
                name: named.name.clone(),
                cluster: cluster
                    .and_then(|it| it.cluster.clone())
                    .unwrap_or_default(),
                user: context.user,
            }
        }));
        all.sort_by_key(|it| Some(&it.name) != file.current_context.as_ref());
        all
    }

    /// One address can mean two clusters: behind two proxies, or as the near end of two tunnels.
    pub fn shares_server_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.cluster, &other.cluster);
        let url = |it: &Cluster| settings::server(it.server.as_deref()?.trim()).ok();
        let authority = |it: &Cluster| {
            (it.certificate_authority_data.clone()).or(it.certificate_authority.clone())
        };
        url(ours).is_some_and(|it| Some(it) == url(theirs))
            && ours.proxy_url == theirs.proxy_url
            && ours.tls_server_name == theirs.tls_server_name
            && (authority(ours).zip(authority(theirs))).is_none_or(|(a, b)| a == b)
    }

    /// `oc project` makes such a context for each namespace.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.user == other.user && self.cluster_entry() == other.cluster_entry()
    }

    fn cluster_entry(&self) -> Option<serde_json::Value> {
        serde_json::to_value(&self.cluster).ok()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_is_the_same_however_it_is_spelt_but_not_by_another_route() {
        let clusters = [
            ("respelt", json!({"server": "API.test:443"})),
            ("proxied", json!({"server": "api.test", "proxy-url": "p"})),
            (
                "tunnel",
                json!({"server": "api.test", "certificate-authority-data": "b"}),
            ),
            ("path", json!({"server": "https://api.test/k8s/clusters/c"})),
            ("none", json!({})),
            (
                "current",
                json!({"server": "https://api.test/", "certificate-authority-data": "a"}),
            ),
        ];
        let file = json!({
            "current-context": "current",
            "contexts": clusters.clone().map(|(name, _)| json!({"name": name, "context": {"cluster": name}})),
            "clusters": clusters.map(|(name, it)| json!({"name": name, "cluster": it})),
        });
        let all = Context::all_in(&serde_json::from_value(file).unwrap());
        let same = all.iter().filter(|it| it.shares_server_with(&all[0]));
        assert_eq!(
            Vec::from_iter(same.map(|it| &*it.name)),
            ["current", "respelt"]
        );
        assert!(all[0].is_copy_of(&all[0]) && !all[1].is_copy_of(&all[0]));
    }
}
