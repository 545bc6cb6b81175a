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
        try_join_all(
            needed
                .into_iter()
                .map(|permission| self.require_permission(permission)),
        )
        .await?;
        Ok(())
    }

    async fn require_permission(
        &self,
        Permission {
            verb,
            kind,
            namespace,
        }: Permission,
    ) -> Result<(), KubeError> {
        let Some(location) = self.catalog.locate(&kind)? else {
            return Ok(());
        };
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(ResourceAttributes {
                    verb: Some(verb.to_owned()),
                    group: Some(kind.group.to_string()),
                    resource: Some(location.plural.clone()),
                    namespace: Some(namespace.clone()),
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
        let scope = if namespace.is_empty() {
            "across the cluster".to_owned()
        } else {
            format!("in namespace {namespace}")
        };
        Err(KubeError::Forbidden(format!(
            "the kubeconfig's user is forbidden to {verb} {} {scope}",
            location.plural
        )))
    }
}
