//! `destroy cluster aws`, which also removes the network, DNS and IAM.

pub mod parts;

use downshift_aws::{Login, Wanted};
use downshift_core::ledger::DestroyIntent;
use downshift_core::model::{Identity, Platform};
use downshift_core::plan::Destroy;
use downshift_core::platform::Teardown;
use jiff::SignedDuration;

use super::{Common, Destruction, is_unplaced, wrong_platform};
use crate::args::values::{self, Switch, or_empty};
use crate::args::{AwsArgs, LadderArgs, MapArgs, kubernetes_name};
use crate::engine::{Clouds, Job, TeardownJob};
use crate::exit::{Failure, Result};

/// Delete a cluster on AWS, its network, DNS, registry bucket, IAM and generated Secrets
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "AWS")]
pub struct Args {
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    network: NetworkArgs,
    /// Keep its roles, instance profile and OIDC provider
    #[arg(long, switch = false)]
    preserve_iam: bool,
    /// A Secret in --namespace with aws_access_key_id, aws_secret_access_key and aws_session_token. A credentials file wins over it
    #[arg(long, value_name = "NAME", value_parser = or_empty(kubernetes_name))]
    secret_creds: Option<String>,
    #[command(flatten)]
    credentials: AwsArgs,
    #[command(flatten)]
    map: MapArgs,
}

/// Where to look for a cluster whose HostedCluster does not say.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "AWS")]
pub struct PlaceArgs {
    /// The cluster's region, if there is no HostedCluster to say
    #[arg(long, value_name = "REGION", default_value = "us-east-1", value_parser = values::region)]
    region: String,
    /// Its base domain, if there is no HostedCluster to say. An account without this public zone is taken for the wrong one
    #[arg(long, value_name = "DOMAIN", value_parser = or_empty(values::domain))]
    base_domain: Option<String>,
    /// Has no effect: zones and roles are sought in both of a shared VPC's accounts
    #[arg(long = "private-zones-in-cluster-account", switch = false)]
    _zones_in_cluster_account: bool,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "AWS")]
pub struct NetworkArgs {
    /// What stands for its name in its domain, or `none`, if there is no HostedCluster to say
    #[arg(long, value_name = "PREFIX", value_parser = or_empty(values::domain))]
    base_domain_prefix: Option<String>,
    /// How long deleting the infrastructure may take; 0 is no limit
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = values::duration)]
    aws_infra_grace_period: SignedDuration,
    /// Take it that the cluster is in no region which the credentials may not read, if nothing shows where it was
    #[arg(long)]
    skip_denied_regions: bool,
}

impl NetworkArgs {
    fn time_limit(&self) -> Option<SignedDuration> {
        Some(self.aws_infra_grace_period).filter(SignedDuration::is_positive)
    }

    fn prefix(&self) -> Option<String> {
        match self.base_domain_prefix.as_deref()? {
            "" => None,
            "none" => Some(String::new()),
            prefix => Some(prefix.to_owned()),
        }
    }
}

impl PlaceArgs {
    /// Completes a cluster of which only flags tell. Without `network`, only its IAM is wanted.
    async fn locate(
        &self,
        clouds: &Clouds,
        mut cluster: Identity,
        network: Option<&NetworkArgs>,
    ) -> Result<Identity> {
        if clouds.map.is_some() {
            return Err(Failure::bad_input(format_args!(
                "nothing says which AWS account {} is in, so the credentials map cannot serve it; pass --aws-creds in its place",
                cluster.infra_id
            )));
        }
        cluster.base_domain = self.base_domain.clone().unwrap_or_default();
        cluster.base_domain_prefix = network.and_then(NetworkArgs::prefix);
        if network.is_some() && cluster.base_domain.is_empty() {
            return Err(Failure::bad_input(format_args!(
                "no HostedCluster says what the base domain of {} is; pass --base-domain",
                cluster.infra_id
            )));
        }
        let wanted = match network {
            Some(it) if it.skip_denied_regions => Wanted::NetworkInReach,
            Some(_) => Wanted::Network,
            None => Wanted::IamOnly,
        };
        Ok(clouds.aws.locate(cluster, &self.region, wanted).await?)
    }
}

