//! Objects of a cluster that lie outside its control-plane namespace.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use downshift_audit::Cause;
use downshift_core::model::{Identity, Kind, Object};
use futures::future::try_join_all;
use kube::core::Selector;
use serde_json::value::RawValue;
use tokio::time::Instant;

use crate::read::parse_item;
use crate::selector::is_name;
use crate::{Kube, KubeError, Source};

const RBAC: &str = "rbac.authorization.k8s.io";
const OWNER_NAMESPACE: &str = "hypershift.openshift.io/owner.namespace";
const OWNER_NAME: &str = "hypershift.openshift.io/owner.name";
const LABELLED: [&str; 2] = ["ClusterRoleBinding", "ClusterRole"];
/// For fewer clusters, asking by name costs less than listing everybody's.
const LEAST_COMPANY: usize = 8;
const LISTS_KEPT_FOR: Duration = Duration::from_mins(10);

/// A kind, and a namespace.
type Place = (Kind, String);

/// What the operator left of one cluster, by how that shows.
#[derive(Default)]
struct Leftovers {
    labelled: Vec<Object>,
    named: Vec<Object>,
}

/// The operator makes nothing for a cluster that is deleting, so one set of lists serves all such.
#[derive(Default)]
pub(crate) struct SharedLists {
    /// By the HostedCluster's UID, with when it was listed. Each serves once.
    found: HashMap<String, (Instant, Option<Leftovers>)>,
    /// A role may allow these objects to be read by name only.
    are_forbidden: bool,
}

fn rbac(kind: &str) -> Kind {
    Kind::new(RBAC, kind)
}

/// What the operator names after the cluster.
fn derived_names(identity: &Identity) -> Vec<(Place, String)> {
    let (cluster, home) = (&identity.name, identity.name.control_plane_namespace());
    let map = format!("hc-{}-{}", cluster.namespace, cluster.name);
    let maps = (
        Kind::new("", "ConfigMap"),
        "openshift-config-managed".to_owned(),
    );
    let mut names = vec![(maps, map)];
    let mut add = |namespace: &str, kind, stem| {
        names.push(((rbac(kind), namespace.to_owned()), format!("{stem}-{home}")));
    };
    add("", "ClusterRoleBinding", "hypershift-cluster-api");
    for namespace in ["openshift-ingress", "openshift-ingress-operator"] {
        add(namespace, "RoleBinding", "control-plane-operator");
        add(namespace, "Role", "control-plane-operator");
    }
    // Never the Role `capi-provider-role`, which older operators share between clusters.
    if let Some(agents) = identity
        .location
        .agent_namespace
        .as_ref()
        .filter(|it| is_name(it))
    {
        add(agents, "RoleBinding", "cluster-api-agent");
        add(agents, "Role", "capi-provider-role");
    }
    names
}

impl Kube {
    async fn list_labelled(
        &self,
        kind: Kind,
        namespace: &str,
        labels: Vec<(&str, &str)>,
    ) -> Result<Vec<Object>, KubeError> {
        // No object can carry such a label, and in a selector it could mean something else.
        if !labels.iter().all(|(_, value)| is_name(value)) {
            return Ok(Vec::new());
        }
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let source = Source {
            labels: Some(Selector::from_iter(labels.into_iter().map(owned)).to_string()),
            ..Source::metadata_of(&kind)
        };
        Ok(self.list(&source, namespace).await?.into_objects())
    }

    async fn delete_each(&self, objects: &[Object]) -> Result<(), KubeError> {
        let deletes = objects.iter().map(|object| self.delete(object, None));
        try_join_all(deletes).await.map(drop)
    }

    pub(crate) async fn delete_labelled(
        &self,
        kind: Kind,
        namespace: &str,
        labels: Vec<(&str, &str)>,
    ) -> Result<(), KubeError> {
        let objects = self.list_labelled(kind, namespace, labels).await?;
        self.delete_each(&objects).await
    }

    async fn look_up_leftovers(&self, identity: &Identity) -> Result<Leftovers, KubeError> {
        let owner = vec![
            (OWNER_NAMESPACE, identity.name.namespace.as_str()),
            (OWNER_NAME, identity.name.name.as_str()),
        ];
        let labelled = LABELLED.map(|kind| self.list_labelled(rbac(kind), "", owner.clone()));
        let names = derived_names(identity);
        let named = (names.iter()).map(|((kind, home), name)| self.get(kind, home, name));
        let (labelled, named) = tokio::try_join!(try_join_all(labelled), try_join_all(named))?;
        Ok(Leftovers {
            labelled: labelled.concat(),
            named: named.into_iter().flatten().collect(),
        })
    }

