//! Says which management clusters were consulted.

use std::path::PathBuf;

use downshift_core::scan::Management;
use downshift_kube::Target;
use kube::config::Kubeconfig;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manager {
    /// `None` in a pod with no kubeconfig.
    pub context: Option<String>,
    /// Its API server's host and port.
    pub server: Option<String>,
    pub hosted_clusters: usize,
    /// The clusters that its ledger holds as migrated, handed over or protected.
    pub held_clusters: usize,
}

/// The connection has been made, so these files have been read once.
fn kubeconfig(target: &Target) -> Option<Kubeconfig> {
    let listed = std::env::var_os("KUBECONFIG").filter(|it| !it.is_empty());
    let paths: Vec<PathBuf> = match (&target.kubeconfig, listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => return Kubeconfig::read().ok(),
    };
    let mut files = paths.iter().filter_map(|it| Kubeconfig::read_from(it).ok());
    files.try_fold(Kubeconfig::default(), |all, next| all.merge(next).ok())
}

fn server(kubeconfig: &Kubeconfig, context: &str) -> Option<String> {
    let context = kubeconfig.contexts.iter().find(|it| it.name == context)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name)?;
    // The rest of a URL may hold a password.
    let url = url::Url::parse(cluster.cluster.as_ref()?.server.as_ref()?).ok()?;
    Some(format!(
        "{}:{}",
        url.host_str()?,
        url.port_or_known_default()?
    ))
}

/// Names the current context, which may be another by the time that a command is pasted.
pub fn pinned(target: &Target) -> Target {
    let current = || {
        kubeconfig(target)?
            .current_context
            .filter(|it| !it.is_empty())
    };
    let mut pinned = target.clone();
    pinned.context = pinned.context.or_else(current);
    pinned
}

impl Manager {
    pub fn new(target: &Target, management: &Management) -> Self {
        let kubeconfig = kubeconfig(target).unwrap_or_default();
        let context = target.context.clone();
        Self {
            server: context.as_ref().and_then(|it| server(&kubeconfig, it)),
            context,
            hosted_clusters: management.clusters.len(),
            held_clusters: management.withheld().count(),
        }
    }
}
