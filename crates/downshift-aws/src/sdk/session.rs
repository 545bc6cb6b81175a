//! One login: its credentials, its account, and the pace of its requests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use aws_config::{Region, SdkConfig};
use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::operation::RequestId;
use aws_types::service_config::ServiceConfigKey;
use downshift_audit::{Act, Cause, Outcome};
use downshift_core::backoff::Backoff;
use downshift_core::cloud::Recheck;
use downshift_schedule::{Allowance, Grace, Limiter, Patience, Recent};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::quota::{Call, Service};
use super::{Failures, connections};
use crate::environment::{bad_endpoint, has_endpoint};
use crate::{AwsError, ErrorKind};

const READ_ATTEMPTS: u32 = 4;
const READ_RETRY: Backoff = Backoff::new(Duration::from_millis(300), Duration::from_secs(3));
/// How long everyone leaves a quota alone that AWS says is spent.
const COOLING: Duration = Duration::from_millis(500);
/// How long a deletion may wait after its last recheck. Then it is left to the next attempt.
const LAST_WAIT: Duration = Duration::from_millis(500);
const LOOK_FOR_LULL_EVERY: Duration = Duration::from_millis(50);
const IN_FLIGHT: usize = 8;
/// Of one action. Each may hold a token while it rechecks, and so leave later than it was let.
const WRITERS: usize = 4;
/// The chain's source can be replaced under a controller that runs for months.
const ACCOUNT_TRUSTED_FOR: Duration = Duration::from_mins(1);
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(3);

pub(crate) type Counter = Arc<Mutex<BTreeMap<(&'static str, &'static str), u64>>>;

/// With its service and region.
type Action = (Service, String, &'static str);

/// An SDK request that has yet to be sent.
pub trait Request<T>: Future<Output = Result<T, SdkError<Self::Error>>> {
    type Error: ProvideErrorMetadata + std::error::Error + 'static;
}

impl<T, E, F> Request<T> for F
where
    F: Future<Output = Result<T, SdkError<E>>>,
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    type Error = E;
}

/// A resource that an irreversible request is for.
#[derive(Clone)]
pub struct Aim {
    /// As the answer would name it among its failures.
    name: String,
    /// What the request removes, if that is not the whole resource.
    part: String,
    cause: Cause,
}

impl Aim {
    /// The resource that was proved for the deletion under way.
    pub fn current(name: &str, part: &str) -> Self {
        Self {
            name: name.to_owned(),
            part: part.to_owned(),
            cause: Cause::current(),
        }
    }

    pub fn failure<'f>(&self, failures: &'f Failures) -> Option<&'f AwsError> {
        let own = failures
            .iter()
            .find(|(name, _)| *name == self.name || name.is_empty());
        own.map(|(_, error)| error)
    }
}

pub struct Clients {
    pub ec2: aws_sdk_ec2::Client,
    pub classic: aws_sdk_elasticloadbalancing::Client,
    pub balancing: aws_sdk_elasticloadbalancingv2::Client,
    pub ram: aws_sdk_ram::Client,
    pub s3: aws_sdk_s3::Client,
}

pub struct Session {
    /// It has no retries. One of the SDK's own would ignore the quota, and repeat a deletion on a
    /// proof that nobody has checked again.
    config: SdkConfig,
    regional: Mutex<HashMap<String, Arc<Clients>>>,
    pub iam: aws_sdk_iam::Client,
    pub route53: aws_sdk_route53::Client,
    sts: aws_sdk_sts::Client,
    account: Recent<(), String>,
    /// The ARN that STS gave with the account.
    user: Mutex<String>,
    /// Holds failures too, so that a chain which takes long to fail is not tried for each resource.
    last_answer: Recent<(), Result<String, AwsError>>,
    /// Why no request may be sent.
    unusable: Option<AwsError>,
    limiter: Limiter,
    last_admitted: Mutex<HashMap<Service, Instant>>,
    patience: Patience,
    in_flight: Semaphore,
    writers: Mutex<HashMap<Action, Arc<Semaphore>>>,
    calls: Counter,
}

