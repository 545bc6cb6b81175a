//! Kills the product at an exact write, from outside it.
//!
//! ```text
//! product ─> proxy ──────────> turnstile ─> API server
//!         ├> emulator's hooks ─┤         ├> ARM
//!         └> AWS gateway ──────┘         └> moto
//! ```
//!
//! Writes pass the turnstile one at a time. The fatal one takes effect and its reply is held back
//! until the process is dead. No later write has any effect.

mod drill;
mod proxy;
mod turnstile;

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use downshift_emulator::{Method, Principal, When};

use crate::aws::WriteGate;
use crate::wait::PATIENCE;
use crate::{AwsCall, Outcome, Product, Scene};
pub use drill::Drill;
pub(crate) use proxy::Proxy;
pub(crate) use turnstile::Turnstile;

const CLOUD_WRITES: [Method; 3] = [Method::DELETE, Method::PUT, Method::PATCH];

/// A write that the API server, ARM or AWS answered, whether or not it agreed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Write {
    pub in_cloud: bool,
    /// On AWS, the action.
    pub method: String,
    /// On AWS, the resources that it named.
    pub path: String,
    /// Without its digits, so that a write which differs only in times and versions is the same.
    pub body: String,
    pub status: u16,
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.method, self.path, self.status)
    }
}

/// A run whose writes were followed.
#[derive(Clone, Debug)]
pub struct Followed {
    pub outcome: Outcome,
    /// In order. If it was killed, the last is the fatal one.
    pub writes: Vec<Write>,
}

impl Followed {
    pub fn was_killed(&self) -> bool {
        self.outcome.code.is_none()
    }
}

impl Product<'_> {
    /// Runs it to its end, or sends SIGKILL after the first write that `is_fatal` accepts.
    #[track_caller]
    pub fn run_until(&self, line: &str, mut is_fatal: impl FnMut(&Write) -> bool) -> Followed {
        let scene = self.scene;
        let turnstile = Arc::new(Turnstile::default());
        let proxy = scene.must(Proxy::open(scene, turnstile.clone()));
        let kubeconfig = scene.write_file("proxy.kubeconfig", proxy.kubeconfig());
        let principal = follow_cloud(scene, &turnstile);
        scene.sign_in_as(&principal);
        scene.aws().set_gate(Some(turnstile.clone()));

        let running = self.kubeconfig(&kubeconfig).spawn(line);
        let mut writes = Vec::new();
        let mut deadline = Instant::now() + PATIENCE;
        let outcome = loop {
            match turnstile.answered() {
                Some(write) => {
                    let ends = is_fatal(&write);
                    writes.push(write);
                    if ends {
                        break running.kill();
                    }
                    turnstile.let_reply();
                    deadline = Instant::now() + PATIENCE;
                }
                None if running.has_ended() => break running.wait(),
                None => assert!(
                    Instant::now() < deadline,
                    "no write for {PATIENCE:?}: {}",
                    running.kill()
                ),
            }
        };
        turnstile.close();
        scene.aws().set_gate(None);
        scene.sign_in_as(scene.principal());
        Followed { outcome, writes }
    }
}

/// A principal for one run, so that a dead run's late request is not taken for the next one's.
fn follow_cloud(scene: &Scene, turnstile: &Arc<Turnstile>) -> Principal {
    let name = format!("downshift-{}", scene.commands.lock().len());
    let principal = scene.azure().owner(&name);
    for method in CLOUD_WRITES {
        let when = When::any().method(method.clone()).by(&principal);
        let entrance = turnstile.clone();
        scene.azure().before(when.clone(), move || {
            if !entrance.enter() {
                // The emulator drops a request whose hook unwinds. Unlike a panic, this is silent.
                std::panic::resume_unwind(Box::new(()));
            }
        });
        let (exit, azure, name) = (turnstile.clone(), scene.azure().clone(), name.clone());
        scene.azure().after(when, move || {
            let mut journal = azure.journal().into_iter();
            let entry =
                journal.rfind(|it| it.method == method && it.principal.as_ref() == Some(&name));
            exit.leave(Write {
                in_cloud: true,
                method: method.to_string(),
                status: entry.as_ref().and_then(|it| it.status).unwrap_or_default(),
                path: entry.map(|it| it.path).unwrap_or_default(),
                body: String::new(),
            });
        });
    }
    principal
}

impl WriteGate for Turnstile {
    fn admit(&self) -> bool {
        self.enter()
    }

    fn report(&self, call: &AwsCall) {
        self.leave(Write {
            in_cloud: true,
            method: call.action.clone(),
            path: [&call.ids[..], &call.parts].concat().join(" "),
            body: String::new(),
            status: call.status,
        });
    }
}
