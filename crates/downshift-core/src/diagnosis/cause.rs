//! Why a deletion is stuck, and what to do about it.

use derive_more::Display;
use jiff::Timestamp;
use serde::Serialize;

use crate::hold::{self, HoldKind};
use crate::model::{ClusterName, ObjectRef, names};
use crate::view::View;

/// In the order in which causes are listed: those that explain others first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
pub enum CauseCode {
    OperatorError,
    ApiServiceDown,
    ProviderGated,
    ProviderCannotAuthenticate,
    ControllerDown,
    Paused,
    OwnerGone,
    CloudDeleteFailing,
    HookPending,
    DrainBlocked,
    VolumeDetachBlocked,
    PrivateLinkBlocked,
    GuestCleanupBlocked,
    ForeignFinalizer,
    NamespaceContentRemaining,
    DestroyInterrupted,
    Held,
    Unexplained,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub code: CauseCode,
    pub object: ObjectRef,
    /// One sentence, which stays the same for as long as the cause does.
    pub detail: String,
    /// A controller's latest words, which may not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    pub next_step: String,
    /// The command that `next_step` ends with, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Since when the blocked object has been deleting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// How many objects it blocks.
    pub blocks: usize,
}

impl Cause {
    pub(super) fn new(
        view: &View,
        code: CauseCode,
        object: ObjectRef,
        detail: &str,
        since: Option<Timestamp>,
    ) -> Self {
        let remedy = remedy(view, code, &object, HoldKind::Migration);
        Self::advising(view, code, object, detail.to_owned(), since, remedy)
    }

    pub(super) fn held(view: &View, object: ObjectRef, held: &hold::Held) -> Self {
        let (code, detail) = (CauseCode::Held, sentence(&held.to_string()));
        let remedy = remedy(view, code, &object, held.note.kind);
        Self::advising(view, code, object, detail, view.deleting_since(), remedy)
    }

    fn advising(
        view: &View,
        code: CauseCode,
        object: ObjectRef,
        detail: String,
        since: Option<Timestamp>,
        (advice, command): (String, Option<String>),
    ) -> Self {
        // People paste the command into a shell, and a file can put anything in a name.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-./".contains(c);
        let command = command.filter(|_| view.cluster.name.to_string().chars().all(is_plain));
        Self {
            code,
            object,
            detail,
            evidence: None,
            next_step: match &command {
                Some(command) => format!("{advice}: {command}"),
                None => advice,
            },
            command,
            since,
            blocks: 1,
        }
    }

    /// The next step without its command.
    pub fn advice(&self) -> &str {
        let command = self.command.as_deref().unwrap_or_default();
        let advice = self.next_step.strip_suffix(command);
        advice.unwrap_or_default().trim_end_matches([':', ' '])
    }
}

fn sentence(clause: &str) -> String {
    let mut letters = clause.chars();
    let first = letters.next().map(|it| it.to_ascii_uppercase());
    first.into_iter().chain(letters).collect()
}

/// Advice, and the command that follows it. `hold` matters only to a cause that is one.
fn remedy(
    view: &View,
    code: CauseCode,
    object: &ObjectRef,
    hold: HoldKind,
) -> (String, Option<String>) {
    use CauseCode::*;
    let (name, platform) = (&view.cluster.name, view.cluster.platform);
    let flag = view.cluster.rules().facts().credentials_flag;
    let credentials = flag.map(|it| format!(" {it} FILE")).unwrap_or_default();
    let unstick = |flags: &str| {
        let (name, namespace) = (&name.name, &name.namespace);
        Some(format!("downshift unstick {name} -n {namespace}{flags}"))
    };
    let run = || unstick(&credentials);
    let force = || unstick(&format!("{credentials} --force"));
    let (advice, command) = match code {
        ApiServiceDown if object.kind == "HostedCluster" => (
            "Repair the HyperShift operator and its certificate: it serves the conversion webhook",
            None,
        ),
        ApiServiceDown => (
            "Repair the service, or remove its APIService, which is not Available in",
            Some("kubectl get apiservices".to_owned()),
        ),
        _ if view.is_protected() => {
            let advice = format!(
                "downshift will not touch it while it is protected by {}",
                names::PROTECT
            );
            return (advice, None);
        }
        Paused => (
            "Unless a backup or restore is running, unpause it",
            unstick(""),
        ),
        DrainBlocked | VolumeDetachBlocked => (
            "Clear what blocks it in the guest or, if its workloads can bear it, skip the wait",
            unstick(" --skip-drain"),
        ),
        _ if view.is_live() => (
            "Fix that by hand: in a cluster that is not being deleted, downshift does not",
            None,
        ),
        ProviderGated if !view.cluster.token_needs_guest() => (
            "Lift the gate, so that the provider deletes the machines",
            run(),
        ),
        ProviderGated
        | ProviderCannotAuthenticate
        | CloudDeleteFailing
        | GuestCleanupBlocked
        | PrivateLinkBlocked
            if flag.is_none() =>
        {
            let advice = format!(
                "downshift cannot ask {platform}. Delete the resources there yourself, then release their finalizers"
            );
            return (advice, force());
        }
        ProviderGated | ProviderCannotAuthenticate => {
            ("Delete the machines with other credentials", run())
        }
        CloudDeleteFailing => (
            "Fix the provider's access or remove the lock, or use other credentials",
            run(),
        ),
        ControllerDown => ("Restore the controller, or do its work", run()),
        HookPending => (
            "Revive the hook's controller. Only once its work is done or not needed, go past it",
            force(),
        ),
        OwnerGone => ("Finish the deletion from the leaves up", run()),
        GuestCleanupBlocked => ("Delete the guest's resources with other credentials", run()),
        PrivateLinkBlocked => (
            "Delete the private link's resources with other credentials",
            run(),
        ),
        NamespaceContentRemaining => (
            "Fix what holds the content, and never clear the namespace's finalizer by hand. To strip the content",
            force(),
        ),
        OperatorError => ("Fix what the operator reports, or do its work", run()),
        DestroyInterrupted => (
            "If none is running, run the destroy again",
            Some(destroy(view)),
        ),
        ForeignFinalizer => (
            "Revive the controller that owns it. To remove it anyway",
            force(),
        ),
        Held => {
            let command = unstick(&format!("{credentials} --override-hold"));
            return (format!("Do nothing: {}", hold.advice()), command);
        }
        Unexplained => ("Read the controller's log, or do its work", run()),
    };
    (advice.to_owned(), command)
}

fn destroy(view: &View) -> String {
    let ClusterName { namespace, name } = &view.cluster.name;
    let (program, flags) = view.cluster.rules().facts().destroyed_by;
    let platform = view.cluster.platform.as_str().to_lowercase();
    format!("{program} destroy cluster {platform} --name {name} --namespace {namespace}{flags}")
}
