//! IAM lists no tags, so these go by name and leave the rest to each proof.

use downshift_core::aws::{AwsKind, iam};
use downshift_core::cloud::Sighting;
use downshift_core::model::Identity;

use super::Parts;
use crate::adapter::{Inquiry, Step, stop};
use crate::place::Place;
use crate::port::{By, Found};
use crate::{AwsError, ErrorKind};

pub(crate) async fn karpenters_profiles(
    at: &Place,
    cluster: &Identity,
) -> Result<Vec<Found>, AwsError> {
    let mut all = (at.list(AwsKind::Profile, By::Name, &cluster.infra_id)).await?;
    all.retain(|it| iam::is_karpenters_profile(&cluster.infra_id, &it.id));
    Ok(all)
}

impl Inquiry<'_> {
    pub(super) async fn karpenters_profiles(&self) -> Step<Parts> {
        if self.is_in_vpc_owners_account() {
            return Ok(Vec::new());
        }
        (karpenters_profiles(&self.at, self.cluster).await?.iter())
            .map(|it| self.part(&self.at, AwsKind::Profile, &it.id))
            .collect()
    }

    /// What `create iam` would have named after the cluster, and what its spec names besides.
    pub(super) async fn iam(&self) -> Step<Parts> {
        let (infra_id, mut parts) = (
            self.cluster.infra_id.as_str(),
            self.karpenters_profiles().await?,
        );
        for kind in [AwsKind::Profile, AwsKind::IamRole, AwsKind::Provider] {
            for found in self.at.list(kind, By::Nothing, "").await? {
                let is_derived = iam::infra_id_in(kind, &found.id) == Some(infra_id)
                    && self.may_be_here(kind, &found.id, &found.attributes);
                let id = self.site.id_in(&self.at.account, kind, &found.id);
                if is_derived || id.is_some_and(|id| iam::is_named_by(self.cluster, &id)) {
                    parts.push(self.part(&self.at, kind, &found.id)?);
                }
                if is_derived && kind == AwsKind::Provider {
                    parts.extend(self.documents_of(&found.id).await?);
                }
            }
        }
        Ok(parts)
    }

    /// Those that are there, although the operator was to delete them.
    pub(super) async fn issuers_documents(&self) -> Step<Parts> {
        let issuer = self.site.issuer.as_deref().unwrap_or_default();
        let mut parts = Vec::new();
        for id in self.site.documents(issuer).into_iter().flatten() {
            let read = async {
                (self
                    .aws
                    .enter(self.site, &id)
                    .await?
                    .get(id.kind(), id.name()))
                .await
            };
            match read.await {
                Ok(None) => {}
                Ok(Some(_)) => parts.push(self.resource.reveals(id, AwsKind::Document.role())),
                Err(error) if self.is_out_of_reach(&error) => {
                    let why = "left to the operator, and not checked; that takes --aws-management-account";
                    return stop(Sighting::Kept(why.to_owned()));
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(parts)
    }

    /// Whether a read of the operator's bucket failed for want of the management account.
    pub fn is_out_of_reach(&self, error: &AwsError) -> bool {
        matches!(error.kind(), ErrorKind::Denied | ErrorKind::WrongAccount)
            && !self.aws.knows_management_account()
    }

    /// While there is a HostedCluster, its finalizer sees to them.
    async fn documents_of(&self, provider: &str) -> Step<Parts> {
        let Some(documents) = self
            .site
            .documents(provider)
            .filter(|_| self.cluster.uid.is_none())
        else {
            return Ok(Vec::new());
        };
        let is_ours = match self.at.get(AwsKind::Provider, provider).await? {
            Some(it) => self.has_iam(AwsKind::Provider, &it.attributes).await?,
            None => false,
        };
        let documents = documents.into_iter().filter(|_| is_ours);
        Ok(documents
            .map(|id| self.resource.reveals(id, AwsKind::Document.role()))
            .collect())
    }
}
