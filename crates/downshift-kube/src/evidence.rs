//! Reads what could explain one stuck cluster. Whatever cannot be read is done without.

use std::collections::BTreeSet;

use downshift_core::evidence::Evidence;
use downshift_core::model::{Kind, Layer, Object, names};
use downshift_core::platform::finalizer_row;
use downshift_core::view::View;
use futures::{StreamExt, stream};

use crate::{Kube, Source};

const PARALLEL_READS: usize = 8;
/// Of Nodes, volumes and hosts, which take a request each.
const MOST_FOLLOWED: usize = 50;
const MOST_OWNERS: usize = 5;
/// The label that the control plane operator gives each of its Deployments.
const OF_A_CONTROL_PLANE: &str = "hypershift.openshift.io/managed-by";

/// A kind, a namespace or none for all, and a field selector.
type Query = (Kind, String, Option<String>);

fn within(kind: &Kind, namespace: &str) -> Query {
    (kind.clone(), namespace.to_owned(), None)
}

fn warnings(namespace: &str) -> Query {
    let only = Some("type=Warning".to_owned());
    (Kind::new("", "Event"), namespace.to_owned(), only)
}

/// Each finalizer that downshift does not know, with its field manager.
fn foreign_finalizers<'v>(view: &'v View) -> BTreeSet<(&'v str, Option<&'v str>)> {
    let of = |object: &'v Object| {
        let unknown = object.finalizers.iter();
        let unknown = unknown.filter(|it| finalizer_row(&object.kind, &it.name).is_none());
        unknown.map(|it| (it.name.as_str(), it.manager.as_deref()))
    };
    let deleting = view.objects().filter(|it| it.is_deleting());
    deleting.flat_map(|it| of(it)).collect()
}

impl Kube {
    async fn ask(&self, evidence: &mut Evidence, queries: BTreeSet<Query>) {
        let list = |(kind, namespace, fields): Query| async move {
            let mut found = Evidence::default();
            let listed = self.each_of(&kind, &namespace, fields, |value| found.add(&kind, value));
            if let Err(error) = listed.await {
                tracing::debug!(%kind, %error, "no evidence");
            }
            found
        };
        let mut answers = stream::iter(queries)
            .map(list)
            .buffer_unordered(PARALLEL_READS);
        while let Some(found) = answers.next().await {
            evidence.absorb(found);
        }
    }

    /// The namespaces with a Deployment that is named like one of the cluster's foreign finalizers.
    async fn homes_of_owners(&self, view: &View<'_>) -> BTreeSet<String> {
        let foreign = foreign_finalizers(view);
        if foreign.is_empty() {
            return BTreeSet::new();
        }
        let outside_control_planes = Source {
            labels: Some(format!("!{OF_A_CONTROL_PLANE}")),
            ..Source::metadata_of(&Kind::DEPLOYMENT)
        };
        let all = self.list(&outside_control_planes, "").await;
        let is_like = |it: &Object| {
            let mut foreign = foreign.iter();
            foreign.any(|(name, manager)| Evidence::may_own(&it.reference(), name, *manager))
        };
        let alike = all
            .unwrap_or_default()
            .into_objects()
            .into_iter()
            .filter(is_like);
        alike.map(|it| it.namespace).take(MOST_OWNERS).collect()
    }

    /// Adds the pods of a namespace with their Deployments and Warnings, and the Nodes of those in trouble.
    pub async fn read_workloads(&self, evidence: &mut Evidence, namespaces: &[&str]) {
        let of = |it: &&str| {
            [
                within(&Kind::POD, it),
                within(&Kind::DEPLOYMENT, it),
                warnings(it),
            ]
        };
        self.ask(evidence, namespaces.iter().flat_map(of).collect())
            .await;
        let by_name = |(kind, it): (Kind, downshift_core::model::ObjectRef)| {
            (
                kind,
                it.namespace,
                Some(format!("metadata.name={}", it.name)),
            )
        };
        let unread = evidence.unread().into_iter().take(MOST_FOLLOWED);
        self.ask(evidence, unread.map(by_name).collect()).await;
    }

    pub async fn evidence_on(&self, view: &View<'_>) -> Evidence {
        let (home, mut evidence) = (&view.namespace_name, Evidence::default());
        // Its controllers report on what is not deleting too. A Secret's data is never asked for.
        let is_telling = |it: &&std::sync::Arc<Object>| match it.layer() {
            Layer::Namespace | Layer::Deployment | Layer::Pod => false,
            Layer::Other => it.is_deleting() && !matches!(&*it.kind.name, "Secret" | "ConfigMap"),
            _ => true,
        };
        let telling = view.contents.iter().filter(is_telling);
        let mut queries = BTreeSet::from_iter(telling.map(|it| within(&it.kind, home)));
        let name = &view.cluster.name;
        let only_it = Some(format!("metadata.name={}", name.name));
        queries.insert((Kind::HOSTED_CLUSTER, name.namespace.clone(), only_it));
        queries.insert(warnings(&name.namespace));
        if view.namespace().is_some_and(|it| it.is_deleting()) {
            queries.insert(within(
                &Kind::new("apiregistration.k8s.io", "APIService"),
                "",
            ));
        }
        if view.shows_a_pause() {
            queries.insert(within(&Kind::new("velero.io", "Backup"), ""));
        }
        self.ask(&mut evidence, queries).await;
        let owners = self.homes_of_owners(view).await;
        let homes = [home, names::OPERATOR_NAMESPACE].into_iter();
        let homes = Vec::from_iter(homes.chain(owners.iter().map(String::as_str)));
        self.read_workloads(&mut evidence, &homes).await;
        evidence
    }
}
