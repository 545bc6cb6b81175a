//! The availability prober: the gate that waits for a guest API server, and its release on deletion.

mod checks;
mod release;

use std::path::Path;
use std::time::Duration;

use downshift_kube::{Access, KubeError, Target};
use kube::Client;
use url::Url;

pub use self::checks::Check;
pub use self::release::Release;
use crate::exit::{Failure, Result};

/// Upstream's pace, and its patience with the target.
const PAUSE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Gate {
    target: Url,
    http: reqwest::Client,
    guest: Option<(Client, Vec<Check>)>,
    /// What failed last.
    pub obstacle: String,
}

/// Reads a kubeconfig, and does not yet talk to its server, which need not be up.
async fn client(path: &Path, flag: &str, mut access: Access) -> Result<Client> {
    access.request_timeout.get_or_insert(REQUEST_TIMEOUT);
    let target = Target {
        kubeconfig: Some(path.to_owned()),
        context: None,
        access,
    };
    downshift_kube::client_of(&target).await.map_err(|why| {
        Failure::bad_input(format_args!(
            "cannot use the kubeconfig: {why}; check {flag}"
        ))
    })
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, KubeError> {
    Ok(request.await?)
}

impl Gate {
    pub async fn new(
        target: Url,
        kubeconfig: Option<&Path>,
        access: Access,
        checks: Vec<Check>,
    ) -> Result<Self> {
        let guest = match kubeconfig {
            Some(path) => Some((client(path, "--kubeconfig", access).await?, checks)),
            None if checks.is_empty() => None,
            None => {
                return Err(Failure::bad_input(
                    "--required-api and the --wait-for flags ask the guest API server; pass its --kubeconfig",
                ));
            }
        };
        // The probe sends no credentials and reads only the status, so any certificate will do.
        let http = reqwest::Client::builder()
            .tls_danger_accept_invalid_certs(true)
            .no_proxy()
            .timeout(PROBE_TIMEOUT)
            .build();
        Ok(Self {
            target,
            http: http.map_err(Failure::failed)?,
            guest,
            obstacle: "the target has not answered".to_owned(),
        })
    }

    /// Returns once every check has passed in one round.
    pub async fn wait(&mut self) {
        while let Err(why) = self.round().await {
            if why != self.obstacle {
                tracing::info!("waiting: {why}");
                self.obstacle = why;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn round(&self) -> Result<(), String> {
        let answer = self.http.get(self.target.clone()).send().await;
        let answer = answer.map_err(|error| {
            let error = anyhow::Error::new(error.without_url());
            format!("cannot reach the target: {}", error.root_cause())
        })?;
        if !answer.status().is_success() {
            return Err(format!("the target answers {}", answer.status()));
        }
        if let Some((client, checks)) = &self.guest {
            for check in checks {
                check.run(client).await?;
            }
        }
        Ok(())
    }
}
