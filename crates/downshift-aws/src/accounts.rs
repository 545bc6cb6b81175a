//! Which login speaks for which account.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::aws::{self, AwsId, AwsKind, AwsSite};
use downshift_core::model::Identity;
use downshift_schedule::Recent;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::place::Place;
use crate::port::{Api, Found};
use crate::sdk::{Counter, Sdk, Session};
use crate::{AwsError, ErrorKind, Login, Settings};

/// A cluster's resources are proved in bursts, and each asks about the same instances and VPC.
const LISTING_TRUSTED_FOR: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Aws(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    settings: Settings,
    cluster: OnceCell<Arc<dyn Api>>,
    vpc_owner: OnceCell<Arc<dyn Api>>,
    management: OnceCell<Arc<dyn Api>>,
    /// By kind, account, region and tag.
    listings: Recent<(AwsKind, [String; 3]), Arc<[Found]>>,
    /// The VPCs in which nothing was found that needs the network, each with the infraID that asked.
    pub vacant_vpcs: Recent<(String, String), ()>,
    /// The ids and names of VPCs to treat as protected.
    pub kept_vpcs: Mutex<Vec<String>>,
    /// The account in which an endpoint service was seen, which is therefore its own.
    pub service_homes: Mutex<HashMap<AwsId, String>>,
    calls: Counter,
}

fn wrong_account(wanted: &str, given: &str, flag: &str) -> AwsError {
    let detail = format!(
        "wrong account: it is in AWS account {wanted}, and the credentials are for {given}; pass {flag} for {wanted}"
    );
    AwsError::new(ErrorKind::WrongAccount, detail)
}

impl Aws {
    pub fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            settings,
            cluster: OnceCell::new(),
            vpc_owner: OnceCell::new(),
            management: OnceCell::new(),
            listings: Recent::new(LISTING_TRUSTED_FOR),
            vacant_vpcs: Recent::new(LISTING_TRUSTED_FOR),
            kept_vpcs: Mutex::default(),
            service_homes: Mutex::default(),
            calls: Counter::default(),
        }))
    }

    /// An adapter whose requests go to `api`.
    pub fn over(api: Arc<dyn Api>) -> Self {
        let aws = Self::new(Settings::default());
        aws.0.cluster.set(api).ok();
        aws
    }

    /// From now on, treats the VPCs of these ids or `Name` tags as protected.
    pub fn keep_vpcs(&self, names: &[String]) {
        self.0.kept_vpcs.lock().extend_from_slice(names);
    }

    /// How many requests there were of each action with each outcome.
    pub fn calls(&self) -> Vec<(&'static str, &'static str, u64)> {
        let calls = self.0.calls.lock();
        let row = |(&(action, outcome), &count)| (action, outcome, count);
        calls.iter().map(row).collect()
    }

    pub(crate) fn knows_management_account(&self) -> bool {
        self.0.settings.management.is_some()
    }

    async fn sign_in(
        &self,
        cell: &OnceCell<Arc<dyn Api>>,
        login: &Login,
        region: &str,
    ) -> Result<Place, AwsError> {
        // Two sessions of one login would each spend its quotas.
        let cell = match *login == self.0.settings.cluster {
            true => &self.0.cluster,
            false => cell,
        };
        let open = || async {
            let config = Box::pin(login.load(region, self.0.settings.endpoint.as_deref())).await;
            Arc::new(Sdk::new(Session::new(config, self.0.calls.clone()))) as Arc<dyn Api>
        };
        let api = cell.get_or_init(open).await.clone();
        let (account, region) = (api.account().await?, region.to_owned());
        Ok(Place {
            api,
            account,
            region,
        })
    }

    /// Wherever the clusters' credentials lead.
    pub(crate) async fn own_account(&self, region: &str) -> Result<Place, AwsError> {
        self.sign_in(&self.0.cluster, &self.0.settings.cluster, region)
            .await
    }

    pub(crate) async fn vpc_owners_account(&self, region: &str) -> Result<Option<Place>, AwsError> {
        match &self.0.settings.vpc_owner {
            Some(login) => self
                .sign_in(&self.0.vpc_owner, login, region)
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// The clusters' own, if no other was named.
    pub(crate) async fn management_account(&self, region: &str) -> Result<Place, AwsError> {
        let Some((wanted, login)) = &self.0.settings.management else {
            return self.own_account(region).await;
        };
        let place = self.sign_in(&self.0.management, login, region).await?;
        match place.account == *wanted {
            true => Ok(place),
            false => Err(wrong_account(
                wanted,
                &place.account,
                "--aws-management-creds",
            )),
        }
    }

    /// One of the site's two accounts.
    pub(crate) async fn account(&self, site: &AwsSite, wanted: &str) -> Result<Place, AwsError> {
        let own = self.own_account(&site.region).await?;
        if own.account == wanted {
            return Ok(own);
        }
        match self.vpc_owners_account(&site.region).await? {
            Some(owners) if owners.account == wanted => Ok(owners),
            _ if wanted == site.account => Err(wrong_account(wanted, &own.account, "--aws-creds")),
            owners => Err(wrong_account(
                wanted,
                &owners.unwrap_or(own).account,
                "--vpc-owner-aws-creds",
            )),
        }
    }

    pub(crate) async fn enter(&self, site: &AwsSite, id: &AwsId) -> Result<Place, AwsError> {
        let region = id.region().unwrap_or(&site.region);
        let place = match id.account() {
            Some(account) => self.account(site, account).await?,
            None => self.management_account(region).await?,
        };
        Ok(Place {
            region: region.to_owned(),
            ..place
        })
    }

    /// As [`Place::tagged`], from a list that may be three seconds old unless it must be `fresh`.
    pub(crate) async fn recently_tagged(
        &self,
        at: &Place,
        kind: AwsKind,
        cluster: &Identity,
        fresh: bool,
    ) -> Result<Arc<[Found]>, AwsError> {
        let key = (
            kind,
            [
                at.account.clone(),
                at.region.clone(),
                aws::cluster_tag(cluster),
            ],
        );
        if fresh {
            self.0.listings.forget_one(&key);
        }
        self.0
            .listings
            .get(key, async { Ok(at.tagged(kind, cluster).await?.into()) })
            .await
    }
}