/// A job that deletes an AWS cluster and what `create cluster` made for it.
pub fn job(cluster: Identity, ladder: &LadderArgs, teardown: TeardownJob) -> Job {
    let mut job = ladder.job(cluster);
    job.policy.destroy = Some(Destroy {
        guest_cleanup: !teardown.intent.keeps_guest_resources,
        finalizer: true,
    });
    job.teardown = Some(teardown);
    job
}

async fn login_from_secret(common: &Common, name: &str) -> Result<Login> {
    let (kube, namespace) = (common.kube.connect().await?, &common.namespace);
    let bad = |why: String| {
        Failure::bad_input(format_args!(
            "cannot use Secret {namespace}/{name} for --secret-creds: {why}"
        ))
    };
    let data = kube
        .secret(namespace, name)
        .await
        .map_err(|why| bad(why.to_string()))?;
    let field = |key| {
        data.get(key)
            .map(|it| it.trim())
            .filter(|it| !it.is_empty())
    };
    let required = |key| field(key).ok_or_else(|| bad(format!("it has no {key}; add that key")));
    let (id, secret) = (
        required("aws_access_key_id")?,
        required("aws_secret_access_key")?,
    );
    Ok(Login::with_keys(id, secret, field("aws_session_token")))
}

pub async fn run(common: Common, aws: Args) -> Result {
    let from_secret = match aws.secret_creds.as_deref() {
        Some(name) if !name.is_empty() && !aws.credentials.has_file() => {
            login_from_secret(&common, name).await?
        }
        _ => Login::default(),
    };
    let destruction = Destruction::start(common, || {
        aws.credentials.alone(from_secret, Some(&aws.map))
    })
    .await?;
    let (common, clouds) = (&destruction.common, &destruction.batch.engine.clouds);
    let describe = |named| {
        Ok(Identity {
            platform: Platform::Aws,
            ..named
        })
    };
    let mut jobs = Vec::new();
    for mut cluster in destruction.clusters("its infrastructure remains", describe)? {
        if cluster.platform != Platform::Aws && !is_unplaced(&cluster) {
            return Err(wrong_platform(&cluster, Platform::Aws));
        }
        let mut records = destruction.batch.records.iter();
        if records.any(|it| it.is_of(&cluster) && it.has_stand_in()) {
            cluster.location = Default::default();
        }
        if cluster.uid.is_none() && !cluster.location.is_known() {
            if cluster.infra_id.is_empty() {
                return Err(Failure::bad_input(format_args!(
                    "what is left of {} does not say what its infraID was; pass --infra-id",
                    cluster.name
                )));
            }
            cluster = aws
                .place
                .locate(clouds, cluster, Some(&aws.network))
                .await?;
        }
        let choices = Teardown {
            preserve_iam: aws.preserve_iam,
            keeps_guest_resources: !common.cleans_guest(),
            ..Teardown::default()
        };
        destruction.check_choices(&cluster, &choices)?;
        let name = &cluster.name;
        // Without its cloud the cluster is refused later.
        if let Ok(aws) = clouds.aws_of(&cluster) {
            let reached = aws.require_accounts(&cluster).await;
            reached.map_err(|why| Failure::from(why).about(name))?;
        }
        let teardown = TeardownJob {
            intent: DestroyIntent {
                keeps_guest_resources: choices.keeps_guest_resources,
                ..DestroyIntent::default()
            },
            choices,
            yields_to_earlier: false,
            time_limit: aws.network.time_limit(),
        };
        jobs.push(job(cluster, &common.ladder, teardown));
    }
    destruction.see_through(jobs).await
}
