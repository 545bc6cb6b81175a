//! What would stop a run, as far as asking beforehand can show.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum BarrierKind {
    Lock,
    DenyAssignment,
    TerminationProtection,
    CloudPermission,
    KubernetesPermission,
    Admission,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Barrier {
    pub kind: BarrierKind,
    /// The id of the resource, or the object, that could not be deleted or written.
    pub subject: String,
    /// What refuses it and what to do about that. It is the same for all that one cause bars.
    pub detail: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Foresight {
    pub barriers: Vec<Barrier>,
    /// The checks that could not be made, each with the reason.
    pub unchecked: Vec<String>,
}

impl Foresight {
    pub fn absorb(&mut self, more: Self) {
        self.barriers.extend(more.barriers);
        self.unchecked.extend(more.unchecked);
    }
}
