#[cfg(feature = "aws")]
pub(super) mod aws;
pub(super) mod azure;
mod keep;
mod namesakes;
mod plain;

use clap::Subcommand;
use downshift_core::ledger::FROM_THE_COPY;
use downshift_core::model::{ClusterName, Identity, Platform};
use downshift_core::platform::Teardown;
use downshift_core::view::View;

use crate::above::Survey;
use crate::args::values::{Switch, or_empty};
use crate::args::{HandoverArgs, KubeArgs, LadderArgs, NEVER_ASKS, kubernetes_name, reword};
use crate::batch::{Batch, Chosen};
use crate::engine::{Clouds, Job, find};
use crate::exit::{Failure, Result};
use crate::hub::HubArgs;
use crate::procedure::{Procedure, ProcedureArgs};
use crate::report;
use crate::ui;

/// Delete a cluster and its infrastructure
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Delete one HostedCluster, as `hypershift destroy cluster` does, and verify that it is gone
    Cluster {
        #[command(flatten)]
        common: Box<Common>,
        #[command(subcommand)]
        platform: On,
    },
    /// Delete a cluster's network, DNS and machines by their tags, with no management cluster
    #[cfg(feature = "aws")]
    #[command(subcommand)]
    Infra(aws::parts::Infra),
    /// Delete a cluster's roles, instance profile and OIDC provider, with no management cluster
    #[cfg(feature = "aws")]
    #[command(subcommand)]
    Iam(aws::parts::Iam),
}

#[derive(Debug, Subcommand)]
pub enum On {
    Azure(Box<azure::Args>),
    #[cfg(feature = "aws")]
    Aws(Box<aws::Args>),
    /// Delete a cluster that has no platform, and its generated Secrets
    #[command(alias = "ibmcloud")]
    None,
    /// Delete a cluster on Agent hosts, and its generated Secrets
    Agent,
    /// Delete a cluster on KubeVirt, and its generated Secrets
    Kubevirt,
    /// Delete a cluster on GCP, and its generated Secrets
    Gcp,
    /// Delete a cluster on OpenStack, and its generated Secrets
    Openstack,
    #[cfg(not(feature = "aws"))]
    #[command(hide = true)]
    Aws(Unsupported),
    #[command(hide = true)]
    Powervs(Unsupported),
}

/// Takes any flags, so that the error is about the platform.
#[derive(Debug, clap::Args)]
pub struct Unsupported {
    #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

#[derive(Debug, clap::Args)]
#[command(mut_args = reword("yes", NEVER_ASKS))]
pub struct Common {
    /// The HostedCluster's name [required]
    #[arg(long, global = true, value_parser = kubernetes_name)]
    name: Option<String>,
    /// The HostedCluster's namespace
    #[arg(short, long, global = true, default_value = "clusters", value_parser = kubernetes_name)]
    namespace: String,
    /// The infraID of a cluster that is already gone. A HostedCluster of that name with another infraID is never touched
    #[arg(long, global = true, value_name = "ID", value_parser = or_empty(kubernetes_name))]
    infra_id: Option<String>,
    /// Have the guest delete its load balancers and volumes. What it leaves of its data needs --delete-guest-data [default: true]
    #[arg(long, global = true, switch = true, default_value = None)]
    destroy_cloud_resources: Option<bool>,
    #[command(flatten)]
    procedure: ProcedureArgs,
    #[command(flatten)]
    ladder: LadderArgs,
    #[command(flatten)]
    handover: HandoverArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    hub: HubArgs,
}

impl Common {
    fn cleans_guest(&self) -> bool {
        self.destroy_cloud_resources.unwrap_or(true)
    }
}

/// One `destroy`, whatever its platform.
struct Destruction {
    common: Common,
    procedure: Procedure,
    name: ClusterName,
    batch: Batch,
    survey: Survey,
}

impl Destruction {
    async fn start(mut common: Common, clouds: impl FnOnce() -> Result<Clouds>) -> Result<Self> {
        common.infra_id.take_if(|id| id.is_empty());
        let Some(name) = &common.name else {
            return Err(Failure::bad_input(
                "--name is required: which HostedCluster?",
            ));
        };
        let command = match common.handover.keep_cloud_resources {
            true => report::Command::DestroyCopy,
            false => report::Command::Destroy,
        };
        let procedure = Procedure::new(command, &common.procedure)?;
        let (name, clouds) = (ClusterName::new(&common.namespace, name), clouds()?);
        let (kube, ledger) = (common.kube.connect().await?, &common.kube.ledger);
        let hub = common.hub.connect(&common.kube, &kube).await?;
        let batch = Batch::start(kube, ledger, clouds, &common.ladder, Chosen::ByName).await?;
        batch.cover([&name]).await?;
        Ok(Self {
            survey: Survey::take(hub, &batch).await?,
            common,
            procedure,
            name,
            batch,
        })
    }

