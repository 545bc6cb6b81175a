//! The Azure crate against the emulator, over HTTPS.

mod audit;
mod certificates;
mod cloud;
mod deleting;
mod foresight;
mod limits;
mod ownership;
mod permissions;
mod polling;
mod reading;
mod routes;
mod setup;
mod signing_in;
mod sweep_dns;
mod sweep_evidence;
mod sweep_groups;
mod sweep_services;
mod sweep_world;
