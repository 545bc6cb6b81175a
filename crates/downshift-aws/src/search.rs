//! Entries that stand for resources whose ids nobody recorded.

use downshift_core::aws::{self, AwsId, AwsKind};
use downshift_core::cloud::{Owner, Sighting};
use downshift_core::model::Identity;
use downshift_core::resource::{CloudId, Resource, Role};

use crate::port::{Ec2, Life, Query};
use crate::{Aws, AwsError};

/// The kinds and ids of what has the cluster's tag, and is what `search` is for.
async fn tagged(
    session: &dyn Ec2,
    cluster: &Identity,
    search: &AwsId,
    kinds: &[AwsKind],
) -> Result<Vec<(AwsKind, String)>, AwsError> {
    let (tag, mut wanted) = (aws::cluster_tag(cluster), Vec::new());
    for &kind in kinds {
        for found in session.describe(kind, Query::OwnedBy(&tag)).await? {
            if found.life != Life::Ended && aws::is_wanted(cluster, search, kind, &found.attributes)
            {
                wanted.push((kind, found.id));
            }
        }
    }
    Ok(wanted)
}

impl Aws {
    pub(crate) async fn search(
        &self,
        owner: &Owner,
        search: &Resource,
        id: &AwsId,
    ) -> Result<Sighting, AwsError> {
        if let Some((witness, record)) = id.witness_and_record() {
            self.ask_witness(search, &witness, record).await
        } else if aws::shared_vpc_search(owner.cluster()).as_ref() == Some(id) {
            self.search_shared_vpc(owner.cluster(), id).await
        } else {
            self.search_at_home(owner, search, id).await
        }
    }

    /// Lists by the cluster's tag. Each result is then proved on its own.
    async fn search_at_home(
        &self,
        owner: &Owner,
        search: &Resource,
        id: &AwsId,
    ) -> Result<Sighting, AwsError> {
        let cluster = owner.cluster();
        let site = cluster.location.aws.as_ref();
        let Some(site) = site.filter(|site| site.id(id.kind(), id.name()).as_ref() == Some(id))
        else {
            return Ok(Sighting::Refused(
                "it is outside the cluster's account and region".to_owned(),
            ));
        };
        let (session, account) = self.enter(id).await?;
        let kinds: &[_] = match id.kind() {
            AwsKind::InstancesNamed => &[AwsKind::Instance],
            AwsKind::TaggedInstances => &[AwsKind::Instance, AwsKind::SecurityGroup],
            _ => &[
                AwsKind::Instance,
                AwsKind::VpcEndpoint,
                AwsKind::SecurityGroup,
            ],
        };
        let mut parts = Vec::new();
        for (kind, name) in tagged(&*session, cluster, id, kinds).await? {
            let Some(part) = site.id(kind, &name) else {
                return Ok(Sighting::Unknown(format!(
                    "AWS lists the malformed id {name:?}"
                )));
            };
            parts.push(search.reveals(part, kind.role()));
        }
        if parts.is_empty() {
            return Ok(Sighting::Listed(parts));
        }
        let objection = match owner.contested() {
            None => self.objection(&*session, &account, id, owner).await?,
            Some(twin) => Some(Sighting::Refused(twin)),
        };
        Ok(objection.unwrap_or(Sighting::Listed(parts)))
    }

    /// Only names what it finds. Instances are what gives away a restored cluster or a borrowed
    /// infraID, and they are not in the account that owns the VPC.
    async fn search_shared_vpc(
        &self,
        cluster: &Identity,
        id: &AwsId,
    ) -> Result<Sighting, AwsError> {
        let (session, _) = self.enter(id).await?;
        let kinds = [AwsKind::VpcEndpoint, AwsKind::SecurityGroup];
        let found = tagged(&*session, cluster, id, &kinds).await?;
        let names: Vec<_> = found.into_iter().map(|(_, name)| name).collect();
        Ok(match names.is_empty() {
            true => Sighting::Listed(Vec::new()),
            false => Sighting::Refused(format!(
                "a tag proves too little in a shared VPC; check and delete {} by hand",
                names.join(", ")
            )),
        })
    }

    /// control-plane-operator deletes an endpoint, then its security group, and only then its DNS
    /// records. So while `witness` is there, `record` is too.
    async fn ask_witness(
        &self,
        search: &Resource,
        witness: &AwsId,
        record: &str,
    ) -> Result<Sighting, AwsError> {
        let (session, _) = self.enter(witness).await?;
        let found = session.describe(witness.kind(), Query::Id(witness.name()));
        let is_left = found.await?.iter().any(|it| it.life != Life::Ended);
        let record = search.reveals(CloudId::Opaque(record.to_owned()), Role::UNVERIFIABLE);
        Ok(Sighting::Listed(Vec::from_iter(is_left.then_some(record))))
    }
}
