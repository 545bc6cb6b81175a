//! Is it there, is it ours, delete it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use downshift_core::aws::{self, AwsId, AwsKind, AwsSite};
use downshift_core::backoff::Backoff;
use downshift_core::cloud::{Access, Cloud, Owner, Ownership, Recheck, Removal, Sighting, Survey};
use downshift_core::model::Identity;
use downshift_core::resource::Resource;
use downshift_schedule::Recent;
use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::sleep;

use crate::port::{Ec2, Found, Life, Query};
use crate::session::{Counter, Session};
use crate::{AwsError, ErrorKind, Settings};

/// How long AWS tells callers to allow for a new resource to show in every answer.
const PROPAGATION: SignedDuration = SignedDuration::from_mins(5);
/// A network interface holds on to its security group for a moment after its owner has gone.
const RETRY: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(16));
const RETRIES: u32 = 4;
/// A cluster's resources are proved in bursts, and each asks about the same instances.
const LISTING_TRUSTED_FOR: Duration = Duration::from_secs(3);

/// Whether it is the management account's login, and the region.
type Door = (bool, String);
type LazySession = Arc<OnceCell<Arc<dyn Ec2>>>;

#[derive(Clone)]
pub struct Aws(Arc<Shared>);

struct Shared {
    settings: Settings,
    sessions: Mutex<HashMap<Door, LazySession>>,
    /// By kind, account, region and tag.
    listings: Recent<(AwsKind, [String; 3]), Arc<[Found]>>,
    /// The account in which an endpoint service was seen, which is therefore its own.
    service_homes: Mutex<HashMap<AwsId, String>>,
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
            sessions: Mutex::default(),
            listings: Recent::new(LISTING_TRUSTED_FOR),
            service_homes: Mutex::default(),
            calls: Counter::default(),
        }))
    }

    /// An adapter whose requests about `region` go to `ec2`.
    pub fn over(ec2: Arc<dyn Ec2>, region: &str) -> Self {
        let aws = Self::new(Settings::default());
        (aws.0.sessions.lock()).insert((false, region.to_owned()), Arc::new(ec2.into()));
        aws
    }

    /// How many calls there were of each action with each outcome. The SDK's retries do not count.
    pub fn calls(&self) -> Vec<(&'static str, &'static str, u64)> {
        let calls = self.0.calls.lock();
        let row = |(&(action, outcome), &count)| (action, outcome, count);
        calls.iter().map(row).collect()
    }

    fn knows_management_account(&self) -> bool {
        self.0.settings.management.is_some()
    }

    /// Fails unless the credentials are for an account of the cluster's.
    async fn check_access(&self, site: &AwsSite) -> Result<(), AwsError> {
        let given = self.session(false, &site.region).await.account().await?;
        match given == site.account || given == site.network_account {
            true => Ok(()),
            false => Err(wrong_account(&site.account, &given, "--aws-creds")),
        }
    }

    async fn session(&self, for_management: bool, region: &str) -> Arc<dyn Ec2> {
        let settings = &self.0.settings;
        let management = settings.management.as_ref().filter(|_| for_management);
        let login = management.map_or(&settings.cluster, |(_, login)| login);
        let door = (management.is_some(), region.to_owned());
        let cell = self.0.sessions.lock().entry(door).or_default().clone();
        let open = || async {
            let (endpoint, calls) = (settings.endpoint.as_deref(), self.0.calls.clone());
            let session = Box::pin(Session::open(login, region, endpoint, calls)).await;
            Arc::new(session) as Arc<dyn Ec2>
        };
        cell.get_or_init(open).await.clone()
    }

    /// A session for the resource and its account, which STS has shown to be the resource's as far
    /// as that is known. Every other account would answer that there is no such resource.
    pub(crate) async fn enter(&self, id: &AwsId) -> Result<(Arc<dyn Ec2>, String), AwsError> {
        let session = self.session(id.account().is_none(), id.region()).await;
        let given = session.account().await?;
        match (id.account(), &self.0.settings.management) {
            (Some(wanted), _) if wanted != given => {
                Err(wrong_account(wanted, &given, "--aws-creds"))
            }
            (None, Some((wanted, _))) if *wanted != given => {
                Err(wrong_account(wanted, &given, "--aws-management-creds"))
            }
            _ => Ok((session, given)),
        }
    }

    async fn look(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &AwsId,
    ) -> Result<Sighting, AwsError> {
        let (session, account) = self.enter(id).await?;
        let found = session.describe(id.kind(), Query::Id(id.name())).await?;
        let Some(found) = found.into_iter().find(|found| found.id == id.name()) else {
            return Ok(self.explain_silence(owner, resource, id, &account));
        };
        if id.account().is_none() && !self.knows_management_account() {
            let mut homes = self.0.service_homes.lock();
            homes.insert(id.clone(), account.clone());
        }
        match found.life {
            Life::Ended => return Ok(Sighting::NotFound),
            Life::Going => return Ok(Sighting::Going),
            Life::Present => {}
        }
        if let Err(sighting) = aws::prove(owner, resource, &found.attributes) {
            return Ok(*sighting);
        }
        if let Some(sighting) = self.objection(&*session, &account, id, owner).await? {
            return Ok(sighting);
        }
        Ok(Sighting::ours(None, Vec::new()))
    }

    /// What it means that `account` does not know the resource.
    fn explain_silence(
        &self,
        owner: &Owner,
        resource: &Resource,
        id: &AwsId,
        account: &str,
    ) -> Sighting {
        let is_recent = |since| {
            let age = owner.now().map(|now| now.duration_since(since));
            age.is_none_or(|age| age < PROPAGATION)
        };
        let home = self.0.service_homes.lock().get(id).cloned();
        let is_its_account = self.knows_management_account() || home.as_deref() == Some(account);
        match id.kind() {
            // A terminated instance shows for about an hour, so one this new has yet to show at all.
            AwsKind::Instance if resource.since.is_some_and(is_recent) => Sighting::Unknown(
                "AWS does not show it yet, as can happen in an instance's first five minutes; try again then".to_owned(),
            ),
            AwsKind::EndpointService if !is_its_account => Sighting::Unknown(format!(
                "account {account} does not have it, and may not be the management cluster's; pass --aws-management-account"
            )),
            _ => Sighting::NotFound,
        }
    }

    /// Why the cluster's tag proves nothing here, if another cluster or another copy has it too.
    pub(crate) async fn objection(
        &self,
        session: &dyn Ec2,
        account: &str,
        id: &AwsId,
        owner: &Owner,
    ) -> Result<Option<Sighting>, AwsError> {
        let tag = aws::cluster_tag(owner.cluster());
        let is_at_home = id.account().is_some();
        // The management account has no endpoints of the cluster's, and grants no right to list any.
        let kinds = [AwsKind::Instance].into_iter();
        let mut listings = Vec::new();
        for kind in kinds.chain(is_at_home.then_some(AwsKind::VpcEndpoint)) {
            let key = (kind, [account, id.region(), &tag].map(str::to_owned));
            let list = async { Ok(session.describe(kind, Query::OwnedBy(&tag)).await?.into()) };
            listings.push((kind, self.0.listings.get::<AwsError>(key, list).await?));
        }
        let tagged = listings.iter().flat_map(|(kind, listing)| {
            (listing.iter().filter(|it| it.life != Life::Ended))
                .map(|it| (*kind, it.id.as_str(), &it.attributes))
        });
        Ok(aws::objection(owner, tagged, is_at_home))
    }
}

