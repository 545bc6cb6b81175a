//! A client with no identity of its own, which hands each request to the client for its subscription.
//!
//! Every request passes here, so no id in a spec, a status or the ledger can carry one subscription's
//! identity into another.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use async_trait::async_trait;
use downshift_core::cloud::Recheck;
use downshift_core::model::Identity;
use parking_lot::Mutex;

use super::pace::Pace;
use super::transport::{Request, Transport};
use super::wire::{Answer, Question, Wire};
use super::{Arm, ArmError, ErrorKind};
use crate::setup::Endpoints;

/// Says who may act in a subscription. It is asked for every request, so its answer may change.
#[async_trait]
pub trait Router: Send + Sync {
    /// The answer is a client from [`Arm::new`].
    async fn client_for(&self, subscription: &str) -> Result<Arm, ArmError>;
}

impl ArmError {
    /// A [`Router`]'s refusal.
    pub fn no_identity(why: &str) -> Self {
        Self::new(ErrorKind::WrongSubscription, "NoIdentity", why)
    }
}

struct Routes {
    router: Box<dyn Router>,
    /// The subscription of the cluster that it was made for.
    home: String,
    /// The router's latest answers, for questions that cannot wait.
    latest: Mutex<HashMap<String, Arm>>,
}

/// A transport, with those of its methods that need an identity sent on if it has routes.
pub(super) struct Switch {
    own: Transport,
    routes: Option<Routes>,
}

impl From<Transport> for Switch {
    fn from(own: Transport) -> Self {
        Self { own, routes: None }
    }
}

impl Deref for Switch {
    type Target = Transport;

    fn deref(&self) -> &Transport {
        &self.own
    }
}

impl Switch {
    /// The router's client for a subscription, or for the cluster's own. `None` with no routes.
    async fn choose(&self, subscription: Option<&str>) -> Result<Option<Arm>, ArmError> {
        let Some(routes) = &self.routes else {
            return Ok(None);
        };
        let subscription = subscription.unwrap_or(&routes.home);
        let arm = routes.router.client_for(subscription).await?;
        (routes.latest.lock()).insert(subscription.to_lowercase(), arm.clone());
        Ok(Some(arm))
    }

    fn of<'a>(&'a self, chosen: &'a Option<Arm>) -> &'a Transport {
        chosen.as_ref().map_or(&self.own, |it| &it.transport.own)
    }

    pub async fn send(&self, request: &Request<'_>) -> Result<Answer, ArmError> {
        let chosen = self.choose(Some(request.subscription)).await?;
        self.of(&chosen).send(request).await
    }

    pub async fn send_checked(
        &self,
        request: &Request<'_>,
        recheck: Option<Recheck<'_>>,
    ) -> Result<Answer, ArmError> {
        let chosen = self.choose(Some(request.subscription)).await?;
        self.of(&chosen).send_checked(request, recheck).await
    }

    pub async fn user(&self) -> Option<String> {
        self.of(&self.choose(None).await.ok()?).user().await
    }

    pub async fn object_id(&self) -> Option<String> {
        self.of(&self.choose(None).await.ok()?).object_id().await
    }

    fn last_chosen(&self, subscription: &str) -> Option<Arm> {
        let latest = self.routes.as_ref()?.latest.lock();
        latest.get(&subscription.to_lowercase()).cloned()
    }

    pub fn reads_left(&self, subscription: &str) -> f64 {
        (self.of(&self.last_chosen(subscription))).reads_left(subscription)
    }

    pub fn pace(&self, subscription: &str) -> Arc<Pace> {
        self.of(&self.last_chosen(subscription)).pace.clone()
    }
}

/// What a routed client has in place of a connection.
struct NoWire;

#[async_trait]
impl Wire for NoWire {
    async fn carry(&self, _: Question<'_>) -> Result<Answer, ArmError> {
        Err(ArmError::no_identity("no identity was chosen for it"))
    }
}

impl Arm {
    /// For the clusters in the subscription `home`.
    pub fn routed(router: impl Router + 'static, home: &str, endpoints: &Endpoints) -> Self {
        let routes = Routes {
            router: Box::new(router),
            home: home.to_owned(),
            latest: Mutex::default(),
        };
        Self {
            transport: Arc::new(Switch {
                own: Transport::over(Box::new(NoWire), endpoints.resource_manager.clone()),
                routes: Some(routes),
            }),
            versions: Arc::default(),
            sight: Arc::default(),
        }
    }

    pub(crate) fn is_routed(&self) -> bool {
        self.transport.routes.is_some()
    }

    /// Whether the cluster's spec has been edited to name another subscription than the one that
    /// the router was told of, which may be one that it is only a guest in.
    pub(crate) fn has_lost(&self, cluster: &Identity) -> bool {
        let both = (self.transport.routes.as_ref()).zip(cluster.location.azure.as_ref());
        both.is_some_and(|(it, site)| !it.home.eq_ignore_ascii_case(site.group.subscription()))
    }
}