    /// The same for each of `clusters`, in their order, by one list of each place.
    async fn list_leftovers(&self, clusters: &[&Identity]) -> Result<Vec<Leftovers>, KubeError> {
        let (mut by_name, mut by_owner) = (HashMap::new(), HashMap::new());
        for (number, cluster) in clusters.iter().enumerate() {
            by_name.extend(derived_names(cluster).into_iter().map(|it| (it, number)));
            by_owner.insert((&*cluster.name.namespace, &*cluster.name.name), number);
        }
        let labelled = LABELLED.map(|kind| (rbac(kind), String::new()));
        let places = BTreeSet::from_iter(by_name.keys().map(|it| &it.0).chain(&labelled));
        let mut all = Vec::from_iter(clusters.iter().map(|_| Leftovers::default()));
        for place @ (kind, home) in places {
            let take = |found: &mut Vec<_>, item: &RawValue| {
                let item = parse_item(kind, item)?;
                let label = |key| item["metadata"]["labels"][key].as_str();
                let owner = label(OWNER_NAMESPACE).zip(label(OWNER_NAME));
                let owner = owner.and_then(|it| by_owner.get(&it).copied());
                let owner = owner.filter(|_| labelled.contains(place));
                if let Some(object) = Object::of_kind(kind.clone(), &item) {
                    let namesake = by_name.get(&(place.clone(), object.name.clone())).copied();
                    found.extend(owner.or(namesake).map(|it| (it, owner.is_some(), object)));
                }
                Ok(())
            };
            let (found, _) = self.fold(&Source::metadata_of(kind), home, take).await?;
            for (number, is_labelled, object) in found {
                match is_labelled {
                    true => all[number].labelled.push(object),
                    false => all[number].named.push(object),
                }
            }
        }
        Ok(all)
    }

    /// `None` if the cluster has to be asked about on its own.
    async fn shared_leftovers(
        &self,
        uid: &str,
        company: &[Arc<Object>],
    ) -> Result<Option<Leftovers>, KubeError> {
        let mut lists = self.leftovers.lock().await;
        lists.found.retain(|_, it| it.0.elapsed() < LISTS_KEPT_FOR);
        let unlisted = company
            .iter()
            .filter(|it| !lists.found.contains_key(&it.uid));
        let unlisted = Vec::from_iter(unlisted.filter_map(|it| Some((&it.uid, it.identity()?))));
        if !lists.are_forbidden
            && unlisted.len() >= LEAST_COMPANY
            && unlisted.iter().any(|it| it.0 == uid)
        {
            let (uids, clusters): (Vec<_>, Vec<_>) = unlisted.into_iter().unzip();
            let began = Instant::now();
            match self.list_leftovers(&clusters).await {
                Err(KubeError::Forbidden(_)) => lists.are_forbidden = true,
                found => {
                    let found = found?.into_iter().map(|it| (began, Some(it)));
                    lists.found.extend(uids.into_iter().cloned().zip(found));
                }
            }
        }
        Ok(lists.found.get_mut(uid).and_then(|it| it.1.take()))
    }

    /// Deletes what the operator would have deleted before it dropped its finalizer.
    pub async fn delete_operator_leftovers(
        &self,
        identity: &Identity,
        company: &[Arc<Object>],
    ) -> Result<(), KubeError> {
        self.discover_if_unknown(&rbac("ClusterRole")).await?;
        let uid = identity.uid.as_deref().unwrap_or_default();
        let Leftovers { labelled, named } = match self.shared_leftovers(uid, company).await? {
            Some(listed) => listed,
            None => self.look_up_leftovers(identity).await?,
        };
        let cause = |proof| Cause::in_cluster(&identity.name, &identity.infra_id).on(proof);
        let labelled = cause("the operator's owner labels on it name the cluster")
            .scope(self.delete_each(&labelled));
        let named = cause("it has the name that the operator derives from the cluster's")
            .scope(self.delete_each(&named));
        tokio::try_join!(labelled, named).map(drop)
    }
}