#[async_trait]
impl Cloud for Aws {
    async fn inspect(&self, owner: &Owner, resource: &Resource) -> Sighting {
        let Some(id) = resource.id.aws() else {
            return Sighting::Unknown("downshift cannot check it".to_owned());
        };
        let sighting = match resource.is_search() {
            true => self.search(owner, resource, id).await,
            false => self.look(owner, resource, id).await,
        };
        sighting.unwrap_or_else(|error| Sighting::Unknown(error.to_string()))
    }

    /// Asks AWS to delete what was proved to be the cluster's. EC2 never gives an id to a second
    /// resource, but it has no preconditions either, so each attempt waits first and then checks.
    async fn delete(&self, proof: Ownership, recheck: Recheck<'_>) -> Removal {
        let Some(id) = proof.resource().id.aws() else {
            return Removal::Failed("it is not an AWS resource".to_owned());
        };
        let mut pauses = (0..RETRIES).map(|it| RETRY.after(it));
        loop {
            let attempt = async { self.enter(id).await?.0.delete(&proof, recheck).await };
            let error = match attempt.await {
                Ok(true) => return Removal::Requested,
                Ok(false) => return Removal::Changed,
                Err(error) => error,
            };
            match (error.kind(), pauses.next()) {
                (ErrorKind::NotFound, _) => return Removal::Changed,
                (kind, Some(pause)) if kind.may_pass() => sleep(pause).await,
                _ => return Removal::Failed(error.to_string()),
            }
        }
    }

    async fn survey(&self, owner: &Owner, _: &[Resource]) -> Survey {
        let search = aws::instance_search(owner.cluster());
        let Some((search, id)) = search.as_ref().and_then(|it| Some((it, it.id.aws()?))) else {
            return Survey::default();
        };
        match self.search(owner, search, id).await {
            Ok(sighting) => Survey::of(vec![sighting]),
            // Such credentials tell as little as none, and waiting does not change that.
            Err(error) if error.kind() == ErrorKind::Denied => Survey::default(),
            Err(error) => Survey::doubting(error.to_string()),
        }
    }

    /// The SDK's chain can take as long as the operator takes to drop every machine.
    fn signs_in_slowly(&self) -> bool {
        true
    }

    async fn access(&self, cluster: &Identity) -> Access {
        let Some(site) = &cluster.location.aws else {
            return Access::Full;
        };
        let error = self.check_access(site).await.err();
        let lasting = [ErrorKind::NoCredentials, ErrorKind::WrongAccount];
        match error.filter(|it| lasting.contains(&it.kind())) {
            None => Access::Full,
            // The management account's credentials alone still serve for endpoint services.
            Some(_) if self.knows_management_account() => Access::Partial,
            Some(error) => Access::None(error.to_string()),
        }
    }
}
