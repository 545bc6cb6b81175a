//! Asks before starting whether the user may finish.

use std::collections::BTreeSet;

use downshift_core::foresight::{BarrierKind, Foresight};
use downshift_core::model::Kind;
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;

use crate::client::ask;
use crate::{Kube, KubeError};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
}

impl Permission {
    fn scope(&self) -> String {
        match self.namespace.as_str() {
            "" => "across the cluster".to_owned(),
            namespace => format!("in namespace {namespace}"),
        }
    }
}

impl Kube {
    /// Fails on the first permission that the user lacks. Kinds that are not installed need none.
    pub async fn require_permissions(
        &self,
        needed: impl IntoIterator<Item = Permission>,
    ) -> Result<(), KubeError> {
        let reviews = needed.into_iter().map(|it| self.require_permission(it));
        try_join_all(reviews).await.map(drop)
    }

    /// Every permission that the user lacks.
    pub async fn missing_permissions(
        &self,
        needed: impl IntoIterator<Item = Permission>,
    ) -> Foresight {
        let needed = Vec::from_iter(BTreeSet::from_iter(needed));
        let answers = join_all(needed.iter().map(|it| self.refusal_of(it))).await;
        let mut foresight = Foresight::default();
        for (needed, answer) in needed.iter().zip(answers) {
            match answer {
                Ok(None) => {}
                Ok(Some(refusal)) => foresight.bar(
                    BarrierKind::KubernetesPermission,
                    format_args!("any {} {}", needed.kind, needed.scope()),
                    refusal.to_string(),
                ),
                Err(error) => foresight.could_not_check(format!("Kubernetes permissions: {error}")),
            }
        }
        foresight
    }

    async fn require_permission(&self, needed: Permission) -> Result<(), KubeError> {
        self.refusal_of(&needed).await?.map_or(Ok(()), Err)
    }

    /// `Err` if the question itself failed.
    async fn refusal_of(&self, needed: &Permission) -> Result<Option<KubeError>, KubeError> {
        let Some(location) = self.catalog.locate(&needed.kind)? else {
            return Ok(None);
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(ResourceAttributes {
                    verb: Some(needed.verb.to_owned()),
                    group: Some(needed.kind.group.to_string()),
                    resource: Some(location.plural.clone()),
                    namespace: Some(needed.namespace.clone()),
                    ..Default::default()
                }),
                ..Default::default()
            },
            ..Default::default()
        };
        let answer =
            ask(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        if answer.status.is_some_and(|status| status.allowed) {
            return Ok(None);
        }
        Ok(Some(KubeError::Forbidden(format!(
            "the kubeconfig's user is forbidden to {} {} {}",
            needed.verb,
            location.plural,
            needed.scope()
        ))))
    }
}
