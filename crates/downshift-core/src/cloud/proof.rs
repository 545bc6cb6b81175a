//! The proofs. Each names its resource, and is made only here, from a cloud's answer.

use jiff::{SignedDuration, Timestamp};

use super::Owner;
use crate::cloud::{Cloud, Evidence, Recheck, Removal, Sighting, Survey};
use crate::model::ClusterName;
use crate::resource::{CloudId, Resource};

/// Permission to delete one resource, as it was when it was read. Deleting uses it up.
///
/// ```
/// # use downshift_core::cloud::{self, Cloud, Ownership, Recheck};
/// async fn once(cloud: &dyn Cloud, owned: Ownership, recheck: Recheck<'_>) {
///     cloud::delete(cloud, owned, recheck).await;
/// }
/// ```
///
/// It cannot be used twice, or copied:
///
/// ```compile_fail,E0382
/// # use downshift_core::cloud::{self, Cloud, Ownership, Recheck};
/// async fn twice(cloud: &dyn Cloud, owned: Ownership, recheck: Recheck<'_>) {
///     cloud::delete(cloud, owned, recheck).await;
///     cloud::delete(cloud, owned, recheck).await;
/// }
/// ```
///
/// ```compile_fail,E0599
/// # use downshift_core::cloud::Ownership;
/// fn copy(owned: Ownership) -> Ownership { owned.clone() }
/// ```
///
/// It cannot be forged, or moved to another resource:
///
/// ```compile_fail,E0451
/// # use downshift_core::{cloud::Ownership, model::ClusterName, resource::Resource};
/// fn forge(resource: Resource, cluster: (ClusterName, String)) -> Ownership {
///     Ownership { resource, etag: None, cluster }
/// }
/// ```
///
/// ```compile_fail,E0616
/// # use downshift_core::{cloud::Ownership, resource::Resource};
/// fn aim(owned: &mut Ownership, other: Resource) { owned.resource = other; }
/// ```
#[derive(Debug)]
pub struct Ownership {
    resource: Resource,
    etag: Option<String>,
    cluster: (ClusterName, String),
}

impl Ownership {
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    pub fn etag(&self) -> Option<&str> {
        self.etag.as_deref()
    }

    /// The name and the infraID of the cluster whose it is.
    pub fn cluster(&self) -> (&ClusterName, &str) {
        (&self.cluster.0, &self.cluster.1)
    }
}

/// One answer that there is no such resource.
///
/// ```compile_fail,E0423
/// # use downshift_core::{cloud::NotFound, resource::Resource};
/// fn forge(resource: Resource) -> NotFound { NotFound(resource) }
/// ```
#[derive(Debug)]
pub struct NotFound(pub(super) Resource);

impl NotFound {
    /// Decides on an unbroken run of not-founds by the times of its first and its last.
    pub fn into_absence(self, first: Timestamp, last: Timestamp) -> Option<Absence> {
        let Resource { id, since, .. } = self.0;
        let is_old = since.is_some_and(|since| last.duration_since(since) >= Absence::YOUNG_FOR);
        let is_confirmed = last.duration_since(first) >= Absence::SECOND_READ_AFTER;
        (is_old || is_confirmed).then_some(Absence(Some(id)))
    }
}

/// Proof that one resource does not exist. [`Findings`](super::Findings) takes it for no other.
///
/// ```compile_fail,E0423
/// # use downshift_core::{cloud::Absence, resource::CloudId};
/// fn forge(id: CloudId) -> Absence { Absence(Some(id)) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Absence(Option<CloudId>);

impl Absence {
    /// The cloud replicates lazily, so for this long one not-found is not enough.
    pub const YOUNG_FOR: SignedDuration = SignedDuration::from_mins(10);
    pub const SECOND_READ_AFTER: SignedDuration = SignedDuration::from_secs(1);

    /// For a forecast, which acts on nothing.
    pub(crate) fn assumed() -> Self {
        Self(None)
    }

    pub(super) fn is_of(&self, id: &CloudId) -> bool {
        self.0.as_ref().is_none_or(|own| own == id)
    }
}

#[derive(Debug)]
pub enum Inspection {
    Ours(Ownership, Box<Evidence>),
    NotFound(NotFound),
    /// Anything that proves neither.
    Other(Sighting),
}

impl Inspection {
    /// Adds the checks that hold on every cloud to those of the adapter.
    pub(super) fn of(sighting: Sighting, owner: &Owner, resource: &Resource) -> Self {
        let resource = resource.clone();
        match (sighting, owner.contested()) {
            (Sighting::NotFound, _) => Self::NotFound(NotFound(resource)),
            (Sighting::Ours(_), Some(why)) => Self::Other(Sighting::Refused(why)),
            (Sighting::Ours(evidence), None) => {
                let cluster = owner.cluster();
                let proof = Ownership {
                    resource,
                    etag: evidence.etag.clone(),
                    cluster: (cluster.name.clone(), cluster.infra_id.clone()),
                };
                Self::Ours(proof, Box::new(evidence))
            }
            (other, _) => Self::Other(other),
        }
    }
}

pub async fn inspect(cloud: &dyn Cloud, owner: &Owner, resource: &Resource) -> Inspection {
    Inspection::of(cloud.inspect(owner, resource).await, owner, resource)
}

/// Its one not-found proves an old group absent. A young one is left to [`inspect`].
pub async fn survey(
    cloud: &dyn Cloud,
    owner: &Owner,
    guarded: &[Resource],
    asked: Timestamp,
) -> Survey {
    let mut survey = cloud.survey(owner, guarded).await;
    let home = owner.cluster().rules().home(owner.cluster());
    survey.absent_home = (home.filter(|_| survey.home_not_found))
        .and_then(|home| Some(home.id.clone()).zip(NotFound(home).into_absence(asked, asked)));
    survey
}

/// The cloud's word that it has deleted a resource. Only a read turns it into a proof.
///
/// ```compile_fail,E0423
/// # use downshift_core::{cloud::Accepted, resource::Resource};
/// fn forge(resource: Resource) -> Accepted { Accepted(resource) }
/// ```
#[derive(Debug)]
pub struct Accepted(Resource);

impl Accepted {
    pub async fn confirm(self, cloud: &dyn Cloud) -> Option<NotFound> {
        cloud.is_gone(&self.0).await.then_some(NotFound(self.0))
    }
}

#[derive(Debug)]
pub enum Deletion {
    Absent(Absence),
    Accepted(Accepted),
    NotFound(NotFound),
    /// Anything that shows neither.
    Other(Removal),
}

pub async fn delete(cloud: &dyn Cloud, proof: Ownership, recheck: Recheck<'_>) -> Deletion {
    let resource = proof.resource.clone();
    match cloud.delete(proof, recheck).await {
        Removal::Done => Deletion::Absent(Absence(Some(resource.id))),
        Removal::NotFound => Deletion::NotFound(NotFound(resource)),
        Removal::Accepted => Deletion::Accepted(Accepted(resource)),
        other => Deletion::Other(other),
    }
}