impl Session {
    pub fn new(config: SdkConfig, calls: Counter) -> Self {
        let config = (config.into_builder().http_client(connections::pool())).build();
        Self {
            iam: aws_sdk_iam::Client::new(&config),
            route53: aws_sdk_route53::Client::new(&config),
            sts: aws_sdk_sts::Client::new(&config),
            config,
            regional: Mutex::default(),
            account: Recent::new(ACCOUNT_TRUSTED_FOR),
            user: Mutex::default(),
            last_answer: Recent::new(FAILURE_KEPT_FOR),
            unusable: bad_endpoint(),
            limiter: Limiter::at_full_rate(),
            last_admitted: Mutex::default(),
            patience: Patience::default(),
            in_flight: Semaphore::new(IN_FLIGHT),
            writers: Mutex::default(),
            calls,
        }
    }

    pub fn home_region(&self) -> &str {
        self.config.region().map_or("", AsRef::as_ref)
    }

    /// Whether a setting sends EC2's requests elsewhere than the SDK would.
    pub fn has_other_ec2(&self) -> bool {
        let key = ServiceConfigKey::builder()
            .service_id("EC2")
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url");
        let settings = self.config.service_config().zip(key.build().ok());
        self.config.endpoint_url().is_some()
            || settings.is_some_and(|(settings, key)| settings.load_config(key).is_some())
    }

    pub fn clients(&self, region: &str) -> Arc<Clients> {
        let make = || {
            let config = self
                .config
                .to_builder()
                .region(Region::new(region.to_owned()))
                .build();
            // A private endpoint has no host name for each bucket.
            let is_private = config.endpoint_url().is_some() || has_endpoint("_S3");
            let s3 = aws_sdk_s3::config::Builder::from(&config).force_path_style(is_private);
            Arc::new(Clients {
                ec2: aws_sdk_ec2::Client::new(&config),
                classic: aws_sdk_elasticloadbalancing::Client::new(&config),
                balancing: aws_sdk_elasticloadbalancingv2::Client::new(&config),
                ram: aws_sdk_ram::Client::new(&config),
                s3: aws_sdk_s3::Client::from_conf(s3.build()),
            })
        };
        self.regional
            .lock()
            .entry(region.to_owned())
            .or_insert_with(make)
            .clone()
    }

    pub async fn admit(&self, call: Call<'_>) {
        self.limiter.admit_by_rank(&call.quotas()).await;
        self.last_admitted
            .lock()
            .insert(call.service, Instant::now());
    }

    /// For a request that others can join until it is admitted.
    pub async fn admit_batch(&self, call: Call<'_>) {
        self.limiter.spare_burst(&call.quotas()).await;
        self.admit(call).await;
    }

    async fn keep_under_ceiling(&self, call: Call<'_>) {
        self.limiter.admit_by_rank(call.ceiling().as_slice()).await;
    }

    /// Ends when a request to this global service would leave at once.
    pub async fn lull(&self, service: Service) {
        let quotas = service.call("", "").quotas();
        while quotas.iter().any(|it| self.limiter.share_left(it) <= 0.) {
            sleep(LOOK_FOR_LULL_EVERY).await;
        }
    }

    /// A lull in which nothing has been sent for `length`. What is spent in a shorter gap delays the next request.
    pub async fn quiet(&self, service: Service, length: Duration) {
        loop {
            self.lull(service).await;
            let last = self.last_admitted.lock().get(&service).copied();
            match last.and_then(|it| length.checked_sub(it.elapsed())) {
                Some(rest) if !rest.is_zero() => sleep(rest).await,
                _ => return,
            }
        }
    }

