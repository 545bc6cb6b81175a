//! Whether a run's copy of its record will still do, or another run may have added what matters.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use downshift_core::cloud::Findings;
use downshift_core::view::View;
use tokio::time::Instant;

use crate::reading::{Depth, is_recent};

/// What the run knew just before it asked for the record.
pub struct RecordRead {
    began: Instant,
    /// Whoever deletes a resource first records the parts that only it told of.
    absences: usize,
    /// A hash of their UIDs. Whoever removes an object first records a hold or a handover.
    objects: u64,
}

impl RecordRead {
    pub fn now(view: &View, findings: &Findings) -> Self {
        let uids = Vec::from_iter(view.objects().map(|it| &it.uid));
        Self {
            began: Instant::now(),
            absences: findings.absences(),
            objects: BuildHasherDefault::<DefaultHasher>::default().hash_one(uids),
        }
    }

    pub fn serves(&self, now: &Self, depth: Depth) -> bool {
        is_recent(Some(self.began))
            && self.absences == now.absences
            && (depth < Depth::Record || self.objects == now.objects)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::READ_FRESH_FOR;

    #[tokio::test(start_paused = true)]
    async fn it_serves_for_a_moment_unless_something_has_gone_that_the_step_rests_on() {
        let read = |absences, objects| RecordRead {
            began: Instant::now(),
            absences,
            objects,
        };
        let last = read(0, 0);
        let serves =
            |now: RecordRead| [Depth::Changes, Depth::Record].map(|it| last.serves(&now, it));
        assert_eq!(serves(read(0, 0)), [true, true]);
        assert_eq!(serves(read(0, 1)), [true, false]);
        assert_eq!(serves(read(1, 0)), [false, false]);
        tokio::time::advance(READ_FRESH_FOR).await;
        assert_eq!(serves(read(0, 0)), [false, false]);
    }
}
