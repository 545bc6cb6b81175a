//! Tells a backup's pause, a migration and a plain pause apart.

use super::Adviser;
use crate::advice::{Advice, command, kubectl};
use crate::diagnosis::{Cause, CauseCode};
use crate::evidence::Witness;
use crate::hold::{Held, HoldKind};
use crate::model::ObjectRef;

/// Velero's phases after which it touches nothing.
const ENDED: [&str; 5] = [
    "Completed",
    "Failed",
    "PartiallyFailed",
    "FailedValidation",
    "Deleting",
];

fn has_ended(backup: &Witness) -> bool {
    ENDED.contains(&&*backup.state)
}

impl Adviser<'_, '_> {
    /// One of the cluster's that is running, or else the last. Older plugins do not sign their pause.
    fn backup(&self) -> Option<&Witness> {
        let backups = self.evidence.of_kind("Backup");
        let ours = backups.filter(|it| it.covers(&self.view.cluster.name.namespace));
        ours.max_by_key(|it| !has_ended(it))
    }

    fn await_backup(backup: &Witness) -> Advice {
        Advice::new(
            format!("{} is still running", backup.id),
            "Leave the pause to the backup, and watch it",
            command(
                "kubectl get backups.velero.io {} -n {} -w",
                &[&backup.id.name, &backup.id.namespace],
            ),
        )
    }

    pub(super) fn tell_pause(&self, cause: &mut Cause) {
        let advice = match self.backup() {
            Some(backup) if !has_ended(backup) => Self::await_backup(backup),
            Some(backup) if cause.command.is_some() => Advice::new(
                format!("{} is over, and may have left the pause", backup.id),
                "Unpause it",
                cause.command.clone(),
            ),
            _ => return,
        };
        cause.follow(cause.code, advice);
    }

    pub(in crate::diagnosis) fn held(&self, object: ObjectRef, held: &Held) -> Cause {
        let (view, mut cause) = (self.view, Cause::held(self.view, object.clone(), held));
        let unpause = || {
            Some(
                kubectl("patch", &object)?
                    + r#" --type=merge -p '{"spec":{"pausedUntil":"false"}}'"#,
            )
        };
        let is_intact = view.is_intact() && view.controllers().next().is_some();
        let advice = match (held.note.kind, self.backup()) {
            (HoldKind::Pause | HoldKind::Backup, Some(backup)) if !has_ended(backup) => {
                Self::await_backup(backup)
            }
            (HoldKind::Backup, Some(backup)) => Advice::new(
                format!("{} is over, and left the pause", backup.id),
                "Lift the pause",
                unpause(),
            ),
            (HoldKind::Backup, None) => Advice::new(
                "",
                "It goes on once the backup lifts the pause. If the backup has failed, set spec.pausedUntil to \"false\". See whether it still runs",
                command("kubectl get backups.velero.io -A", &[]),
            ),
            // A migration stops at least the control plane's operator before it copies anything.
            (HoldKind::Pause, _) if is_intact => Advice::new(
                "none of its controllers is scaled to zero and no running backup is in view, so this looks like a plain pause",
                "Ask whoever paused it, then lift the pause",
                unpause(),
            ),
            (HoldKind::Pause, _) => Advice::new(
                "its namespace or one of its controllers is going or not in view, so a migration cannot be ruled out",
                format!(
                    "If a controller is scaled to zero, this is a migration's old copy{}. If all are there and none is, lift the pause. Look first",
                    match held.is_inseparable {
                        true => ", which cannot be removed without its machines",
                        false => ": finish it with --keep-cloud-resources",
                    }
                ),
                command("kubectl get deployments -n {}", &[&view.namespace_name]),
            ),
            _ => return cause,
        };
        cause.follow(CauseCode::Held, advice);
        cause
    }
}
