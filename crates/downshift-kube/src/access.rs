//! Asks before starting whether the user may finish.

use downshift_core::model::Kind;
use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;

use crate::client::timed;
use crate::{Kube, KubeError};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    pub verb: &'static str,
    pub kind: Kind,
    /// Empty for all.
    pub namespace: String,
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

    async fn require_permission(&self, needed: Permission) -> Result<(), KubeError> {
        let Some(location) = self.catalog.locate(&needed.kind)? else {
            return Ok(());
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
            timed(Api::all(self.client.clone()).create(&Default::default(), &review)).await?;
        if answer.status.is_some_and(|status| status.allowed) {
            return Ok(());
        }
        let scope = match needed.namespace.as_str() {
            "" => "across the cluster".to_owned(),
            namespace => format!("in namespace {namespace}"),
        };
        Err(KubeError::Forbidden(format!(
            "the kubeconfig's user is forbidden to {} {} {scope}",
            needed.verb, location.plural
        )))
    }
}
