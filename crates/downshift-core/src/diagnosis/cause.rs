//! Why a deletion is stuck, and what to do about it.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{ObjectRef, Platform};
use crate::view::View;

/// In the order in which causes are listed: those that explain others first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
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

impl fmt::Display for CauseCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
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
    /// Since when the blocked object has been deleting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// How many objects it blocks.
    pub blocks: usize,
}

/// The `unstick` command for this cluster.
pub(super) fn unstick(view: &View, flags: &str) -> String {
    let name = &view.cluster.name;
    format!(
        "downshift unstick {} -n {}{flags}",
        name.name, name.namespace
    )
}

pub(super) fn next_step(view: &View, code: CauseCode) -> String {
    let name = &view.cluster.name;
    let credentials = match view.cluster.platform {
        Platform::Azure => " --azure-creds FILE",
        _ => "",
    };
    let run = unstick(view, credentials);
    let force = unstick(view, &format!("{credentials} --force"));
    match code {
        CauseCode::ProviderGated if !view.cluster.token_needs_guest() => {
            format!("Lift the gate, so that the provider deletes the machines: {run}")
        }
        CauseCode::ProviderGated | CauseCode::ProviderCannotAuthenticate => {
            format!("Delete the machines with other credentials: {run}")
        }
        CauseCode::CloudDeleteFailing => {
            format!("Fix the provider's access or remove the lock, or use other credentials: {run}")
        }
        CauseCode::ControllerDown => format!("Restore the controller, or do its work: {run}"),
        CauseCode::Paused => format!("Unless a backup or restore is running, unpause it: {run}"),
        CauseCode::DrainBlocked | CauseCode::VolumeDetachBlocked => {
            format!(
                "Clear what blocks it in the guest, or skip it: {}",
                unstick(view, " --skip-drain")
            )
        }
        CauseCode::HookPending => format!("Revive the hook's controller. To go past it: {force}"),
        CauseCode::OwnerGone => format!("Finish the deletion from the leaves up: {run}"),
        CauseCode::GuestCleanupBlocked => {
            format!("Delete the guest's resources with other credentials: {run}")
        }
        CauseCode::PrivateLinkBlocked => {
            format!("Delete the private link's resources with other credentials: {run}")
        }
        CauseCode::NamespaceContentRemaining => {
            format!(
                "Fix what holds the content; never clear the namespace's finalizer by hand. To strip the content: {force}"
            )
        }
        CauseCode::ApiServiceDown => {
            "Repair the service, or remove its APIService; find it with: kubectl get apiservices"
                .to_owned()
        }
        CauseCode::OperatorError => format!("Fix what the operator reports, or: {run}"),
        CauseCode::DestroyInterrupted => format!(
            "Run the destroy again: downshift destroy cluster {} --name {} --namespace {}{}",
            view.cluster.platform.as_str().to_lowercase(),
            name.name,
            name.namespace,
            if credentials.is_empty() {
                ""
            } else {
                " --azure-creds FILE --dns-zone-rg-name GROUP"
            },
        ),
        CauseCode::ForeignFinalizer => {
            format!("Revive the controller that owns it. To remove it anyway: {force}")
        }
        CauseCode::Held => format!(
            "If the cluster was migrated, do nothing: its machines are in use. If it was not: {}",
            unstick(view, &format!("{credentials} --override-hold"))
        ),
        CauseCode::Unexplained => format!("Read the controller's log, or do its work: {run}"),
    }
}