    /// The clusters of that name. If nothing tells of one, `describe` makes it from `--infra-id`,
    /// which is how its `remains` are found.
    fn clusters(
        &self,
        remains: &str,
        describe: impl FnOnce(Identity) -> Result<Identity>,
    ) -> Result<Vec<Identity>> {
        let (name, infra_id) = (&self.name, self.common.infra_id.as_deref());
        let mut clusters = find(&self.batch.engine, &self.batch.records, name, infra_id);
        // Leftovers that no longer say what the cluster ran on tell no more than the flags do.
        clusters.retain(|it| infra_id.is_none() || !is_unplaced(it));
        for earlier in namesakes::take_earlier(&mut clusters, &self.batch.records) {
            ui::note(format_args!(
                "{name}: an earlier cluster of this name is in the ledger, and is left alone; --infra-id {earlier} selects it"
            ));
        }
        match (clusters.as_slice(), infra_id) {
            ([cluster], Some(asked)) if ![asked, ""].contains(&cluster.infra_id.as_str()) => {
                return Err(Failure::bad_input(format_args!(
                    "{name} has infraID {}, not {asked}, so it may be a later cluster of that name; to destroy it, leave --infra-id out",
                    cluster.infra_id
                )));
            }
            ([], Some(infra_id)) => clusters.push(describe(Identity {
                infra_id: infra_id.to_owned(),
                ..Identity::named(name.clone())
            })?),
            ([], None) => ui::note(format_args!(
                "{name}: no such HostedCluster, and nothing of it in the ledger; if {remains}, pass --infra-id"
            )),
            _ => {}
        }
        Ok(clusters)
    }

    /// Once a cluster has gone, its name may have been meant for a later one. So it takes `--infra-id`
    /// to delete what its own destroy spared.
    fn check_choices(&self, cluster: &Identity, choices: &Teardown) -> Result<()> {
        let (name, infra_id) = (&cluster.name, &cluster.infra_id);
        let inventory = self.batch.engine.excerpt(name);
        if self.common.infra_id.is_some() || !View::new(&inventory, cluster).is_gone() {
            return Ok(());
        }
        let records = &self.batch.records;
        let mut records = records.iter().filter(|it| it.is_of(cluster));
        if records.clone().any(|it| it.restored) {
            return Err(Failure::bad_input(format_args!(
                "{name}: {FROM_THE_COPY}, or pass --infra-id {infra_id}"
            )));
        }
        match records.find_map(|record| namesakes::spared(record, choices)) {
            Some((what, flag)) => Err(Failure::bad_input(format_args!(
                "an earlier destroy of {name} ({infra_id}) kept {what}; pass {flag} again, or --infra-id {infra_id} to delete that too"
            ))),
            None => Ok(()),
        }
    }

    async fn see_through(mut self, mut jobs: Vec<Job>) -> Result {
        if jobs.is_empty() {
            let job = |cluster| self.common.ladder.job(cluster);
            jobs.extend(self.survey.unfinished(&self.batch, &self.name, job));
            (self.batch.cover(jobs.iter().map(|it| &it.cluster.name))).await?;
        }
        let jobs = self.survey.take_on(&mut self.batch, jobs, Chosen::ByName)?;
        self.batch.admit(jobs, self.procedure.is_dry_run()).await?;
        self.batch.see_through(&self.procedure).await
    }
}

/// Whether it is known by leftovers, of which none is particular to a platform.
fn is_unplaced(cluster: &Identity) -> bool {
    cluster.uid.is_none() && cluster.platform == Platform::Unknown
}

/// What to run for a cluster on this platform.
fn advice(platform: Platform) -> String {
    let word = platform.as_str().to_lowercase();
    match platform {
        Platform::Aws if cfg!(feature = "aws") => "run `downshift destroy cluster aws`".to_owned(),
        Platform::Aws | Platform::PowerVs => format!(
            "run `hypershift destroy cluster {word}`, which also removes its network and IAM, \
             and beside it `downshift unstick NAME` once the cluster is deleting"
        ),
        Platform::IbmCloud | Platform::Unknown => "run `downshift destroy cluster none`".to_owned(),
        _ => format!("run `downshift destroy cluster {word}`"),
    }
}

fn wrong_platform(cluster: &Identity, asked: Platform) -> Failure {
    let (name, platform) = (&cluster.name, cluster.platform);
    Failure::bad_input(format_args!(
        "{name} is on platform {platform}, not {asked}; {}",
        advice(platform)
    ))
}

pub async fn run(command: Command) -> Result {
    match command {
        Command::Cluster { common, platform } => cluster(*common, platform).await,
        #[cfg(feature = "aws")]
        Command::Infra(on) => aws::parts::infra(on).await,
        #[cfg(feature = "aws")]
        Command::Iam(on) => aws::parts::iam(on).await,
    }
}

async fn cluster(common: Common, platform: On) -> Result {
    if common.handover.keep_cloud_resources {
        return keep::run(common, &platform).await;
    }
    let unsupported = |platform| {
        Err(Failure::bad_input(format_args!(
            "downshift does not destroy clusters on {platform}; {}",
            advice(platform)
        )))
    };
    match platform {
        On::Azure(azure) => azure::run(common, *azure).await,
        On::None => plain::run(common, Platform::None).await,
        On::Agent => plain::run(common, Platform::Agent).await,
        On::Kubevirt => plain::run(common, Platform::KubeVirt).await,
        On::Gcp => plain::run(common, Platform::Gcp).await,
        On::Openstack => plain::run(common, Platform::OpenStack).await,
        #[cfg(feature = "aws")]
        On::Aws(aws) => aws::run(common, *aws).await,
        #[cfg(not(feature = "aws"))]
        On::Aws(_) => unsupported(Platform::Aws),
        On::Powervs(_) => unsupported(Platform::PowerVs),
    }
}
