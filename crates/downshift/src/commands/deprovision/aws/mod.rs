//! `deprovision aws`, which takes the variables of HyperShift's CI job.

mod orphans;

use std::path::PathBuf;
use std::time::Duration;

use downshift_aws::{ErrorKind, Login};
use downshift_azure::sweep::Ending;
use downshift_core::aws::{AwsSite, NO_NAMESPACE, sweep};
use downshift_core::ledger::Record;
use downshift_core::model::{Identity, Platform, names};
use downshift_core::platform::Teardown;
use jiff::{SignedDuration, Timestamp, Zoned};

use self::orphans::Orphans;
use super::{Common, Sweeps, pass, variable};
use crate::args::values::{self, or_empty};
use crate::args::{AwsArgs, MapArgs};
use crate::batch::{Batch, Chosen};
use crate::commands::destroy::aws::job;
use crate::engine::TeardownJob;
use crate::exit::{Failure, Result};
use crate::report::{Phase, PhaseName};
use crate::sweeping::{Estate, Limits, estate, ledger};
use crate::{preflight, ui};

/// The age at which the job destroys a cluster, whatever its variables say.
const JOBS_AGE: SignedDuration = SignedDuration::from_hours(4);
/// How long the other clusters wait for one account to let downshift in.
const SIGN_IN: Duration = Duration::from_secs(30);
const CI_DOMAIN: &str = "ci.hypershift.devcluster.openshift.com";
const CI_VPCS: [&str; 3] = [
    "hypershift-ci-2-vpc",
    "hypershift-ci-3-vpc",
    "hypershift-ci-metrics-vpc",
];

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Preset {
    HypershiftCi,
}

/// Destroy every stale AWS cluster, sweep the infrastructure of expired ones, and settle the ledger
///
/// Infrastructure is swept only if HyperShift made it and its expirationDate tag has passed.
/// DRY_RUN=true is --dry-run, HYPERSHIFT_PRUNER_ALL_NAMESPACES is -A, and ARTIFACTS is --report.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    stale: StaleArgs,
    #[command(flatten)]
    credentials: AwsArgs,
    #[command(flatten)]
    map: MapArgs,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What is stale")]
struct StaleArgs {
    /// How old a cluster or its infrastructure must be, as `4h`, `1d` or `4 hours ago` [default: 4h with --preset, CLUSTER_TTL or HYPERSHIFT_PRUNER]
    #[arg(long, value_name = "AGE", allow_hyphen_values = true)]
    ttl: Option<String>,
    /// How long ago an expirationDate tag must have passed [default: no margin]
    #[arg(
        long,
        value_name = "AGE",
        env = "CLUSTER_TTL",
        allow_hyphen_values = true
    )]
    expiry_margin: Option<String>,
    /// The age, base domain and VPCs to keep of a known CI system
    #[arg(long, value_name = "NAME", value_enum)]
    preset: Option<Preset>,
    /// The domain of an orphan's *.apps record, for when its private zone has gone too
    #[arg(long, value_name = "DOMAIN", env = "HYPERSHIFT_BASE_DOMAIN", value_parser = or_empty(values::domain))]
    base_domain: Option<String>,
    /// Only the HostedClusters with this value in the annotation `cluster-profile`
    #[arg(long, value_name = "NAME", env = "HYPERSHIFT_CLUSTER_PROFILE_FILTER")]
    cluster_profile: Option<String>,
    /// A region to sweep; may be repeated. What is left only in IAM or Route 53 is then kept [default: all]
    #[arg(long, value_name = "REGION", value_parser = values::region)]
    region: Vec<String>,
    /// The id or Name tag of a VPC that is never deleted, nor its orphan swept; may be repeated
    #[arg(long, value_name = "VPC")]
    keep_vpc: Vec<String>,
    /// Sweep although no HostedCluster uses the account, which is also how a wrong kubeconfig looks
    #[arg(long)]
    allow_no_clusters: bool,
}

fn moment(what: &str, text: &str, now: &Zoned) -> Result<Timestamp> {
    values::cutoff(text, now)
        .map_err(|why| Failure::bad_input(format_args!("cannot use {what} {text:?}: {why}")))
}

impl StaleArgs {
    fn margin(&self) -> Option<&str> {
        self.expiry_margin.as_deref().filter(|it| !it.is_empty())
    }

