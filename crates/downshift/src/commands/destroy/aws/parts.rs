//! `destroy infra aws` and `destroy iam aws`, which need no management cluster.

use std::path::PathBuf;

use clap::Subcommand;
use downshift_aws::Login;
use downshift_core::aws::{self, AwsKind, NO_NAMESPACE};
use downshift_core::ledger::Record;
use downshift_core::model::{ClusterName, Identity};
use downshift_core::plan::{self, Policy};
use downshift_core::resource::Resource;
use downshift_core::view::{self, View};
use downshift_engine::Standalone;
use downshift_kube::{Kube, KubeError};
use jiff::Timestamp;

use super::{NetworkArgs, PlaceArgs};
use crate::args::{AwsArgs, DataArgs, KubeArgs, NEVER_ASKS, kubernetes_name, reword};
use crate::exit::{Exit, Failure, Result};
use crate::procedure::{Procedure, ProcedureArgs, Setting};
use crate::report::{Command, Item, Phase, PhaseName, Report};
use crate::sweeping::Limits;
use crate::sweeping::estate::fleet_with_pools;
use crate::ui;

const WITHOUT_ONE: &str = "to go on without a management cluster, set KUBECONFIG=/dev/null";

#[derive(Debug, Subcommand)]
pub enum Infra {
    /// Delete what `hypershift create infra aws` made, and what the cluster left in it
    ///
    /// If the kubeconfig leads to a management cluster, that is read, and what its HostedClusters use stays.
    Aws(Box<InfraArgs>),
}

#[derive(Debug, Subcommand)]
pub enum Iam {
    /// Delete what `hypershift create iam aws` made, once the cluster has no nodes
    ///
    /// If the kubeconfig leads to a management cluster, that is read, and what its HostedClusters use stays.
    Aws(Box<Common>),
}

#[derive(Debug, clap::Args)]
#[command(mut_args = reword("yes", NEVER_ASKS))]
pub struct Common {
    /// The infraID with which the resources are tagged
    #[arg(long, value_name = "ID", value_parser = kubernetes_name)]
    infra_id: String,
    #[command(flatten)]
    procedure: ProcedureArgs,
    #[command(flatten)]
    place: PlaceArgs,
    #[command(flatten)]
    credentials: AwsArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Debug, clap::Args)]
pub struct InfraArgs {
    /// The cluster's name, which its *.apps record has [default: as its private zone says, or the infraID]
    #[arg(long, value_parser = kubernetes_name)]
    name: Option<String>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    network: NetworkArgs,
    #[command(flatten)]
    components: ComponentFiles,
}

/// hypershift checks that all six are given, and then signs in by the SDK's chain.
#[derive(Debug, clap::Args)]
#[group(multiple = true, conflicts_with_all = ["aws_creds", "role_arn", "sts_creds"])]
#[group(requires_all = ["storage", "cloud", "network_config", "control_plane", "node_pool", "registry"])]
struct ComponentFiles {
    #[arg(long = "aws-creds.aws-ebs-csi-driver-controller", hide = true)]
    storage: Option<PathBuf>,
    #[arg(long = "aws-creds.cloud-controller", hide = true)]
    cloud: Option<PathBuf>,
    #[arg(long = "aws-creds.cloud-network-config-controller", hide = true)]
    network_config: Option<PathBuf>,
    #[arg(long = "aws-creds.control-plane-operator", hide = true)]
    control_plane: Option<PathBuf>,
    #[arg(long = "aws-creds.node-pool", hide = true)]
    node_pool: Option<PathBuf>,
    #[arg(long = "aws-creds.openshift-image-registry", hide = true)]
    registry: Option<PathBuf>,
}

