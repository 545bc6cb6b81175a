//! Which clusters a command is about.

use std::collections::BTreeSet;

use clap::Args;
use downshift_core::ledger::Record;
use downshift_core::model::ClusterName;
use downshift_kube::{Kube, LabelSelector};

use super::kubernetes_name;
use crate::exit::{Failure, Result};

#[derive(Debug, Clone, Args)]
pub struct ScopeArgs {
    /// Only the HostedClusters in this namespace [default: all]
    #[arg(short, long, value_parser = kubernetes_name)]
    pub namespace: Option<String>,
    /// The HostedClusters in every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// Only the HostedClusters whose labels match, such as `team=ci,tier!=gold`
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

pub struct Scope {
    namespace: Option<String>,
    /// As the API server applied the selector.
    selected: Option<Vec<ClusterName>>,
    /// For records. `None` too for `>` and `<`, which only the API server knows.
    selector: Option<LabelSelector>,
}

impl ScopeArgs {
    /// `default_namespace` is `None` for all.
    pub async fn resolve(&self, kube: &Kube, default_namespace: Option<&str>) -> Result<Scope> {
        let default = default_namespace.filter(|_| !self.all_namespaces);
        let mut selected = None;
        if let Some(selector) = &self.selector {
            let matching = kube.hosted_clusters(Some(selector)).await?.into_iter();
            let names = matching.map(|it| ClusterName::new(&it.namespace, &it.name));
            selected = Some(names.collect());
        }
        Ok(Scope {
            namespace: self.namespace.clone().or(default.map(str::to_owned)),
            selected,
            selector: self.selector.as_ref().and_then(|text| text.parse().ok()),
        })
    }
}

impl Scope {
    fn reaches(&self, cluster: &ClusterName) -> bool {
        (self.namespace.as_ref()).is_none_or(|namespace| *namespace == cluster.namespace)
    }

    /// A selector matches only a cluster that had its HostedCluster when the command began.
    pub fn includes(&self, cluster: &ClusterName) -> bool {
        self.reaches(cluster) && (self.selected.as_ref()).is_none_or(|it| it.contains(cluster))
    }

    /// A record keeps its cluster's labels, so the same command finds it once the cluster has gone.
    pub fn includes_record(&self, record: &Record) -> bool {
        let (name, labels) = (&record.cluster.name, record.labels.clone());
        let had_labels = (self.selector.as_ref().zip(labels))
            .is_some_and(|(selector, labels)| selector.matches(&Vec::from_iter(labels)));
        self.includes(name) || (self.reaches(name) && had_labels)
    }
}

/// The namespace in which a NAME was found, if any. Refuses one that was found in several.
pub fn one_namespace<'a>(
    name: &str,
    found: impl Iterator<Item = &'a ClusterName>,
) -> Result<Option<&'a str>> {
    let mut namespaces: BTreeSet<_> = found.map(|it| it.namespace.as_str()).collect();
    if namespaces.len() > 1 {
        let namespaces = Vec::from_iter(namespaces).join(", ");
        return Err(Failure::bad_input(format_args!(
            "{name} exists in namespaces {namespaces}; choose one with -n"
        )));
    }
    Ok(namespaces.pop_first())
}
