//! Writes that admission refuses. That is why the run is stuck, whatever else the objects show.

use downshift_core::model::{Kind, ObjectRef};
use downshift_core::plan::{self, Plan};
use downshift_core::view::View;
use downshift_kube::{ApiServer, KubeError};

use super::case::Case;
use crate::Outcome;

impl<K: ApiServer> Case<'_, K> {
    pub fn note_refusal(&self, object: &ObjectRef, error: &KubeError) {
        let Some(refusal) = error.admission() else {
            return;
        };
        let mut refused = self.refused.lock();
        // A denial ends the run, so it says more.
        if refused.is_some() && error.is_transient() {
            return;
        }
        let (cluster, now) = (self.cluster(), self.engine.now());
        let inventory = self.engine.excerpt(&cluster.name);
        let view = View::new(&inventory, &cluster);
        *refused = Some(plan::refused_write(&view, object, refusal, now));
        self.patience.lock().refused_since.get_or_insert(now);
    }

    pub fn ledger_ref(&self) -> ObjectRef {
        ObjectRef::new(&Kind::NAMESPACE, "", self.engine.ledger.namespace())
    }

    /// For an error that ended a round. If no step's write was refused, the ledger's was.
    pub fn note_ledgers_refusal(&self, error: &KubeError) {
        if self.refused.lock().is_none() {
            self.note_refusal(&self.ledger_ref(), error);
        }
    }

    pub fn note_admitted(&self, object: &ObjectRef) {
        if (self.refused.lock().take_if(|it| it.object == *object)).is_some() {
            self.patience.lock().refused_since = None;
        }
    }

    /// The webhook's own operator may have come back, and done what the write was to do.
    pub fn forget_refusal_if_unplanned(&self, plan: &Plan) {
        let refused = self.refused.lock().as_ref().map(|it| it.object.clone());
        let is_planned = |object: &ObjectRef| match plan {
            Plan::Steps(steps) => {
                (steps.iter()).any(|it| it.object == *object && it.action.is_some())
            }
            Plan::Done | Plan::Halt(_) => false,
        };
        if let Some(object) = refused.filter(|it| *it != self.ledger_ref() && !is_planned(it)) {
            self.note_admitted(&object);
        }
    }

    pub fn outcome_so_far(&self) -> Outcome {
        let mut outcome = self.outcome.lock().clone();
        if let Some(cause) = self.refused.lock().clone() {
            outcome.causes.retain(|it| it.code != cause.code);
            outcome.causes.insert(0, cause);
        }
        outcome
    }
}
