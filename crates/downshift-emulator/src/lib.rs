//! An emulator of Azure Resource Manager (ARM) and Entra, served over TLS on loopback.
//!
//! It shares no code with the product, so that it can check it. One [`Emulator`] serves many
//! [`Subscription`]s; settings, faults, quotas and the journal belong to each one alone.
//!
//! ```
//! use downshift_emulator::{ArmError, Emulator, Resource, When};
//!
//! let emulator = Emulator::start()?;
//! let azure = emulator.subscription();
//! azure.configure(|settings| settings.group_retry_after = Some(1));
//! let caller = azure.owner("caller");
//!
//! let disk = azure.add(Resource::disk("main", "worker_OSDisk"));
//! let nic = azure.add(Resource::nic("main", "worker-nic"));
//! let vm = azure.add(Resource::vm("main", "worker").os_disk(&disk).uses(&nic).tag("Name", "worker"));
//! azure.inject(When::delete(&nic).times(1), ArmError::NicReservedForAnotherVm);
//!
//! // Give a program `azure.environment(&caller)` and trust in `emulator.ca_pem()`, then read
//! // `azure.snapshot()`, `azure.journal()` and `azure.removals()`.
//! assert!(azure.exists(&vm));
//! # anyhow::Ok(())
//! ```
//!
//! A request is checked in this order: token, subscription, injected faults, quotas, roles,
//! the group, locks, the resource, the provider's own rules.

mod access;
mod certificates;
mod client;
mod clock;
mod deletion;
mod entra;
mod errors;
mod faults;
mod id;
mod journal;
mod lists;
mod message;
mod pins;
mod pipeline;
mod providers;
mod quota;
mod render;
mod resource;
mod route;
mod server;
mod settings;
mod subscription;
mod world;

pub use access::Role;
pub use axum::http::Method;
pub use client::{Client, Failure, Operation};
pub use entra::{Principal, SignInError};
pub use errors::ArmError;
pub use faults::{Fault, Injection, When};
pub use id::Kind;
pub use journal::{AnsweredBy, Existing, JournalEntry, Removal};
pub use message::Reply;
pub use quota::{Quota, Quotas};
pub use resource::{LockLevel, Record, Resource};
pub use server::Emulator;
pub use settings::{Latency, Settings};
pub use subscription::Subscription;
