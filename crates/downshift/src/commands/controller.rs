use std::net::SocketAddr;
use std::num::NonZeroU16;
use std::time::Duration;

use clap::ValueEnum;
use downshift_core::plan::{Policy, Rung};
use downshift_kube::{Kube, Lease};
use jiff::SignedDuration;
use tokio::net::TcpListener;

use crate::args::values;
use crate::args::{CloudArgs, DataArgs, KubeArgs, ScopeArgs, StallArgs, kubernetes_name};
use crate::controller::{self, Controller, Endpoints, LogArgs, Settings, Shard};
use crate::credentials;
use crate::engine::Engine;
use crate::exit::{Exit, Failure, Result};
use crate::signal::stop_on_signal;

/// Publish each deletion's progress, and finish stuck ones unattended
///
/// Keeps the conditions HostedClusterDeleting and HostedClusterDeletionBlocked on every
/// HostedCluster, with Events and metrics. It acts only on clusters that are already deleting and on
/// the ledger, never forces, and never deletes a resource group.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The strongest remedy that it may use
    #[arg(long, value_name = "RUNG", value_enum, default_value = "finish")]
    remedies: Remedies,
    /// Release a machine that downshift cannot delete, into the ledger, once its provider has been failing or down for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = above_zero)]
    orphan_after: Option<SignedDuration>,
    #[command(flatten)]
    data: DataArgs,
    #[command(flatten)]
    stall: StallArgs,
    /// How many clusters are read and written at once; those that wait do not count
    #[arg(long, value_name = "N", default_value = "16")]
    concurrency: NonZeroU16,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Serve /healthz, /readyz and /metrics here, such as 0.0.0.0:8080 [default: nowhere]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// The Lease, in the ledger's namespace [default: downshift-controller, with a suffix for each -n and -l]
    #[arg(long, value_name = "NAME", value_parser = kubernetes_name)]
    lease_name: Option<String>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    lease_duration: Duration,
    #[command(flatten)]
    cloud: CloudArgs,
    #[command(flatten)]
    kube: KubeArgs,
    #[command(flatten)]
    logs: LogArgs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Remedies {
    /// Only publish, and keep the ledger
    None,
    /// Also undo what keeps a controller from acting
    Repair,
    /// Also do a controller's work, and settle leaks
    Finish,
}

fn above_zero(text: &str) -> Result<SignedDuration, String> {
    let duration = Some(values::duration(text)?).filter(SignedDuration::is_positive);
    duration.ok_or_else(|| "write a time above zero, or leave the flag out".to_owned())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let sensible = Duration::from_secs(2)..=Duration::from_hours(1);
    let duration = Some(values::duration(text)?.unsigned_abs()).filter(|it| sensible.contains(it));
    duration.ok_or_else(|| "write a time from 2s to 1h".to_owned())
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        if self.orphan_after.is_some() && self.remedies != Remedies::Finish {
            return Err(Failure::bad_input(
                "--orphan-after releases only what downshift has tried to delete; use it with --remedies finish",
            ));
        }
        let selector = self.scope.selector.as_deref().unwrap_or_default().parse();
        if self.data.delete_guest_data && self.remedies != Remedies::Finish {
            return Err(Failure::bad_input(
                "below --remedies finish nothing in the cloud is deleted; drop --delete-guest-data",
            ));
        }
        Ok(Settings {
            shard: Shard {
                namespace: self.scope.namespace.clone(),
                selector: selector.map_err(|why| Failure::bad_input(format_args!("-l: {why}")))?,
            },
            policy: Policy {
                ceiling: match self.remedies {
                    Remedies::None => Rung::Wait,
                    Remedies::Repair => Rung::Repair,
                    Remedies::Finish => Rung::Finish,
                },
                orphan_after: self.orphan_after,
                ..Policy::PLAIN
            },
            stall_after: self.stall.stall_after,
        })
    }
}

async fn listen(address: SocketAddr, endpoints: Endpoints) -> Result<()> {
    let refused = |error| {
        Failure::bad_input(format_args!(
            "cannot listen on {address}: {error}; choose another --listen"
        ))
    };
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    let address = listener.local_addr().map_err(refused)?;
    tracing::info!(%address, "listening");
    tokio::spawn(controller::serve(listener, endpoints));
    Ok(())
}

pub async fn run(args: Args) -> Result {
    let (settings, clouds) = (args.settings()?, args.cloud.load()?);
    let stop = stop_on_signal()?;
    args.logs.start();
    let endpoints = Endpoints::default();
    if let Some(address) = args.listen {
        listen(address, endpoints.clone()).await?;
    }
    let start = async {
        let kube = Kube::connect(&args.kube.target()?).await?;
        if kube.require_hypershift().is_err() {
            tracing::warn!("this cluster does not serve HostedClusters; waiting until it does");
        }
        crate::audit::identify(&kube).await;
        let concurrency = args.concurrency.get().into();
        Ok::<_, Failure>(Engine::start(kube, &args.kube.ledger, clouds, concurrency).await)
    };
    let Some(engine) = stop.run_until_cancelled(start).await.transpose()? else {
        return Ok(Exit::Done);
    };

    args.data.apply(&engine);
    tokio::spawn(credentials::follow(
        engine.clouds.clone(),
        engine.kube.clone(),
    ));

    let name = (args.lease_name.clone()).unwrap_or_else(|| settings.shard.lease_name());
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "downshift".to_owned());
    let namespace = engine.ledger.namespace();
    let lease = Lease::new(&engine.kube, namespace, &name, &host, args.lease_duration);
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        remedies = ?args.remedies,
        lease = name,
        identity = lease.identity(),
        "started"
    );
    let controller = endpoints.get_or_init(|| Controller::new(engine, settings));
    controller.clone().run(lease, &stop).await?;
    tracing::info!("stopped");
    Ok(Exit::Done)
}
