//! The real binary against a real control plane, checked by the lab's auditor.

use downshift_lab::{Product, Scene};

mod above;
mod above_reports;
mod audit_log;
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "aws")]
mod aws_borrowing;
#[cfg(feature = "aws")]
mod aws_by_flags;
#[cfg(feature = "aws")]
mod aws_controller;
#[cfg(feature = "aws")]
mod aws_deprovision;
#[cfg(feature = "aws")]
mod aws_exposure;
#[cfg(feature = "aws")]
mod aws_faults;
#[cfg(feature = "aws")]
mod aws_kills;
#[cfg(feature = "aws")]
mod aws_neighbours;
#[cfg(feature = "aws")]
mod aws_teardown;
#[cfg(feature = "aws")]
mod aws_traces;
#[cfg(feature = "aws")]
mod aws_untagged;
mod bad_input;
mod bystanders;
mod chaos;
mod chart;
mod command_line;
#[cfg(feature = "aws")]
mod conformance;
mod controller;
mod controller_faults;
mod controller_harness;
mod controller_ledger;
mod controller_remedies;
mod credentials;
mod data;
mod deprovision;
mod destroy;
mod diagnosis;
mod dns;
mod exposure;
mod force;
mod foresight;
mod history;
mod holds;
mod leaks;
mod least_rights;
mod ledger_size;
mod limits;
mod migration;
mod namesakes;
mod namespace_scan;
mod network;
mod operator_leftovers;
mod plan;
mod plan_file;
mod platforms;
mod private_link;
mod prober;
mod refused_writes;
mod report;
mod scan;
mod settings;
mod sharing;
mod stale_proofs;
mod support;
mod sweep;
mod terminal;
mod unstick;

fn downshift(scene: &Scene) -> Product<'_> {
    scene.product(env!("CARGO_BIN_EXE_downshift"))
}