    /// What was made before this is old enough.
    fn cutoff(&self, now: &Zoned) -> Result<Timestamp> {
        let jobs = now.timestamp() - JOBS_AGE;
        let is_the_job = self.preset.is_some()
            || variable("CLUSTER_TTL")
                .or(variable("HYPERSHIFT_PRUNER"))
                .is_some();
        let cutoff = match &self.ttl {
            Some(ttl) => moment("the time to live", ttl, now)?,
            None if is_the_job => jobs,
            None => {
                return Err(Failure::bad_input(
                    "no time to live was given; pass --ttl 4h",
                ));
            }
        };
        // `--ttl "$CLUSTER_TTL"` is the natural way to port the job, and would take its margin for an age.
        if cutoff > jobs && self.ttl.is_some() && self.ttl == variable("CLUSTER_TTL") {
            ui::note(
                "warning: --ttl repeats CLUSTER_TTL, which on AWS is a margin after expirationDate; the age stays at 4h",
            );
            return Ok(jobs);
        }
        Ok(cutoff)
    }

    /// A tag must lie before this.
    fn expiry(&self, now: &Zoned) -> Result<Timestamp> {
        match self.margin() {
            None | Some("0" | "now") => Ok(now.timestamp()),
            Some(margin) => moment("the margin", margin, now),
        }
    }
}

/// Gives the batch a job for each stale cluster that the credentials can destroy whole. `home` is
/// their one account, unless they are a map.
async fn admit(
    batch: &mut Batch,
    args: &Args,
    stale: &[Identity],
    expiry: Timestamp,
    home: Option<&AwsSite>,
    elsewhere: &[Identity],
) -> Result<()> {
    let (engine, mut wanted, mut jobs) = (batch.engine.clone(), Vec::new(), Vec::new());
    let profile = args
        .stale
        .cluster_profile
        .as_deref()
        .filter(|it| !it.is_empty());
    for cluster in stale {
        let (name, record) = (&cluster.name, batch.record_of(cluster));
        let object = engine.fleet.inventory().hosted_cluster(name).cloned();
        let tag = cluster
            .location
            .aws
            .as_ref()
            .and_then(|it| it.expires.as_ref());
        let earlier = record.and_then(|it| it.destroy.clone());
        let objection = if cluster.platform != Platform::Aws {
            Some(format!("it is on platform {}, not AWS", cluster.platform))
        } else if let Some(profile) = profile.filter(|it| {
            object.is_some_and(|object| object.annotation(names::CLUSTER_PROFILE) != Some(it))
        }) {
            Some(format!("its cluster-profile is not {profile}"))
        } else if let Some(tag) =
            tag.filter(|it| earlier.is_none() && !sweep::has_expired(it, expiry))
        {
            Some(sweep::Keep::NotExpired(tag.clone()).to_string())
        } else {
            let rival = estate::rival(cluster, record, elsewhere);
            rival.map(|it| {
                format!(
                    "HostedCluster {} of another context has its infraID",
                    it.name
                )
            })
        };
        match objection {
            Some(why) => batch.skip(cluster.clone(), why),
            None => wanted.push((cluster, earlier)),
        }
    }

    // All that decides how a cluster's accounts are signed in to.
    let key = |cluster: &Identity| {
        let it = cluster.location.aws.as_ref()?;
        let site = [&it.partition, &it.region, &it.account, &it.network_account];
        let asker = home.is_none().then(|| cluster.acts_for().to_owned());
        Some((site.map(String::clone), asker))
    };
    let sign_ins = wanted.iter().filter_map(|&(cluster, _)| {
        // The batch says why a cluster has no cloud.
        let aws = engine.clouds.aws_of(cluster).ok()?;
        Some((
            key(cluster)?,
            async move { aws.require_accounts(cluster).await },
        ))
    });
    let answers = preflight::once_each(Vec::from_iter(sign_ins), SIGN_IN).await;
    for (cluster, earlier) in wanted {
        match (key(cluster).and_then(|it| answers.get(&it)), home) {
            (None | Some(Some(Ok(()))), _) => {}
            (Some(Some(Err(why))), Some(home)) if why.kind() == ErrorKind::WrongAccount => {
                // For a cluster of this account, a flag is missing or wrong.
                if (cluster.location.aws.iter()).any(|it| it.account == home.account) {
                    return Err(Failure::from(why.clone()).about(&cluster.name));
                }
                batch.skip(cluster.clone(), why.to_string());
                continue;
            }
            (Some(Some(Err(why))), _) => {
                batch.fail(cluster.clone(), why.to_string());
                continue;
            }
            (Some(None), _) => {
                let why = "AWS did not answer the sign-in in time; run the command again";
                batch.fail(cluster.clone(), why.to_owned());
                continue;
            }
        }
        let teardown = TeardownJob {
            choices: Teardown::default(),
            intent: earlier.unwrap_or_default(),
            yields_to_earlier: true,
            time_limit: None,
        };
        jobs.push(job(cluster.clone(), &args.common.ladder, teardown));
    }
    batch.admit(jobs, args.common.is_dry_run()).await
}

