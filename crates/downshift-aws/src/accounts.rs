//! Which login speaks for which account.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use downshift_core::aws::{self, AwsId, AwsKind, AwsSite};
use downshift_core::model::Identity;
use downshift_schedule::Recent;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::mapped::{Grants, Seat};
use crate::place::Place;
use crate::port::{Api, Found};
use crate::sdk::{Counter, LIST_TRUSTED_FOR, Sdk, Session};
use crate::{AwsError, ErrorKind, Login, Settings};

/// A cluster's resources are proved in bursts, and each asks about the same instances and VPC.
const LISTING_TRUSTED_FOR: Duration = Duration::from_secs(3);

/// With grants, it signs in by those alone.
#[derive(Clone)]
pub struct Aws(pub(crate) Arc<Shared>, pub(crate) Option<Arc<Grants>>);

pub(crate) struct Shared {
    settings: Settings,
    cluster: OnceCell<Arc<dyn Api>>,
    vpc_owner: OnceCell<Arc<dyn Api>>,
    management: OnceCell<Arc<dyn Api>>,
    /// The sessions of grants, by account, with when one was last asked for.
    pub seats: Mutex<HashMap<String, (Instant, Vec<Seat>)>>,
    /// By kind, account, region and tag.
    listings: Recent<(AwsKind, [String; 3]), Arc<[Found]>>,
    /// The VPCs in which nothing was found that needs the network, each with the infraID that asked.
    pub vacant_vpcs: Recent<(String, String), ()>,
    /// The ids of a cluster's zones that have no tag, by account, VPC and infraID. Only searches use it.
    pub untagged_zones: Recent<[String; 3], Arc<[String]>>,
    /// By account and name. A fleet often shares one, and no deletion rests on its being nobody's.
    pub borrowed_providers: Recent<[String; 2], Found>,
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
        let shared = Shared {
            settings,
            cluster: OnceCell::new(),
            vpc_owner: OnceCell::new(),
            management: OnceCell::new(),
            seats: Mutex::default(),
            listings: Recent::new(LISTING_TRUSTED_FOR),
            vacant_vpcs: Recent::new(LISTING_TRUSTED_FOR),
            untagged_zones: Recent::new(LIST_TRUSTED_FOR),
            borrowed_providers: Recent::new(LIST_TRUSTED_FOR),
            kept_vpcs: Mutex::default(),
            service_homes: Mutex::default(),
            calls: Counter::default(),
        };
        Self(Arc::new(shared), None)
    }

    /// An adapter whose requests go to these, in place of the logins of its [`Settings`].
    pub fn over(
        cluster: Arc<dyn Api>,
        vpc_owner: Option<Arc<dyn Api>>,
        management: Option<(String, Arc<dyn Api>)>,
    ) -> Self {
        // Equal logins would share a session.
        let other = || Login::with_keys("", "", None);
        let (account, management) = management.unzip();
        let aws = Self::new(Settings {
            vpc_owner: vpc_owner.as_ref().map(|_| other()),
            management: account.map(|it| (it, other())),
            ..Settings::default()
        });
        aws.0.cluster.set(cluster).ok();
        vpc_owner.map(|it| aws.0.vpc_owner.set(it));
        management.map(|it| aws.0.management.set(it));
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
        match &self.1 {
            Some(grants) => matches!(grants.management, Some(Ok(_))),
            None => self.0.settings.management.is_some(),
        }
    }

    pub(crate) async fn open(&self, login: &Login, region: &str) -> Arc<dyn Api> {
        let config = Box::pin(login.load(region, self.0.settings.endpoint.as_deref())).await;
        Arc::new(Sdk::new(Session::new(config, self.0.calls.clone())))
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
        let api = cell.get_or_init(|| self.open(login, region)).await.clone();
        let (account, region) = (api.account().await?, region.to_owned());
        Ok(Place {
            api,
            account,
            region,
        })
    }

    /// Wherever the clusters' credentials lead.
    pub(crate) async fn own_account(&self, region: &str) -> Result<Place, AwsError> {
        if let Some(grants) = &self.1 {
            return self.use_grant(grants, &grants.home, region).await;
        }
        self.sign_in(&self.0.cluster, &self.0.settings.cluster, region)
            .await
    }

    pub(crate) async fn vpc_owners_account(&self, region: &str) -> Result<Option<Place>, AwsError> {
        match self
            .0
            .settings
            .vpc_owner
            .as_ref()
            .filter(|_| self.1.is_none())
        {
            Some(login) => self
                .sign_in(&self.0.vpc_owner, login, region)
                .await
                .map(Some),
            None => Ok(None),
        }
    }

    /// The clusters' own, if no other was named.
    pub(crate) async fn management_account(&self, region: &str) -> Result<Place, AwsError> {
        if let Some(grants) = &self.1 {
            return self
                .use_grant(grants, grants.to_management()?, region)
                .await;
        }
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
        if let Some(grants) = &self.1 {
            return self
                .use_grant(grants, grants.to(wanted)?, &site.region)
                .await;
        }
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
        self.1
            .as_ref()
            .map_or(Ok(()), |it| it.check_region(region))?;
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
