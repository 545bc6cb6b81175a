//! The connection to a management cluster.

use std::sync::Arc;
use std::time::Duration;

use downshift_core::model::Kind;
use kube::{Client, Config};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::catalog::Catalog;
use crate::leftovers::SharedLists;
use crate::transport::{Contact, Transport};
use crate::{KubeError, Target, foresight, kubeconfig};

pub(crate) const FIELD_MANAGER: &str = "downshift";

#[derive(Clone)]
pub struct Kube {
    pub(crate) client: Client,
    pub(crate) catalog: Arc<Catalog>,
    server: Arc<str>,
    contact: Arc<Contact>,
    pub(crate) impersonated: Option<Arc<str>>,
    pub(crate) user: Arc<tokio::sync::OnceCell<Option<String>>>,
    pub(crate) leftovers: Arc<tokio::sync::Mutex<SharedLists>>,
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
        let loaded = kubeconfig::load(target).await;
        let (config, origin) = loaded.map_err(|error| unusable(error.to_string()))?;
        let url = &config.cluster_url;
        let port = url
            .port()
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let server = format!("{}{port}", url.host().unwrap_or_default());
        let impersonated = config.auth_info.impersonate.as_deref().map(Arc::from);
        let transport = Transport::new(config, origin, target.access.request_timeout);
        let transport = transport.map_err(|error| unusable(error.to_string()))?;
        transport.sign_in().await.map_err(|error| match error {
            KubeError::Setup(why) => unusable(why),
            _ => error,
        })?;
        let kube = Self {
            contact: transport.contact.clone(),
            impersonated,
            ..Self::over(transport.into_client(), &server)
        };
        kube.discover().await.map_err(|error| match error {
            KubeError::Setup(_) | KubeError::Forbidden(_) => error,
            KubeError::Transient(_) if kube.contact.was_made() => KubeError::Transient(format!(
                "the API server at {} was reached, but not read: {error}",
                kube.server
            )),
            _ => KubeError::Setup(format!(
                "cannot reach a Kubernetes API server at {}: {error}; check --kubeconfig and --context",
                kube.server
            )),
        })?;
        Ok(kube)
    }

    /// A kubeconfig that names a cluster which cannot be asked is an error.
    pub async fn management_cluster_if_any(target: &Target) -> Result<Option<Self>, KubeError> {
        if kubeconfig::load(target)
            .await
            .is_err_and(|it| it.names_no_cluster())
        {
            return Ok(None);
        }
        let kube = Self::connect(target).await?;
        Ok(kube.catalog.locate(&Kind::HOSTED_CLUSTER)?.map(|_| kube))
    }

    pub(crate) fn over(client: Client, server: &str) -> Self {
        Self {
            client,
            catalog: Arc::default(),
            server: server.into(),
            contact: Arc::default(),
            impersonated: None,
            user: Arc::default(),
            leftovers: Arc::default(),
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

    /// A server that is starting leaves kinds out of its discovery, so its no does not count.
    pub async fn is_management_cluster(&self) -> Result<bool, KubeError> {
        let kind = Kind::HOSTED_CLUSTER;
        self.discover_if_unknown(&kind).await?;
        Ok(self.catalog.locate(&kind)?.is_some())
    }

    /// Does `reading` unless the server stops answering, when each list would wait out its timeout in turn.
    pub async fn unless_silent<T>(&self, reading: impl Future<Output = T>) -> Result<T, KubeError> {
        tokio::select! {
            read = reading => Ok(read),
            why = self.falls_silent() => Err(why),
        }
    }

    /// Returns once a request has got no answer, and then neither has the simplest one. So it tells
    /// a server that hangs from a kind that does.
    async fn falls_silent(&self) -> KubeError {
        loop {
            self.contact.lost.notified().await;
            let mut request = http::Request::new(Vec::new().into());
            *request.uri_mut() = http::Uri::from_static("/version");
            if let Err(why) = ask(self.client.send(request)).await {
                return KubeError::Transient(format!("{} stopped answering: {why}", self.server));
            }
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, KubeError> {
        parse(&self.send_for_text(request).await?)
    }

    pub(crate) async fn send_for_text(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<String, KubeError> {
        let request = match self.is_rehearsal {
            true => foresight::as_dry_run(request)?,
            false => request,
        };
        ask(self.client.request_text(request)).await
    }
}

/// `Client::request` logs a body that it cannot parse, and a body may hold a secret.
pub(crate) fn parse<'a, T: Deserialize<'a>>(answer: &'a str) -> Result<T, KubeError> {
    serde_json::from_str(answer).map_err(|error| {
        KubeError::Transient(format!(
            "the API server's answer is malformed at line {}",
            error.line()
        ))
    })
}

/// A client whose server need not be up yet.
pub async fn client_of(target: &Target) -> Result<Client, KubeError> {
    let loaded = kubeconfig::load(target).await;
    let (config, origin) = loaded.map_err(|error| KubeError::Setup(error.to_string()))?;
    let transport = Transport::new(config, origin, target.access.request_timeout)?;
    transport.sign_in().await?;
    Ok(transport.into_client())
}

/// A client with the pod's ServiceAccount, if there is one.
pub fn client_in_pod(request_timeout: Duration) -> Option<Client> {
    let transport = Transport::new(Config::incluster().ok()?, None, Some(request_timeout));
    Some(transport.ok()?.into_client())
}

/// Awaits a request, and sorts its failure by whether trying again could help.
pub(crate) async fn ask<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T, KubeError> {
    Ok(call.await?)
}
