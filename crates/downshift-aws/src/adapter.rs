//! Is it there, is it ours, delete it.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use downshift_audit::Cause;
use downshift_core::aws::{self, AwsId, AwsSite};
use downshift_core::cloud::{Access, Cloud, Owner, Ownership, Recheck, Removal, Sighting, Survey};
use downshift_core::foresight::Foresight;
use downshift_core::model::Identity;
use downshift_core::platform::Teardown;
use downshift_core::protection::{Deleter, Exposure};
use downshift_core::resource::{CloudId, Resource};
use futures::future::join_all;

use crate::place::Place;
use crate::{Aws, AwsError, ErrorKind};

/// One question about one resource, or one search.
pub(crate) struct Inquiry<'a> {
    pub aws: &'a Aws,
    pub owner: &'a Owner,
    pub cluster: &'a Identity,
    pub site: &'a AwsSite,
    pub resource: &'a Resource,
    pub id: &'a AwsId,
    /// Where `id` is.
    pub at: Place,
    /// In a plan: the first resource that `id` has to wait for.
    pub awaited: &'a OnceLock<AwsId>,
}

/// Why an inquiry ends early.
pub(crate) enum Stop {
    Seen(Box<Sighting>),
    Failed(AwsError),
}

pub(crate) type Step<T = ()> = Result<T, Stop>;

impl From<AwsError> for Stop {
    fn from(error: AwsError) -> Self {
        Self::Failed(error)
    }
}

impl From<Box<Sighting>> for Stop {
    fn from(sighting: Box<Sighting>) -> Self {
        Self::Seen(sighting)
    }
}

pub(crate) fn stop<T>(sighting: Sighting) -> Step<T> {
    Err(Stop::Seen(Box::new(sighting)))
}

impl Inquiry<'_> {
    /// The cluster's own account.
    pub async fn home(&self) -> Result<Place, AwsError> {
        self.aws.account(self.site, &self.site.account).await
    }

    /// The account that owns its VPC.
    pub async fn network(&self) -> Result<Place, AwsError> {
        self.aws
            .account(self.site, &self.site.network_account)
            .await
    }
}

impl Aws {
    /// `alike` are of one kind, in one account and region.
    async fn barriers_to(&self, alike: &[AwsId]) -> Foresight {
        let mut foresight = Foresight::default();
        if let Some(first) = alike.first() {
            match self.place_of(first).await {
                Ok(at) => return at.api.foresee(&at.region, first.kind(), alike).await,
                Err(error) => foresight.could_not_check(format!("AWS: {error}")),
            }
        }
        foresight
    }

    async fn inquire(&self, owner: &Owner, resource: &Resource) -> Result<Sighting, AwsError> {
        let cluster = owner.cluster();
        let Some((site, id)) = cluster.location.aws.as_ref().zip(resource.id.aws()) else {
            return Ok(Sighting::Unknown("downshift cannot check it".to_owned()));
        };
        self.1.as_ref().map_or(Ok(()), |it| it.check_home(site))?;
        let at = self.enter(site, id).await?;
        let inquiry = Inquiry {
            aws: self,
            owner,
            cluster,
            site,
            resource,
            id,
            at,
            awaited: &OnceLock::new(),
        };
        let answer = match resource.is_search() {
            true => Box::pin(inquiry.search()).await,
            false => Box::pin(inquiry.look()).await,
        };
        match answer {
            Ok(sighting) => Ok(sighting),
            Err(Stop::Seen(sighting)) => Ok(*sighting),
            Err(Stop::Failed(error)) => Err(error),
        }
    }
}

#[async_trait]
impl Cloud for Aws {
    async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let sighting = self.inquire(owner, resource).await;
        sighting.unwrap_or_else(|error| Sighting::Unknown(error.to_string()))
    }

    async fn delete(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal {
        Cause::of(&proof).scope(self.remove(&proof, recheck)).await
    }

    async fn is_gone(&self, resource: &Resource) -> bool {
        let Some(id) = resource.id.aws() else {
            return false;
        };
        // After a failure the inspection says what is wrong.
        let read = async { self.place_of(id).await?.api.is_gone(id).await };
        read.await.unwrap_or(false)
    }

    async fn foresee(&self, doomed: &[CloudId]) -> Foresight {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for id in doomed.iter().filter_map(CloudId::aws) {
            let place = (id.partition(), id.account(), id.region());
            alike
                .entry((place, id.kind()))
                .or_default()
                .push(id.clone());
        }
        let asked = Vec::from_iter(alike.values().map(|it| self.barriers_to(it)));
        join_all(asked).await.into_iter().collect()
    }

    async fn user(&self, cluster: &Identity) -> Option<String> {
        let region = &cluster.location.aws.as_ref()?.region;
        self.own_account(region).await.ok()?.api.user().await
    }

    async fn survey(&self, owner: &Owner, _: &[Resource]) -> Survey {
        let Some(search) = aws::instance_search(owner.cluster()) else {
            return Survey::default();
        };
        match self.inquire(owner, &search).await {
            Ok(sighting) => Survey::of(vec![sighting]),
            // Such credentials tell as little as none, and waiting does not change that.
            Err(error) if error.kind() == ErrorKind::Denied => Survey::default(),
            Err(error) => Survey::doubting(error.to_string()),
        }
    }

    async fn exposure(&self, owner: &Owner, deleter: Deleter, _: &[Resource]) -> Exposure {
        Box::pin(self.exposure_to(deleter, owner.cluster())).await
    }

    /// The SDK's chain can take as long as the operator takes to drop every machine.
    fn signs_in_slowly(&self) -> bool {
        true
    }

    /// Enough that Route 53 has work while others wait for their balancers, and few enough that IAM soon has.
    fn clusters_at_once(&self) -> Option<usize> {
        Some(32)
    }

    async fn read_ahead(&self, cluster: &Identity, choices: &Teardown) {
        if let Some(site) = &cluster.location.aws
            && self.1.as_ref().is_none_or(|it| it.check_home(site).is_ok())
            && let Ok(home) = self.account(site, &site.account).await
        {
            home.api.read_ahead(cluster, choices).await;
        }
    }

    async fn access(&self, cluster: &Identity) -> Access {
        let Some(site) = &cluster.location.aws else {
            return Access::Full;
        };
        // A shared VPC's owner alone can settle what is in that account.
        let reached = match self.account(site, &site.account).await {
            Err(error) => self
                .account(site, &site.network_account)
                .await
                .or(Err(error)),
            reached => reached,
        };
        match reached.err().filter(AwsError::is_for_lack_of_credentials) {
            None => Access::Full,
            // The management account's credentials alone still serve for endpoint services.
            Some(_) if self.knows_management_account() => Access::Partial,
            Some(error) => Access::None(error.to_string()),
        }
    }
}