pub async fn run(mut args: Args) -> Result {
    let (now, common) = (Zoned::now(), &mut args.common);
    let (cutoff, expiry) = (args.stale.cutoff(&now)?, args.stale.expiry(&now)?);
    common.scope.all_namespaces |=
        common.scope.namespace.is_none() && variable("HYPERSHIFT_PRUNER_ALL_NAMESPACES").is_some();
    let report = &mut common.procedure.report;
    *report = report.take().or(variable("ARTIFACTS").map(PathBuf::from));
    let procedure = common.start(cutoff)?;
    args.stale.base_domain.take_if(|it| it.is_empty());
    if args.stale.preset.is_some() {
        args.stale.base_domain.get_or_insert(CI_DOMAIN.to_owned());
        args.stale.keep_vpc.extend(CI_VPCS.map(str::to_owned));
    }
    let common = &args.common;
    let clouds = args.credentials.alone(Login::default(), Some(&args.map))?;
    clouds.aws.keep_vpcs(&args.stale.keep_vpc);
    let estate = Estate::connect(&common.contexts).await?;

    let (everyone, elsewhere, pools) =
        match tokio::try_join!(estate.everyone(), estate.elsewhere(), estate.other_pools()) {
            Ok(listed) => listed,
            Err(why) => return super::fail_closed(&procedure, &why),
        };
    let sites = || everyone.iter().filter_map(|it| it.location.aws.as_ref());
    let region = args
        .stale
        .region
        .first()
        .or(sites().map(|it| &it.region).next());
    let region = region.map_or("us-east-1", String::as_str);
    let home = match clouds.map {
        Some(_) => None,
        None => Some(clouds.aws.own_site(region).await?),
    };
    let home = home.as_ref();
    let is_reached =
        |site: &AwsSite| home.is_none_or(|home| site.accounts().any(|it| it == home.account));
    let is_right_kubeconfig = args.stale.allow_no_clusters || sites().any(is_reached);
    if let Some((site, home)) = sites().next().zip(home).filter(|_| !is_right_kubeconfig) {
        return Err(Failure::bad_input(format_args!(
            "wrong account: the credentials are for {}, and the HostedClusters are in others, such as {}; correct --aws-creds, or pass --allow-no-clusters",
            home.account, site.account
        )));
    }
    let scope = common
        .scope
        .resolve(estate.kube(), Some("clusters"))
        .await?;
    let (kube, ledger) = (estate.kube().clone(), &common.contexts.ledger);
    let mut batch = Batch::start(kube, ledger, clouds, &common.ladder, Chosen::InBulk).await?;
    estate.configure(&batch.engine);
    batch.engine.configure(|it| it.other_pools = pools);
    let stale = pass::stale(
        &batch.engine.fleet.inventory(),
        &batch.records,
        &scope,
        cutoff,
    );
    admit(&mut batch, &args, &stale, expiry, home, &elsewhere).await?;

    let (batch, engine) = (&batch, &*batch.engine);
    let orphans = home.map(|home| Orphans {
        engine,
        estate: &estate,
        criteria: sweep::Criteria {
            made_before: cutoff,
            expired_before: expiry,
            spared_vpcs: &args.stale.keep_vpc,
            has_every_region: args.stale.region.is_empty(),
        },
        regions: &args.stale.region,
        base_domain: args.stale.base_domain.as_deref().unwrap_or_default(),
        is_right_kubeconfig,
        delete_guest_data: common.ladder.data.delete_guest_data,
        home,
    });
    let pass = async |dry_run, limits: &Limits| {
        let (clusters, first) = batch.phase(dry_run, limits).await?;
        let (swept, tried) = match &orphans {
            Some(orphans) => orphans.sweep(dry_run, limits).await,
            None => {
                let why = "a sweep is for one account, so it needs a run without --credentials-map"
                    .into();
                let name = PhaseName::Infrastructure;
                (
                    Phase::since(
                        Timestamp::now(),
                        name,
                        limits.budget,
                        Ending::Skipped { why },
                    ),
                    Vec::new(),
                )
            }
        };
        let is_wanted = |record: &Record| {
            let cluster = &record.cluster;
            let is_planned =
                || pass::would_destroy(&stale, clusters.previews()).any(|(it, _)| record.is_of(it));
            let is_swept = cluster.name.namespace == NO_NAMESPACE;
            cluster.location.aws.as_ref().is_some_and(is_reached)
                && (is_swept || record.has_no_cluster() || scope.includes_record(record))
                && !is_planned()
                && !(dry_run && tried.iter().any(|it| record.is_of(it)))
        };
        let settled = ledger::settle(engine, &estate, is_wanted, dry_run, limits).await;
        Ok(pass::report(dry_run, clusters, vec![first, swept, settled]))
    };
    let setting = super::setting(batch, Sweeps::Recorded);
    procedure.follow(setting, pass).await
}
