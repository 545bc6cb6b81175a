//! That nothing else needs a role, a profile, an OIDC provider or its documents.

use downshift_core::aws::{self, Attributes, AwsKind};
use downshift_core::cloud::Sighting;
use downshift_core::model::Identity;

use crate::AwsError;
use crate::adapter::{Inquiry, Step, Stop, stop};
use crate::place::Place;
use crate::port::{By, Found};

impl Inquiry<'_> {
    pub(super) async fn prove_unused_iam(&self, it: &Attributes) -> Step {
        self.require_no_neighbour(None)?;
        match self.id.kind() {
            AwsKind::Profile => self.require_no_instance_with(self.id.name()).await,
            AwsKind::Provider => {
                let need = trusting_role(&self.at, self.cluster, self.id.name()).await?;
                need.map_or(Ok(()), Need::stop)
            }
            _ => self.require_no_profile(it).await,
        }
    }

    /// Whether it was made for the cluster.
    pub async fn has_iam(&self, kind: AwsKind, it: &Attributes) -> Step<bool> {
        match Box::pin(self.mark_of_iam(kind, it)).await {
            Err(Stop::Seen(_)) => Ok(false),
            marked => marked.map(|_| true),
        }
    }

    /// IAM would delete a profile from under an instance.
    async fn require_no_instance_with(&self, profile: &str) -> Step {
        let mut own = None;
        for Found { id, .. } in self
            .at
            .list(AwsKind::Instance, By::Profile, profile)
            .await?
        {
            match self.at.get(AwsKind::Instance, &id).await? {
                Some(it) if it.attributes.is_owned_by(self.cluster) => own = Some(id),
                Some(_) => {
                    return stop(Sighting::Occupied(format!(
                        "{id}, which is not the cluster's, runs with profile {profile}"
                    )));
                }
                None => {}
            }
        }
        own.map_or(Ok(()), |id| {
            self.waits_for(&self.at, AwsKind::Instance, &id)
        })
    }

    /// A role that stays in a profile must keep its policies.
    async fn require_no_profile(&self, role: &Attributes) -> Step {
        for name in role.linked(AwsKind::Profile) {
            let Some(profile) = self.at.get(AwsKind::Profile, name).await? else {
                continue;
            };
            let it = profile.attributes;
            if it.protection().is_some() || !self.has_iam(AwsKind::Profile, &it).await? {
                return stop(Sighting::Retained(format!(
                    "instance profile {name} has it, and stays"
                )));
            }
            self.require_no_instance_with(name).await?;
            self.waits_for(&self.at, AwsKind::Profile, name)?;
        }
        Ok(())
    }

    /// A document has no tags. It lies under the infraID, and is dated.
    pub(super) async fn prove_document(&self, it: &Attributes) -> Step {
        if it.name.split('/').next() != Some(&self.cluster.infra_id) {
            return stop(Sighting::Refused(
                "it is not under the cluster's infraID".to_owned(),
            ));
        } else if self.cluster.was_gone_by(it.made) {
            return stop(Sighting::Refused(
                "it is newer than the cluster's end, as after a restore".to_owned(),
            ));
        } else if self.owner.inherited("", it.made).is_some() {
            return stop(Sighting::Refused(
                "it is older than the HostedCluster, so another copy wrote it".to_owned(),
            ));
        }
        self.require_no_neighbour(None)?;
        // Behind its finalizer, the operator would delete it as the cluster ends.
        let is_found = self.resource.found_through.is_some() || self.resource.is_infrastructure();
        let is_guarded = !is_found && self.cluster.gone_since.is_none();
        let home = match self.home().await {
            Err(error) if is_guarded && error.is_for_lack_of_credentials() => return Ok(()),
            home => home?,
        };
        if !is_guarded {
            self.require_no_namesake(&home).await?;
            self.require_no_nodes().await?;
        }
        (issuers_need(&home, self.cluster).await?).map_or(Ok(()), Need::stop)
    }
}

/// Why an OIDC provider stays, of which no HostedCluster tells.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Need {
    #[error("its provider is tagged {0}")]
    Protected(&'static str),
    #[error("another cluster's role, {0}, trusts it")]
    Trusted(String),
}

impl Need {
    fn stop(self) -> Step {
        stop(match self {
            Self::Protected(_) => Sighting::Protected(self.to_string()),
            Self::Trusted(_) => Sighting::Retained(self.to_string()),
        })
    }
}

pub(super) fn trusts(role: &Attributes, provider: &str) -> bool {
    let principal = format!("oidc-provider/{provider}\"");
    role.values.iter().any(|it| it.contains(&principal))
}

/// A cluster of another management cluster shows itself only by its roles.
async fn trusting_role(
    at: &Place,
    cluster: &Identity,
    provider: &str,
) -> Result<Option<Need>, AwsError> {
    let mut roles = at.list(AwsKind::IamRole, By::Nothing, "").await?;
    roles.retain(|role| {
        let made_for = aws::iam::infra_id_in(AwsKind::IamRole, &role.id);
        made_for.is_some_and(|it| it != cluster.infra_id) && trusts(&role.attributes, provider)
    });
    for role in roles {
        if at.get(AwsKind::IamRole, &role.id).await?.is_some() {
            return Ok(Some(Need::Trusted(role.id)));
        }
    }
    Ok(None)
}

/// A provider that stays is of no use without the cluster's documents.
pub(crate) async fn issuers_need(
    home: &Place,
    cluster: &Identity,
) -> Result<Option<Need>, AwsError> {
    let mut providers = home.list(AwsKind::Provider, By::Nothing, "").await?;
    providers.retain(|it| aws::is_issuer_of(cluster, &it.id));
    for Found { id, .. } in providers {
        let provider = home.get(AwsKind::Provider, &id).await?;
        if let Some(tag) = provider.and_then(|it| it.attributes.protection()) {
            return Ok(Some(Need::Protected(tag)));
        } else if let Some(need) = trusting_role(home, cluster, &id).await? {
            return Ok(Some(need));
        }
    }
    Ok(None)
}
