use std::path::PathBuf;

use clap::ValueEnum;
use jiff::SignedDuration;
use url::Url;

use crate::args::values::{self, Switch};
use crate::args::{AccessArgs, kubernetes_name, reword};
use crate::controller::LogArgs;
use crate::exit::{Exit, Failure, Result};
use crate::prober::{Check, Gate, Release};
use crate::signal::stop_on_signal;

/// Wait for a guest API server, with a deadline and a release on deletion
///
/// A drop-in for HyperShift's init container of the same name: it asks once a second until the target
/// answers 2XX and every further check passes.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
#[command(mut_args = reword("as_user", "The user or service account to impersonate in the guest"))]
#[command(mut_args = reword("request_timeout", "How long one request to the guest may take with its retries; 0 means the default [default: 10s]"))]
pub struct Args {
    /// The URL to probe. Its certificate is not checked
    #[arg(long, value_name = "URL")]
    target: String,
    /// The guest's kubeconfig, which --required-api and the --wait-for flags need
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    access: AccessArgs,
    /// Wait until this API is served; may be repeated
    #[arg(long, value_name = "GROUP,VERSION,KIND", value_parser = Check::served)]
    required_api: Vec<Check>,
    /// Wait until the Infrastructure `cluster` has its name
    #[arg(long, switch = false)]
    wait_for_infrastructure_resource: bool,
    /// Wait until these pods have gone, or have been terminating for ten minutes
    #[arg(long, value_name = "NAMESPACE/LABEL=VALUE", value_parser = Check::pods_gone)]
    wait_for_labeled_pods_gone: Option<Check>,
    /// Wait until this ClusterRoleBinding exists
    #[arg(long, value_name = "NAME")]
    wait_for_cluster_rolebinding: Option<String>,

    /// Stop waiting after this long; 0s waits for ever
    #[arg(long, value_name = "DURATION", env = "DOWNSHIFT_PROBER_TIMEOUT", default_value = "0s", value_parser = values::duration)]
    timeout: SignedDuration,
    /// What to do when --timeout is reached
    #[arg(
        long,
        value_name = "WHAT",
        env = "DOWNSHIFT_PROBER_ON_TIMEOUT",
        value_enum,
        default_value = "fail"
    )]
    on_timeout: OnTimeout,
    /// Open the gate once the namespace's CAPI Cluster or HostedControlPlane is deleting
    #[arg(long, env = "DOWNSHIFT_PROBER_RELEASE_ON_DELETION", switch = false)]
    release_on_deletion: bool,
    /// The management cluster's kubeconfig, for --release-on-deletion [default: the pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    management_kubeconfig: Option<PathBuf>,
    /// The control-plane namespace, for --release-on-deletion [default: the pod's, or the context's]
    #[arg(short, long, value_parser = kubernetes_name)]
    namespace: Option<String>,
    #[command(flatten)]
    logs: LogArgs,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum OnTimeout {
    /// Exit 1, so that the kubelet starts the prober again
    Fail,
    /// Exit 0, so that the pod starts
    Proceed,
}

/// Not clap's to parse: it would quote the value, with any password in it.
fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| {
            Failure::bad_input(
                "--target is not valid; write a URL such as https://kube-apiserver:6443/readyz",
            )
        })
}

impl Args {
    fn checks(&self) -> Vec<Check> {
        let binding = self.wait_for_cluster_rolebinding.clone();
        let others = [
            (self.wait_for_infrastructure_resource).then_some(Check::Infrastructure),
            self.wait_for_labeled_pods_gone.clone(),
            (binding.filter(|name| !name.is_empty())).map(Check::ClusterRoleBinding),
        ];
        let apis = self.required_api.iter().cloned();
        apis.chain(others.into_iter().flatten()).collect()
    }
}

pub async fn run(args: Args) -> Result {
    // As a container's first process it would otherwise ignore SIGTERM.
    let stop = stop_on_signal()?;
    args.logs.start();
    let kubeconfig = args.kubeconfig.as_deref();
    let mut gate = Gate::new(
        http_url(&args.target)?,
        kubeconfig,
        args.access.access(),
        args.checks(),
    )
    .await?;
    let release = match args.release_on_deletion {
        true => Release::new(args.management_kubeconfig.as_deref(), args.namespace).await?,
        false if args.management_kubeconfig.is_some() || args.namespace.is_some() => {
            tracing::warn!(
                "--management-kubeconfig and --namespace have no effect without --release-on-deletion"
            );
            None
        }
        false => None,
    };
    let released = async {
        match &release {
            Some(release) => release.wait().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = gate.wait() => tracing::info!("every check has passed"),
        object = released => tracing::info!("{object} is being deleted; opening the gate"),
        () = tokio::time::sleep(args.timeout.unsigned_abs()), if args.timeout.is_positive() => {
            let late = format!("not available after {:#}: {}", args.timeout, gate.obstacle);
            match args.on_timeout {
                OnTimeout::Fail => return Err(Failure::failed(late)),
                OnTimeout::Proceed => tracing::warn!("{late}; opening the gate"),
            }
        }
        () = stop.cancelled() => return Err(Failure::failed("stopped by a signal")),
    }
    Ok(Exit::Done)
}
