//! The protected resources that HyperShift would delete. Lists show their tags, so none is proved.

use std::sync::Arc;

use downshift_core::aws::AwsKind::{self, *};
use downshift_core::aws::{self, Attributes, AwsSite};
use downshift_core::model::Identity;
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::Resource;
use futures::future::{join_all, try_join_all};

use crate::place::Place;
use crate::port::Found;
use crate::proof::issuers_need;
use crate::search::{GUESTS, karpenters_profiles, registries};
use crate::{Aws, AwsError, ErrorKind};

#[derive(Clone, Copy)]
enum Account {
    Home,
    Network,
    Management,
}

fn kinds(deleter: Deleter, site: &AwsSite) -> Vec<(Account, AwsKind)> {
    let at_home = |kinds: &[AwsKind]| Vec::from_iter(kinds.iter().map(|it| (Account::Home, *it)));
    match deleter {
        Deleter::GuestCleanup => return at_home(&[GUESTS, &[SecurityGroup, Bucket]].concat()),
        Deleter::Provider => return at_home(&[Instance]),
        Deleter::Publisher => return at_home(&[Provider]),
        // A record has no tags.
        Deleter::Ingress => return Vec::new(),
        Deleter::Operators => {}
    }
    let mut kinds = at_home(&[SecurityGroup]);
    if site.karpenter {
        kinds.extend(at_home(&[LaunchTemplate, Profile]));
    }
    if site.private {
        kinds.push((Account::Network, VpcEndpoint));
        kinds.extend((site.shares_a_vpc()).then_some((Account::Network, SecurityGroup)));
        kinds.push((Account::Management, EndpointService));
    }
    kinds
}

fn worst(answers: Vec<Result<Exposure, AwsError>>) -> Exposure {
    let unread = |error: AwsError| match error.kind() {
        _ if error.is_for_lack_of_credentials() => Exposure::Waived(error.to_string()),
        ErrorKind::Denied => Exposure::Denied(error.to_string()),
        _ => Exposure::Unknown(error.to_string()),
    };
    Exposure::worst(answers.into_iter().map(|it| it.unwrap_or_else(unread)))
}

impl Aws {
    pub(crate) async fn exposure_to(&self, deleter: Deleter, cluster: &Identity) -> Exposure {
        let Some(site) = &cluster.location.aws else {
            return Exposure::None;
        };
        let among = async |(account, kind): (Account, AwsKind)| {
            self.1.as_ref().map_or(Ok(()), |it| it.check_home(site))?;
            let at = match account {
                Account::Home => self.account(site, &site.account).await?,
                Account::Network => self.account(site, &site.network_account).await?,
                Account::Management => self.management_account(&site.region).await?,
            };
            if kind == Provider {
                let need = issuers_need(&at, cluster).await?;
                let documents = |it| Exposure::Of(format!("its OIDC documents ({it})"));
                return Ok(need.map(documents).unwrap_or_default());
            }
            let exposure = async |Found { id, attributes, .. }: &Found| {
                let known = site.id_in(&at.account, kind, id);
                if let Some((id, tag)) = known.zip(attributes.protection()) {
                    let label = Resource::new(id, kind.role(), "", None).label();
                    return Ok(Exposure::tagged(&label, tag));
                }
                let volume = match kind {
                    Instance => self.protected_volume(&at, cluster, id, attributes).await?,
                    _ => None,
                };
                let tagged = |(id, tag)| Exposure::tagged(&format!("volume {id}"), tag);
                Ok(volume.map(tagged).unwrap_or_default())
            };
            let is_doomed = |it: &&Found| {
                at.owns(it) && aws::deleter(cluster, kind, &it.attributes) == Some(deleter)
            };
            let all = self.with_tags(&at, kind, cluster).await?;
            let answers = Vec::from_iter(all.iter().filter(is_doomed).map(exposure));
            Ok(worst(join_all(answers).await))
        };
        worst(join_all(Vec::from_iter(kinds(deleter, site).into_iter().map(among))).await)
    }

    /// The id and the tag of a protected volume that EC2 would delete with an instance. Its root has
    /// the cluster's tag, and the others need not.
    pub(crate) async fn protected_volume(
        &self,
        at: &Place,
        cluster: &Identity,
        id: &str,
        instance: &Attributes,
    ) -> Result<Option<(String, &'static str)>, AwsError> {
        let tagged = self.recently_tagged(at, Volume, cluster, false).await?;
        let is_its = |it: &&Found| {
            it.attributes.goes_with_parent && it.attributes.linked(Instance).any(|it| it == id)
        };
        let others = (instance.doomed_volumes.iter()).map(|(id, _)| at.get(Volume, id));
        let others = try_join_all(Vec::from_iter(others)).await?;
        let mut all = tagged.iter().filter(is_its).chain(others.iter().flatten());
        Ok(all.find_map(|it| Some((it.id.clone(), it.attributes.protection()?))))
    }

    /// What has the cluster's tag. S3 and IAM list no tags, so theirs are sought by name.
    async fn with_tags(
        &self,
        at: &Place,
        kind: AwsKind,
        cluster: &Identity,
    ) -> Result<Arc<[Found]>, AwsError> {
        let named = match kind {
            Bucket => {
                let mut all = registries(at, cluster).await?;
                all.retain(|it| it.attributes.values.iter().all(|it| *it == at.region));
                all
            }
            Profile => karpenters_profiles(at, cluster).await?,
            _ => return self.recently_tagged(at, kind, cluster, false).await,
        };
        let mut owned = Vec::new();
        for Found { id, .. } in named {
            let found = at.get(kind, &id).await?;
            owned.extend(found.filter(|it| it.attributes.is_owned_by(cluster)));
        }
        Ok(owned.into())
    }
}
