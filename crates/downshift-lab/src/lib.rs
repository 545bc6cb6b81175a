//! A real control plane, stand-in controllers and an auditor to test downshift against.
//!
//! The lab knows nothing of the product's code: it runs the binary and checks what happened.
//!
//! ```no_run
//! use downshift_lab::{ClusterSpec, Incident, Scene};
//!
//! let scene = Scene::new();
//! let stuck = scene.create(ClusterSpec::new("stuck").incident(Incident::VaultDeleted).deleting());
//! let _healthy = scene.create(ClusterSpec::new("healthy"));
//!
//! let downshift = scene.product("target/debug/downshift");
//! let outcome = downshift.run("unstick stuck -n {ns} --azure-creds {creds}");
//! downshift.audit(outcome.assert_code(0), [&stuck]).assert_clean();
//! ```

mod audit;
mod aws;
mod cluster;
mod control_plane;
mod crash;
mod crowd;
mod dump;
mod egress;
mod grants;
mod hub;
mod install;
mod issuer;
mod kube;
mod lab;
mod ledger;
pub mod names;
mod orphan;
mod pod;
mod product;
mod python;
mod relay;
mod release;
mod remnant;
mod scene;
mod standin;
mod tether;
mod upstream;
mod wait;

pub use audit::{Audit, Counts, Finding, Promise, Report, Request};
pub use aws::{
    AWS_QUOTAS, AWS_REGION, Account, AwsCall, AwsDelays, AwsFault, AwsKind, AwsLayout, AwsPurpose,
    AwsQuota, AwsRequest, AwsResource, AwsService, Estate, Gateway, Intruder, Launch, LookAlikes,
    OIDC_BUCKET, Shared, moto_python,
};
pub use cluster::{
    Asset, AssetKind, CloudResource, Cluster, ClusterSpec, DNS_GROUP, DNS_ZONE, Identity, Incident,
    Layout, MANAGEMENT_GROUP, Machine, Platform, Purpose, Snapshot,
};
pub use control_plane::crds::Capi;
pub use control_plane::tool;
pub use crash::{Drill, Followed, Write};
pub use downshift_emulator as emulator;
pub use dump::DumpStyle;
pub use egress::{Proxy, Recorder};
pub use grants::Grant;
pub use hub::{Fault, Hub, Managed, WORK_SECRET};
pub use issuer::Issuer;
pub use kube::{CapiVersion, Kind, Object, Ref};
pub use lab::{Lab, Options};
pub use ledger::record_in;
pub use orphan::Orphan;
pub use pod::Pod;
pub use product::{Outcome, Product, Running};
pub use python::python_with;
pub use relay::{Cut, Relay, Route};
pub use release::Release;
pub use remnant::Remnant;
pub use rustix::process::Signal;
pub use scene::Scene;
pub use standin::StandIn;
pub use wait::wait_until;