    /// Deletions can hang while reads are answered, and so can one service or region alone.
    fn allowance(&self, call: Call<'_>, access: &str) -> Allowance<'_> {
        let scope = format!("{:?} {} {access}", call.service, call.region);
        self.patience.request(scope, Grace::of_command())
    }

    /// Sends at once. The SDK's futures are large, so none is made before it can leave.
    async fn send<T, R: Request<T>>(
        &self,
        call: Call<'_>,
        allowance: &mut Allowance<'_>,
        request: impl FnOnce() -> R,
    ) -> Result<T, AwsError> {
        self.unusable.clone().map_or(Ok(()), Err)?;
        let limit = allowance.limit().as_secs();
        let answer = match allowance.spend(Box::pin(request())).await {
            Some(answer) => answer.map_err(|error| AwsError::of(call.action, &error)),
            None => {
                let why = format!("{}: AWS gave no answer within {limit} s", call.action);
                Err(AwsError::new(ErrorKind::Unavailable, why))
            }
        };
        let failure = answer.as_ref().err().map(AwsError::kind);
        if !matches!(failure, Some(ErrorKind::Throttled | ErrorKind::Unavailable)) {
            allowance.answered();
        }
        if failure == Some(ErrorKind::Throttled) {
            call.quotas()
                .iter()
                .for_each(|it| self.limiter.close(it, COOLING));
        }
        let outcome = failure.map_or("ok", ErrorKind::as_str);
        *self.calls.lock().entry((call.action, outcome)).or_default() += 1;
        answer
    }

    pub async fn read<T, R: Request<T>>(
        &self,
        call: Call<'_>,
        request: impl Fn() -> R,
    ) -> Result<T, AwsError> {
        let mut pauses = (0..READ_ATTEMPTS - 1).map(|it| READ_RETRY.after(it));
        let mut allowance = self.allowance(call, "reads");
        loop {
            // A published quota bounds its own requests, which must leave when it lets them.
            let slot = match call.service {
                Service::Other(_) => Some(self.in_flight.acquire().await),
                _ => None,
            };
            self.admit(call).await;
            self.keep_under_ceiling(call).await;
            let answer = self.send(call, &mut allowance, &request).await;
            drop(slot);
            match (answer, pauses.next()) {
                (Err(error), Some(pause)) if error.kind().may_pass() => {
                    if !allowance.pause(pause).await {
                        return Err(error);
                    }
                }
                (answer, _) => return answer,
            }
        }
    }

    /// `read` gives a page's items and the token of the next.
    pub async fn pages<T, I, P: Clone, R: Request<T>>(
        &self,
        call: Call<'_>,
        request: impl Fn(Option<P>) -> R,
        read: impl Fn(T) -> (Vec<I>, Option<P>),
    ) -> Result<Vec<I>, AwsError> {
        let (mut all, mut token) = (Vec::new(), None);
        let scope = format!("{:?} {} lists", call.service, call.region);
        let mut pages = self.patience.list(scope, Grace::of_command());
        loop {
            let items;
            (items, token) = read(self.read(call, || request(token.clone())).await?);
            all.extend(items);
            if token.is_none() {
                return Ok(all);
            }
            if !pages.may_go_on() {
                let why = format!("{}: the list's pages never end", call.action);
                return Err(AwsError::new(ErrorKind::Unavailable, why));
            }
        }
    }

    /// Waits until an irreversible request may leave. The first recheck does the slow part, so that
    /// the one after the wait for the quota seldom has to.
    pub async fn turn(
        &self,
        call: Call<'_>,
        recheck: Recheck<'_>,
    ) -> Result<Option<OwnedSemaphorePermit>, AwsError> {
        let key = (call.service, call.region.to_owned(), call.action);
        let writers = Arc::clone(
            self.writers
                .lock()
                .entry(key)
                .or_insert_with(|| Semaphore::new(WRITERS).into()),
        );
        let turn = writers.acquire_owned().await.ok();
        AwsError::unless(recheck().await)?;
        self.admit(call).await;
        AwsError::unless(recheck().await)?;
        Ok(turn)
    }

    /// One attempt at an irreversible request.
    pub async fn write<T: RequestId, R: Request<T>>(
        &self,
        call: Call<'_>,
        recheck: Recheck<'_>,
        request: impl FnOnce() -> R,
    ) -> Result<T, AwsError> {
        self.write_part(call, "", recheck, request).await
    }

    /// The same, for one that removes only `part` of the proved resource.
    pub async fn write_part<T: RequestId, R: Request<T>>(
        &self,
        call: Call<'_>,
        part: &str,
        recheck: Recheck<'_>,
        request: impl FnOnce() -> R,
    ) -> Result<T, AwsError> {
        let _turn = self.turn(call, recheck).await?;
        let aims = vec![Aim::current("", part)];
        let answer = self.send_logged(call, aims, request, |_| Failures::default());
        Ok(answer.await?.0)
    }

    /// Every irreversible request passes here. It has been admitted, and each of `aims` gets a line
    /// in the audit log, but for those that are among the `failures` of an answer.
    pub async fn send_logged<T: RequestId, R: Request<T>>(
        &self,
        call: Call<'_>,
        aims: Vec<Aim>,
        request: impl FnOnce() -> R,
        failures: impl FnOnce(&T) -> Failures,
    ) -> Result<(T, Failures), AwsError> {
        if (timeout(LAST_WAIT, self.keep_under_ceiling(call)).await).is_err() {
            return Err(AwsError::put_off(call.action));
        }
        let act = |aim: &Aim| Act {
            system: "aws",
            action: call.action,
            cause: aim.cause.clone(),
            part: aim.part.clone(),
            cloud_user: self.user.lock().clone(),
            ..Act::default()
        };
        let sent = Vec::from_iter(aims.iter().map(|aim| act(aim).sent()));
        let (mut request_id, mut is_servers_fault) = (String::new(), false);
        let note = |answer: &Result<T, SdkError<R::Error>>| {
            request_id = answer.request_id().unwrap_or_default().to_owned();
            let refusal = answer.as_ref().err().and_then(SdkError::raw_response);
            is_servers_fault = refusal.is_some_and(|it| it.status().is_server_error());
        };
        let mut allowance = self.allowance(call, "writes");
        let answer = (self.send(call, &mut allowance, || request().inspect(note))).await;
        let answer = answer.map(|it| (failures(&it), it));
        for (aim, mut sent) in aims.iter().zip(sent) {
            sent.act.request_id.clone_from(&request_id);
            let error = answer
                .as_ref()
                .map_or_else(Some, |(failures, _)| aim.failure(failures));
            sent.ended(match error.map(AwsError::kind) {
                None => Outcome::Accepted,
                Some(ErrorKind::Unavailable) => Outcome::Unknown,
                Some(kind) if is_servers_fault && kind != ErrorKind::Throttled => Outcome::Unknown,
                Some(_) => Outcome::Refused,
            });
        }
        answer.map(|(failures, it)| (it, failures))
    }

    /// The caller's ARN.
    pub async fn user(&self) -> Result<String, AwsError> {
        self.caller().await?;
        Ok(self.user.lock().clone())
    }

    pub async fn caller(&self) -> Result<String, AwsError> {
        let ask = async {
            let call = Service::Other("sts").call("", "GetCallerIdentity");
            let identity = self
                .read(call, || self.sts.get_caller_identity().send())
                .await;
            Ok(identity.map(|it| {
                *self.user.lock() = it.arn.unwrap_or_default();
                it.account.unwrap_or_default()
            }))
        };
        let answer = async { self.last_answer.get((), ask).await? };
        self.account.get((), answer).await
    }
}

#[cfg(test)]
mod tests {
    use aws_config::BehaviorVersion;
    use aws_sdk_route53::operation::delete_hosted_zone::{
        DeleteHostedZoneError, DeleteHostedZoneOutput,
    };
    use futures::future::join_all;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn deletions_that_come_due_together_keep_to_route_53s_limit_or_are_put_off() {
        let config = SdkConfig::builder().behavior_version(BehaviorVersion::latest());
        let session = Session::new(config.build(), Counter::default());
        let (began, sent) = (Instant::now(), Mutex::new(Vec::new()));
        let request = || async {
            sent.lock().push(began.elapsed().as_millis() / 100);
            Ok::<_, SdkError<DeleteHostedZoneError>>(DeleteHostedZoneOutput::builder().build())
        };
        let call = Service::Route53.call("", "DeleteHostedZone");
        let delete = |_| session.send_logged(call, Vec::new(), request, |_| Failures::default());

        let answers = join_all((0..8).map(delete)).await;

        assert_eq!(*sent.lock(), [0, 0, 0, 0, 2, 4]);
        let failures = answers.iter().filter_map(|it| it.as_ref().err());
        let kinds = Vec::from_iter(failures.map(AwsError::kind));
        assert_eq!(kinds, [ErrorKind::Throttled; 2]);
    }
}
