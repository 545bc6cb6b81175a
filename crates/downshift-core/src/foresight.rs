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
        (more.unchecked.into_iter()).for_each(|line| self.could_not_check(line));
    }

    pub fn bar(&mut self, kind: BarrierKind, subject: impl ToString, detail: impl Into<String>) {
        self.barriers.push(Barrier {
            kind,
            subject: subject.to_string(),
            detail: detail.into(),
        });
    }

    /// A line that was said already is not said again.
    pub fn could_not_check(&mut self, line: String) {
        if !self.unchecked.contains(&line) {
            self.unchecked.push(line);
        }
    }
}

impl FromIterator<Self> for Foresight {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.absorb(part));
        all
    }
}
