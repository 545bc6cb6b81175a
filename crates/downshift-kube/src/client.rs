//! The connection to a management cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::Kind;
use kube::{Client, Config};
use serde::de::DeserializeOwned;

use crate::catalog::Catalog;
use crate::{KubeError, Target, foresight, kubeconfig, transport};

pub(crate) const FIELD_MANAGER: &str = "downshift";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Kube {
    pub(crate) client: Client,
    pub(crate) catalog: Arc<Catalog>,
    server: Arc<str>,
    pub(crate) user: Arc<tokio::sync::OnceCell<Option<String>>>,
    /// Whether [`Self::send`] makes every write a server-side dry run.
    pub(crate) is_rehearsal: bool,
}

impl Kube {
    /// Connects, and discovers which of the kinds that deletion involves are installed.
    pub async fn connect(target: &Target) -> Result<Self, KubeError> {
        let unusable = |why: String| {
            KubeError::Setup(format!(
                "cannot use the kubeconfig: {why}; check --kubeconfig and --context"
            ))
        };
        let config = kubeconfig::load(target).await;
        let mut config = config.map_err(|error| unusable(error.to_string()))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let url = &config.cluster_url;
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let server = format!("{}{port}", url.host().unwrap_or_default());
        let client = transport::client(config).map_err(|error| unusable(error.to_string()))?;
        let kube = Self::over(client, &server);
        kube.discover().await.map_err(|error| match error {
            KubeError::Setup(_) | KubeError::Forbidden(_) => error,
            _ => KubeError::Setup(format!(
                "cannot reach a Kubernetes API server at {}: {error}; check --kubeconfig and --context",
                kube.server
            )),
        })?;
        Ok(kube)
    }

    /// By the default kubeconfig. One that names a cluster which cannot be asked is an error.
    pub async fn management_cluster_if_any() -> Result<Option<Self>, KubeError> {
        let target = Target::default();
        if kubeconfig::load(&target)
            .await
            .is_err_and(|it| it.names_no_cluster())
        {
            return Ok(None);
        }
        let kube = Self::connect(&target).await?;
        Ok(kube.catalog.locate(&Kind::HOSTED_CLUSTER)?.map(|_| kube))
    }

    pub(crate) fn over(client: Client, server: &str) -> Self {
        Self {
            client,
            catalog: Arc::default(),
            server: server.into(),
            user: Arc::default(),
            is_rehearsal: false,
        }
    }

    /// The same connection, on which nothing that [`Self::send`] sends is stored.
    pub(crate) fn rehearsal(&self) -> Self {
        Self {
            is_rehearsal: true,
            ..self.clone()
        }
    }

    /// On the wrong cluster everything looks deleted already.
    pub fn require_hypershift(&self) -> Result<(), KubeError> {
        match self.catalog.locate(&Kind::HOSTED_CLUSTER)? {
            Some(_) => Ok(()),
            None => Err(KubeError::Setup(format!(
                "{} does not serve HostedClusters; point --kubeconfig or --context at the management cluster",
                self.server
            ))),
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, KubeError> {
        let request = match self.is_rehearsal {
            true => foresight::as_dry_run(request)?,
            false => request,
        };
        // `Client::request` logs a body that it cannot parse, and a body may hold a secret.
        let text = timed(self.client.request_text(request)).await?;
        serde_json::from_str(&text).map_err(|error| {
            KubeError::Transient(format!(
                "the API server's answer is malformed at line {}",
                error.line()
            ))
        })
    }
}

/// A client for a kubeconfig's current context, whose server need not be up yet.
pub async fn client_of(kubeconfig: &Path) -> Result<Client, KubeError> {
    let target = Target {
        kubeconfig: Some(kubeconfig.to_owned()),
        context: None,
    };
    let config = kubeconfig::load(&target).await;
    transport::client(config.map_err(|error| KubeError::Setup(error.to_string()))?)
}

/// A client with the pod's ServiceAccount, if there is one.
pub fn client_in_pod() -> Option<Client> {
    transport::client(Config::incluster().ok()?).ok()
}

pub(crate) async fn timed<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, KubeError> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(answer) => Ok(answer?),
        Err(_) => Err(KubeError::Transient(
            "the API server did not answer in time".to_owned(),
        )),
    }
}
