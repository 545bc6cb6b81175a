//! The [`Api`], by way of the AWS SDK.

mod ahead;
mod balancers;
mod batch;
mod confirm;
mod connections;
mod ec2;
mod ec2_delete;
mod ec2_shapes;
mod foresight;
mod iam;
mod quota;
mod ram;
mod route53;
mod s3;
mod session;
mod sighted;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_ec2::primitives::DateTime;
use downshift_core::aws::{Attributes, AwsId, AwsKind};
use downshift_core::cloud::{Ownership, Recheck, Removal};
use downshift_core::foresight::Foresight;
use downshift_core::model::Identity;
use downshift_core::platform::Teardown;
use downshift_schedule::Recent;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, timeout};

use self::batch::{Batches, Departure};
use self::quota::{Call, Service};
use self::session::Aim;
pub(crate) use self::session::{Counter, Session};
use crate::port::{Api, By, Found, Life};
use crate::{AwsError, ErrorKind};

/// Zones, records and IAM are made long before a cluster's deletion, and are slow to list.
pub(crate) const LIST_TRUSTED_FOR: Duration = Duration::from_secs(30);

type Answer<T = Vec<Found>> = Result<T, AwsError>;
/// The size of the batch, and its answer.
type Shared<T> = (usize, Answer<T>);
/// The id and the error of each member that failed in a request that succeeded.
type Failures = Arc<[(String, AwsError)]>;
type Question = (By, String);
/// By region and sort of question, and by its value if a request takes only one.
type Reads = Batches<(String, AwsKind, By, Option<String>), Question, Shared<Arc<[Found]>>>;
/// By action, and region or zone.
type Departures<I> =
    Batches<(&'static str, String), (), Arc<Departure<(I, Aim), Shared<Failures>>>>;

pub(crate) struct Sdk {
    session: Session,
    reads: Reads,
    deletions: Departures<String>,
    lists: Recent<AwsKind, Arc<[Found]>>,
    dns: route53::Memory,
    ahead: ahead::Memory,
    principal: Recent<(), String>,
    confirmations: confirm::Memory,
}

fn text(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

fn time(at: Option<&DateTime>) -> Option<Timestamp> {
    Timestamp::from_second(at?.secs()).ok()
}

/// Some servers end a list with an empty token.
fn token(next: Option<&str>) -> Option<String> {
    next.filter(|it| !it.is_empty()).map(str::to_owned)
}

/// AWS's models spell these states with a capital, and its answers do not always.
fn life(state: Option<&str>) -> Life {
    match state.map(str::to_lowercase).as_deref() {
        Some("deleted" | "terminated") => Life::Ended,
        Some("deleting" | "shutting-down") => Life::Going,
        _ => Life::Present,
    }
}

fn present(id: impl Into<String>, attributes: Attributes) -> Found {
    Found {
        id: id.into(),
        life: Life::Present,
        attributes,
    }
}

/// `None` if the resource that was asked for by name does not exist.
fn if_found<T>(answer: Answer<T>) -> Answer<Option<T>> {
    match answer {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        answer => answer.map(Some),
    }
}

fn not_a_resource() -> AwsError {
    AwsError::new(
        ErrorKind::Other,
        "downshift cannot ask AWS for it".to_owned(),
    )
}

/// Whether one member may have spoilt the batch for the rest.
fn is_worth_asking_alone<T>((size, answer): &Shared<T>) -> bool {
    let is_particular = |it: &AwsError| {
        matches!(
            it.kind(),
            ErrorKind::NotFound | ErrorKind::Changed | ErrorKind::Denied | ErrorKind::Other
        )
    };
    *size > 1 && answer.as_ref().is_err_and(is_particular)
}

impl Sdk {
    pub fn new(session: Session) -> Self {
        Self {
            session,
            reads: Batches::default(),
            deletions: Batches::default(),
            lists: Recent::new(LIST_TRUSTED_FOR),
            dns: route53::Memory::new(LIST_TRUSTED_FOR),
            ahead: ahead::Memory::default(),
            principal: Recent::new(LIST_TRUSTED_FOR),
            confirmations: confirm::Memory::default(),
        }
    }

    /// At least what the questions ask for. Only those about balancers may be of different sorts.
    async fn fetch(
        &self,
        region: &str,
        kind: AwsKind,
        questions: &[Question],
    ) -> Answer<Arc<[Found]>> {
        let by = questions.first().map_or(By::Nothing, |(by, _)| *by);
        let values = &Vec::from_iter(questions.iter().map(|(_, value)| value.clone()))[..];
        let answer = match kind.service() {
            "ec2" => self.describe_in_ec2(region, kind, by, values).boxed(),
            "elasticloadbalancing" => self.describe_balancers(region, kind, questions).boxed(),
            "route53" => self.describe_zones(region, by, values).boxed(),
            "iam" => self.describe_in_iam(kind, by, values).boxed(),
            "s3" => self.describe_in_s3(region, kind, by, values).boxed(),
            _ => self.describe_shares(region).boxed(),
        };
        let answer = match (by, values) {
            (By::Id, [_]) => if_found(answer.await)?.unwrap_or_default(),
            _ => answer.await?,
        };
        Ok(answer.into())
    }

    /// Deletes `item` in one request with the others that wait for the same `call` and `scope`.
    /// `admit` waits for the quota, and so decides how long that request gathers members.
    async fn delete_together<
        I: Clone,
        A: Future<Output = ()>,
        S: Future<Output = Answer<Failures>>,
    >(
        &self,
        (departures, scope): (&Departures<I>, &str),
        (call, admit): (Call<'_>, impl Fn() -> A),
        (id, item): (&str, I),
        recheck: Recheck<'_>,
        send: impl Fn(Vec<I>, Vec<Aim>) -> S,
    ) -> Answer<()> {
        /// The most that `DeleteVpcEndpoints` takes.
        const SIZE: usize = 25;
        // Another member may send the request, so each brings its own cause.
        let aim = Aim::current(id, "");
        let shared = loop {
            AwsError::unless(recheck().await)?;
            let key = (call.action, scope.to_owned());
            let make = |members: Vec<()>| std::future::ready(Departure::of(members.len()));
            let departure = departures.join(key, (), SIZE, &admit, make).await;
            AwsError::unless(recheck().await).inspect_err(|_| departure.stay_behind())?;
            let counted = |members: Vec<(I, Aim)>| {
                let size = members.len();
                let (items, aims) = members.into_iter().unzip();
                send(items, aims).map(move |answer| (size, answer))
            };
            if let Some(shared) = departure.board((item.clone(), aim.clone()), counted).await {
                break shared;
            }
        };
        let failures = if is_worth_asking_alone(&shared) {
            self.session.admit(call).await;
            AwsError::unless(recheck().await)?;
            Box::pin(send(vec![item], vec![aim.clone()])).await?
        } else {
            shared.1?
        };
        aim.failure(&failures).cloned().map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Api for Sdk {
    async fn account(&self) -> Answer<String> {
        self.session.caller().await
    }

    async fn user(&self) -> Option<String> {
        self.session.user().await.ok()
    }

    async fn foresee(&self, region: &str, kind: AwsKind, doomed: &[AwsId]) -> Foresight {
        self.barriers_to(region, kind, doomed).await
    }

    async fn read_ahead(&self, cluster: &Identity, choices: &Teardown) {
        let policies = async {
            match choices.preserve_iam {
                true => Ok(()),
                false => self.list_policies_ahead(cluster).await,
            }
        };
        // Whoever needs an answer that failed asks again, and reports it.
        let _ = tokio::join!(self.list_records_ahead(cluster), policies);
    }

    async fn regions(&self) -> Answer<Vec<String>> {
        let region = self.session.home_region();
        let (call, clients) = (
            Service::Ec2.call(region, "DescribeRegions"),
            self.session.clients(region),
        );
        let answer = self
            .session
            .read(call, || clients.ec2.describe_regions().send())
            .await?;
        Ok(answer
            .regions()
            .iter()
            .map(|it| text(it.region_name()))
            .collect())
    }

    async fn describe(&self, region: &str, kind: AwsKind, by: By, value: &str) -> Answer {
        let alone = |by| async move { self.fetch(region, kind, &[(by, value.to_owned())]).await };
        let size = match (kind, by) {
            (AwsKind::Record, _) => return self.describe_records(by, value).boxed().await,
            (AwsKind::Provider, By::Id) => return self.describe_provider(value).boxed().await,
            (AwsKind::Zone, By::Id) => route53::ZONES_AT_ONCE,
            (AwsKind::LaunchTemplate, By::Id) => 1,
            (AwsKind::Bucket, By::Name) => usize::MAX,
            _ if matches!(kind.service(), "ec2" | "elasticloadbalancing") => 100,
            _ => 1,
        };
        let all = if matches!(kind.service(), "iam" | "route53") && !matches!(by, By::Id | By::Vpc)
        {
            self.lists.get(kind, alone(By::Nothing)).await?
        } else {
            let serve = |mut questions: Vec<Question>| async move {
                questions.sort();
                questions.dedup();
                (questions.len(), self.fetch(region, kind, &questions).await)
            };
            // A request that takes one value can still serve all who ask for that value.
            let (only, size) = match size {
                1 => (Some(value.to_owned()), usize::MAX),
                _ => (None, size),
            };
            // Balancers are listed whole, so a search rides with the proofs that would otherwise starve it.
            let sort = match (kind.service(), by) {
                ("elasticloadbalancing", By::Name | By::Vpc) => By::Id,
                _ => by,
            };
            let key = (region.to_owned(), kind, sort, only);
            let ready = || async {
                if (kind, by) == (AwsKind::Zone, By::Id) {
                    let lull = self.session.lull(Service::Route53);
                    timeout(route53::ZONES_GATHER_FOR, lull).await.ok();
                }
            };
            match self
                .reads
                .join(key, (by, value.to_owned()), size, ready, serve)
                .await
            {
                shared if is_worth_asking_alone(&shared) => alone(by).await?,
                (_, answer) => answer?,
            }
        };
        Ok(all
            .iter()
            .filter(|it| by.selects(value, it))
            .cloned()
            .collect())
    }

    async fn records_since(&self, zone: &str, since: Instant) -> Answer {
        Box::pin(self.describe_records_since(zone, since)).await
    }

    fn records_sighted(&self, zone: &str) -> Option<Vec<Found>> {
        self.dns.records_sighted(zone)
    }

    async fn inline_policies(&self, role: &str) -> Answer<Vec<String>> {
        Ok(if_found(Box::pin(self.list_inline_policies(role)).await)?.unwrap_or_default())
    }

    async fn delete(&self, proof: &Ownership, recheck: Recheck<'_>) -> Answer<Removal> {
        let id: &AwsId = proof.resource().id.aws().ok_or_else(not_a_resource)?;
        let region = id.region().unwrap_or_default();
        let deletion = match id.kind().service() {
            "ec2" => self.delete_in_ec2(region, id, recheck).boxed(),
            "elasticloadbalancing" => self.delete_balancer(region, id, recheck).boxed(),
            "route53" => self.delete_in_route53(id, proof.etag(), recheck).boxed(),
            "iam" => self.delete_in_iam(id, proof.etag(), recheck).boxed(),
            "s3" => (self.delete_in_s3(region, id, proof.etag(), recheck)).boxed(),
            _ => self.delete_share(region, id, recheck).boxed(),
        };
        match (deletion.await, id.kind().service()) {
            // These have made the change by the time they answer.
            (Ok(()), "route53" | "iam") => Ok(Removal::Accepted),
            // Somebody has just deleted it, and IAM's reads may be behind.
            (Err(error), "iam") if error.kind() == ErrorKind::NotFound => Ok(Removal::Accepted),
            (answer, _) => answer.map(|()| Removal::Requested),
        }
    }

    async fn is_gone(&self, id: &AwsId) -> Answer<bool> {
        Box::pin(self.confirm(id)).await
    }

    async fn revoke(&self, proof: &Ownership, holder: &str, recheck: Recheck<'_>) -> Answer<()> {
        let id = proof.resource().id.aws().ok_or_else(not_a_resource)?;
        self.revoke_rules_naming(id, holder, recheck).await
    }
}
