//! Judges one blocker: is it moving, and if not, why not?

mod control_plane;
mod machine;
mod operator;
mod owed;

use jiff::{SignedDuration, Timestamp};

use super::cause::{Cause, CauseCode};
use super::health::{Fitness, fitness_of};
use super::phase::namespace_details;
use super::progress::{Clock, quiet_for};
use super::tree::{Blocker, Obstacle};
use crate::finalizer::Controller;
use crate::model::{Kind, Layer, Object, ObjectRef, ProviderSpec, names};
use crate::view::View;

#[derive(Debug, Clone, PartialEq)]
pub enum Standing {
    Moving,
    /// Someone asked for this wait, as the text says.
    Deliberate(String),
    /// Nothing for `stall_after`, in a step that can rightly take longer.
    Slow,
    Stuck(Box<Cause>),
}

impl Standing {
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Stuck(cause) => Some(cause),
            _ => None,
        }
    }
}

/// Multiples of `stall_after` before a slow step is called stuck.
const CLOUD_WORK: i32 = 5;
const UNDATED: i32 = 15;

pub struct Analyzer<'v, 'a> {
    view: &'v View<'a>,
    clock: Clock,
    quiet: SignedDuration,
    provider_busy: bool,
}

impl<'v, 'a> Analyzer<'v, 'a> {
    pub fn new(view: &'v View<'a>, clock: Clock) -> Self {
        Self {
            view,
            clock,
            quiet: quiet_for(view, &clock),
            provider_busy: view
                .layer(Layer::ProviderMachine)
                .iter()
                .any(|o| in_flight(o)),
        }
    }

    pub fn fitness(&self, controller: Controller) -> Fitness<'a> {
        fitness_of(self.view, controller, &self.clock)
    }

    /// Since when the blocker's controller has had the chance to act on it.
    pub fn chance_since(&self, blocker: &Blocker) -> Option<Timestamp> {
        let controller = blocker
            .controller()
            .and_then(|controller| self.fitness(controller).since);
        blocker.object.deleting_since.max(controller)
    }

    fn elapsed(&self, since: Option<Timestamp>) -> SignedDuration {
        since.map_or(SignedDuration::MAX, |since| {
            self.clock.now.duration_since(since)
        })
    }

    fn stalled(&self, blocker: &Blocker, factor: i32) -> bool {
        let quiet = self.quiet.min(self.elapsed(self.chance_since(blocker)));
        quiet >= self.clock.stall_after.saturating_mul(factor)
    }

    fn stuck_on(
        &self,
        blocker: &Blocker,
        object: ObjectRef,
        code: CauseCode,
        detail: String,
    ) -> Standing {
        let since = blocker.object.deleting_since;
        Standing::Stuck(Box::new(Cause::new(self.view, code, object, detail, since)))
    }

    fn stuck(&self, blocker: &Blocker, code: CauseCode, detail: String) -> Standing {
        self.stuck_on(blocker, blocker.object.reference(), code, detail)
    }

    /// Stuck once nothing has moved for `factor` times `stall_after`.
    fn timed(&self, blocker: &Blocker, factor: i32, code: CauseCode, detail: String) -> Standing {
        if self.stalled(blocker, factor) {
            self.stuck(blocker, code, detail)
        } else if self.stalled(blocker, 1) {
            Standing::Slow
        } else {
            Standing::Moving
        }
    }

    fn unexplained(&self, blocker: &Blocker, factor: i32) -> Standing {
        let detail = format!("Nothing has moved while waiting for {}", blocker.awaited());
        self.timed(blocker, factor, CauseCode::Unexplained, detail)
    }

    fn deployment_of(&self, controller: Controller) -> ObjectRef {
        let home = match controller {
            Controller::Operator => names::OPERATOR_NAMESPACE,
            _ => &self.view.namespace_name,
        };
        ObjectRef::new(
            &Kind::DEPLOYMENT,
            home,
            controller.workload().map_or("", |w| w.name),
        )
    }

    pub fn standing(&self, blocker: &Blocker) -> Standing {
        let object = blocker.object;
        match blocker.obstacle {
            Obstacle::Foreign(finalizer) => {
                let by = finalizer
                    .manager
                    .as_ref()
                    .map(|manager| format!(", added by {manager}"));
                let detail = format!(
                    "{object} is held by the third-party finalizer {}{}",
                    finalizer.name,
                    by.unwrap_or_default()
                );
                self.timed(blocker, 1, CauseCode::ForeignFinalizer, detail)
            }
            Obstacle::Hook(hook) => self.hook(blocker, hook),
            Obstacle::NodeStep(step) => self.node_step(blocker, step),
            Obstacle::Emptying => self.emptying(blocker),
            Obstacle::Lingering => {
                let detail =
                    format!("{object} has no finalizer left and has not gone; check its node");
                self.timed(blocker, 1, CauseCode::NamespaceContentRemaining, detail)
            }
            Obstacle::NotDeleted { by, parent } => self.owed(blocker, by, parent, None),
            Obstacle::Finalizer(row) => self.owed(blocker, row.controller, Some(object), Some(row)),
        }
    }

    fn emptying(&self, blocker: &Blocker) -> Standing {
        let namespace = blocker.object;
        let failure = |kind| namespace.condition_is(kind, true);
        // Only the message tells this failure from others, so it waits as long as they do.
        let conversion = failure("NamespaceDeletionContentFailure")
            .filter(|c| c.message.contains("conversion") && self.stalled(blocker, 1));
        if let Some(condition) = failure("NamespaceDeletionDiscoveryFailure").or(conversion) {
            let detail = format!(
                "{namespace} cannot be emptied while an API is down: {}",
                condition.message
            );
            return self.stuck(blocker, CauseCode::ApiServiceDown, detail);
        }
        let details = namespace_details(namespace);
        if details.is_empty() {
            return self.unexplained(blocker, 1);
        }
        // Content with no finalizer is pods in their termination grace period.
        let factor = if failure("NamespaceFinalizersRemaining").is_some() {
            1
        } else {
            CLOUD_WORK
        };
        self.timed(
            blocker,
            factor,
            CauseCode::NamespaceContentRemaining,
            format!("{namespace} is not empty: {details}"),
        )
    }
}

fn in_flight(machine: &Object) -> bool {
    machine
        .provider_spec()
        .and_then(ProviderSpec::operation_in_flight)
        == Some(true)
}

fn with_evidence(mut standing: Standing, words: Option<&String>) -> Standing {
    if let Standing::Stuck(cause) = &mut standing {
        cause.evidence = words.filter(|words| !words.is_empty()).cloned();
    }
    standing
}
