//! Which cloud can speak for a cluster.

use std::sync::Arc;

use downshift_core::cloud::{Access, Cloud};
use downshift_core::model::Identity;

pub trait Clouds: Send + Sync {
    /// Sends no request, so the credentials may yet turn out not to work.
    fn of(&self, cluster: &Identity) -> Result<Arc<dyn Cloud>, NoCloud>;
}

/// Why a cluster's cloud cannot be asked.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NoCloud {
    #[error("{0}")]
    Unavailable(String),
    /// Credentials were given, and are the wrong ones.
    #[error("{0}")]
    Mistake(String),
}

impl NoCloud {
    pub fn is_mistake(&self) -> bool {
        matches!(self, Self::Mistake(_))
    }
}

/// A cluster's cloud, as far as a run knows it.
#[derive(Clone)]
pub(crate) struct Connection {
    pub cloud: Result<Arc<dyn Cloud>, String>,
    /// Whether the cloud speaks for the cluster's machines; if not, their provider's word counts.
    /// `None` until credentials that are slow to find have been tried.
    pub sees_machines: Option<bool>,
}

impl Connection {
    pub fn new(clouds: &dyn Clouds, cluster: &Identity) -> Self {
        let cloud = clouds.of(cluster).map_err(|why| why.to_string());
        let is_slow = cloud.as_ref().is_ok_and(|it| it.signs_in_slowly());
        Self {
            sees_machines: (!is_slow).then_some(cloud.is_ok()),
            cloud,
        }
    }

    pub async fn signed_in(clouds: &dyn Clouds, cluster: &Identity) -> Self {
        let mut cloud = clouds.of(cluster).map_err(|why| why.to_string());
        let access = match &cloud {
            Ok(cloud) => cloud.access(cluster).await,
            Err(why) => Access::None(why.clone()),
        };
        let sees_machines = Some(matches!(access, Access::Full));
        if let Access::None(why) = access {
            cloud = Err(why);
        }
        Self {
            cloud,
            sees_machines,
        }
    }

    pub fn cloud(&self) -> Option<&dyn Cloud> {
        self.cloud.as_deref().ok()
    }

    pub fn cloud_of_machines(&self) -> Option<&dyn Cloud> {
        self.cloud().filter(|_| self.sees_machines == Some(true))
    }

    pub fn why_none(&self) -> Option<&str> {
        self.cloud.as_ref().err().map(String::as_str)
    }
}