impl Common {
    /// Reads the management cluster if there is one, and refuses a cluster that is still wanted there.
    async fn surroundings(&self, delete_guest_data: bool) -> Result<Standalone> {
        let unread = |why: KubeError| match why.is_transient() {
            true => Failure::from(why),
            false => Failure::bad_input(format_args!("{why}; {WITHOUT_ONE}")),
        };
        let kube = match self.kube.kubeconfig.is_some() || !self.kube.context.is_empty() {
            true => Some(self.kube.connect().await?),
            false => Kube::management_cluster_if_any(&self.kube.target()?)
                .await
                .map_err(unread)?,
        };
        let Some(kube) = kube else {
            ui::note(
                "the kubeconfig leads to no management cluster, so only AWS shows who else uses a resource",
            );
            return Ok(Standalone::new(Vec::new(), Vec::new(), delete_guest_data));
        };
        let (ledger, mut leaving) = (self.kube.ledger.on(&kube), Vec::new());
        let (all, listing) =
            tokio::try_join!(kube.hosted_clusters(None), ledger.list()).map_err(unread)?;
        let fleet = (fleet_with_pools(&kube).await)
            .map_err(|why| Failure::bad_input(format_args!("{why}; {WITHOUT_ONE}")))?;
        for cluster in all
            .iter()
            .filter_map(|it| it.identity())
            .filter(|it| it.infra_id == self.infra_id)
        {
            fleet
                .cover(&[cluster.name.control_plane_namespace()].into())
                .await;
            let inventory = view::excerpt(&fleet.inventory(), &cluster.name);
            let (view, name) = (View::new(&inventory, cluster), &cluster.name);
            let record = listing.records.iter().find(|it| it.is_of(cluster));
            let why = match plan::refusal(&view, &Policy::PLAIN, record, Timestamp::now()) {
                _ if view.is_live() => {
                    Some("it is not being deleted; run `downshift destroy cluster aws`".to_owned())
                }
                refusal => refusal.map(|it| it.to_string()),
            };
            if let Some(why) = why {
                return Err(Failure::bad_input(format_args!(
                    "HostedCluster {name} has this infraID, and {why}"
                )));
            }
            leaving.push(cluster.clone());
        }
        let mut surroundings = Standalone::new(vec![(kube, ledger)], leaving, delete_guest_data);
        surroundings.pools.push(fleet);
        Ok(surroundings)
    }

    /// Without `infra`, only IAM goes.
    async fn destroy(&self, infra: Option<&InfraArgs>) -> Result {
        let command = infra.map_or(Command::DestroyIam, |_| Command::DestroyInfra);
        let mut procedure = Procedure::new(command, &self.procedure)?;
        let (started, clouds) = (
            Timestamp::now(),
            self.credentials.alone(Login::default(), None)?,
        );
        let name = infra
            .and_then(|it| it.name.as_ref())
            .unwrap_or(&self.infra_id);
        let named = Identity {
            infra_id: self.infra_id.clone(),
            ..Identity::named(ClusterName::new(NO_NAMESPACE, name))
        };
        let cluster = self
            .place
            .locate(&clouds, named, infra.map(|it| &it.network))
            .await?;
        let mut surroundings = self
            .surroundings(infra.is_some_and(|it| it.data.delete_guest_data))
            .await?;
        let infra_id = &self.infra_id;
        let mut record = Record::open(cluster.clone(), started);
        if infra.is_some() {
            record.add(aws::infrastructure(&cluster, AwsKind::TaggedInfrastructure));
            record.add(cluster.rules().guest_searches(&cluster));
        } else if let Some(node) = clouds.aws.running_node(&cluster).await? {
            return Err(Failure::bad_input(format_args!(
                "{node} is a node of {infra_id}, and needs its IAM; run `downshift destroy infra aws` first"
            )));
        } else {
            record.add(aws::infrastructure(&cluster, AwsKind::TaggedIam));
        }
        if let Some(site) = &cluster.location.aws {
            let accounts = Vec::from_iter(site.accounts()).join(" and ");
            ui::note(format_args!(
                "looking for {infra_id} in AWS account {accounts}, region {}",
                site.region
            ));
        }

        let limit = infra.and_then(|it| it.network.time_limit());
        procedure.budget = limit.unwrap_or(Limits::NO_BUDGET);
        let tell: &(dyn Fn(&Resource) + Sync) =
            &|it| ui::note_timed(format_args!("deleted {}", it.label()));
        let pass = async |dry_run: bool, limits: &Limits| {
            surroundings.approval.clone_from(&limits.approval);
            let on_deleted = (!dry_run).then_some(tell);
            let settle = async |stop: &_| {
                (surroundings.settle(&clouds.aws, &record, on_deleted, stop)).await
            };
            let (settled, ending) = limits.run(settle).await;
            // What waits for the user's word is a leak. Anything else, a second run may yet delete.
            let has_failed = settled.iter().any(|it| it.has_failed);
            let phase = Phase {
                items: Item::found(None, settled),
                ..Phase::since(started, PhaseName::Infrastructure, limits.budget, ending)
            };
            let exit = match phase.exit() {
                Exit::Leaked if has_failed => Exit::Failed,
                exit => exit,
            };
            Ok(Report::of_phase(command, dry_run, exit, phase))
        };
        let setting = Setting {
            clouds: &clouds,
            engine: None,
            permissions: Default::default(),
            asks: false,
        };
        procedure.follow(setting, pass).await
    }
}

pub async fn infra(Infra::Aws(args): Infra) -> Result {
    if args.components.storage.is_some() {
        ui::note(
            "warning: as in hypershift, the --aws-creds.COMPONENT files are not used, and the SDK's chain signs in",
        );
    }
    args.common.destroy(Some(&args)).await
}

pub async fn iam(Iam::Aws(args): Iam) -> Result {
    args.destroy(None).await
}
