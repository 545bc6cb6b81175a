//! Each proof, on what Azure might say of a resource.

mod guest;
mod machines;
mod surroundings;

use downshift_core::azure::AzureSite;
use downshift_core::azure::types::*;
use downshift_core::model::ClusterName;
use serde_json::json;

use super::*;

const HOME: &str = "demo-demo-x7";
const OURS: &str = "sigs.k8s.io_cluster-api-provider-azure_cluster_demo-x7";
const THEIRS: &str = "SIGS.k8s.io_cluster-api-provider-azure_cluster_demo-x77";

fn group(name: &str) -> ArmId {
    ArmId::group("s", name).unwrap()
}

fn cluster(name: &str, home: &str) -> Identity {
    Identity {
        uid: Some(name.into()),
        infra_id: format!("{name}-x7"),
        cluster_id: format!("id-{name}"),
        base_domain: "example.test".into(),
        location: AzureSite::in_group(group(home)).into(),
        ..Identity::named(ClusterName::new("clusters", name))
    }
}

/// The cluster `demo`, at home in this group, and its neighbours.
fn demo(home: &str, neighbours: &[Identity]) -> Owner {
    Owner::new(&cluster("demo", home), neighbours)
}

fn alone() -> Owner {
    demo(HOME, &[])
}

fn with_housemate() -> Owner {
    demo(HOME, &[cluster("mate", HOME)])
}

/// Another cluster called `demo`.
fn namesake(home: &str) -> Identity {
    let name = ClusterName::new("other", "demo");
    Identity {
        name,
        ..cluster("namesake", home)
    }
}

fn at(id: ArmId) -> ArmResource {
    serde_json::from_value(json!({ "id": id })).unwrap()
}

fn found(kind: &str, name: &str) -> ArmResource {
    at(group(HOME).resource(kind, name).unwrap())
}

impl ArmResource {
    fn tagged(mut self, key: &str, value: &str) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    fn owned(self) -> Self {
        self.tagged(OURS, "owned")
    }

    fn with(self, properties: Value) -> Self {
        Self { properties, ..self }
    }

    fn moved_to(self, group: &ArmId) -> Self {
        let id = group
            .resource(&self.id.resource_type(), self.id.name())
            .unwrap();
        Self { id, ..self }
    }

    fn elsewhere(self) -> Self {
        self.moved_to(&group("elsewhere"))
    }
}

fn prove(
    owner: &Owner,
    role: Role,
    found: &ArmResource,
    links: &[ArmResource],
) -> Result<Vec<Resource>> {
    let resource = &Resource {
        id: found.id.clone().into(),
        role,
        holder: "a test".into(),
        since: None,
        found_through: None,
    };
    Claim {
        owner,
        resource,
        found,
        links,
    }
    .prove()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Outcome {
    Proved,
    Refused,
    Kept,
    Protected,
    Retained,
    Attached,
    Shared,
}
use Outcome::*;

fn outcome(proof: Result<Vec<Resource>>) -> Outcome {
    match proof.map_err(|sighting| *sighting) {
        Ok(_) => Proved,
        Err(Sighting::Refused(_)) => Refused,
        Err(Sighting::Kept(_)) => Kept,
        Err(Sighting::Protected(_)) => Protected,
        Err(Sighting::Retained(_)) => Retained,
        Err(Sighting::Attached(_)) => Attached,
        Err(Sighting::Shared) => Shared,
        Err(other) => panic!("{other:?}"),
    }
}

#[track_caller]
fn check<const N: usize>(owner: &Owner, role: Role, cases: [(ArmResource, Outcome); N]) {
    for (found, expected) in cases {
        assert_eq!(
            outcome(prove(owner, role, &found, &[])),
            expected,
            "{role:?} {found:?}"
        );
    }
}
