//! Why a deletion is stuck, and what to do about it.

use derive_more::Display;
use jiff::Timestamp;
use serde::Serialize;

use crate::advice::{Advice, command};
use crate::evidence::Quote;
use crate::hold::{self, HoldKind};
use crate::model::{ClusterName, ObjectRef, Platform, names};
use crate::text::cut;
use crate::view::View;

/// Leaves room, where a detail is cut, for what the evidence adds.
const LONGEST_CLAUSE: usize = 300;
const KEEP_CLOUD: &str = " --keep-cloud-resources";

/// In the order in which causes are listed: those that explain others first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
pub enum CauseCode {
    NodeDown,
    WriteRefused,
    OperatorError,
    ApiServiceDown,
    ProviderGated,
    ProviderCannotAuthenticate,
    ControllerDown,
    Paused,
    OwnerGone,
    DeletedFromBelow,
    CloudDeleteFailing,
    HookPending,
    DrainBlocked,
    VolumeDetachBlocked,
    PrivateLinkBlocked,
    GuestCleanupBlocked,
    ForeignFinalizer,
    NamespaceContentRemaining,
    DestroyInterrupted,
    AddOnHookBlocked,
    KlusterletCleanupBlocked,
    ApplicationDeletionBlocked,
    FleetControllerDown,
    AppliedResourceRemaining,
    WorkRecreated,
    LeftBehind,
    DetachBlocked,
    Held,
    Unexplained,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    pub code: CauseCode,
    pub object: ObjectRef,
    /// One sentence. Without evidence, it stays the same for as long as the cause does.
    pub detail: String,
    /// A controller's latest words, which may not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// What explains it best, with its source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotes: Vec<Quote>,
    pub next_step: String,
    /// The command that `next_step` ends with, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// For `Unexplained`: the command that gets what is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetch: Option<String>,
    /// Since when the blocked object has been deleting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// How many objects it blocks.
    pub blocks: usize,
    /// Whether stripping finalizers could not work, or could corrupt what still runs.
    #[serde(skip)]
    pub rules_out_force: bool,
}

impl Cause {
    pub fn new(
        view: &View,
        code: CauseCode,
        object: ObjectRef,
        detail: &str,
        since: Option<Timestamp>,
    ) -> Self {
        let remedy = remedy(view, code, &object, HoldKind::Migration);
        Self::advising(code, object, detail.to_owned(), since, remedy)
    }

    pub(super) fn held(view: &View, object: ObjectRef, held: &hold::Held) -> Self {
        let (code, detail) = (CauseCode::Held, sentence(&held.to_string()));
        let remedy = remedy(view, code, &object, held.note.kind);
        Self::advising(code, object, detail, view.deleting_since(), remedy)
    }

    /// For an object that is not the cluster's own, which has no standard advice.
    pub(crate) fn advised(
        code: CauseCode,
        object: ObjectRef,
        detail: String,
        since: Option<Timestamp>,
        advice: Advice,
    ) -> Self {
        let mut cause = Self::advising(code, object, detail, since, Default::default());
        cause.follow(code, advice);
        cause
    }

    fn advising(
        code: CauseCode,
        object: ObjectRef,
        detail: String,
        since: Option<Timestamp>,
        (advice, command): (String, Option<String>),
    ) -> Self {
        let mut cause = Self {
            code,
            object,
            detail,
            evidence: None,
            quotes: Vec::new(),
            next_step: String::new(),
            command: None,
            fetch: None,
            since,
            blocks: 1,
            rules_out_force: false,
        };
        cause.follow(code, Advice::new("", advice, command));
        cause
    }

    /// Takes the code, the reason and the next step that the evidence gives.
    pub fn follow(&mut self, code: CauseCode, advice: Advice) {
        let Advice {
            because,
            next_step,
            command,
        } = advice;
        // These causes lie outside what is blocked, so one sentence serves for all that they block.
        let is_root = matches!(code, CauseCode::NodeDown | CauseCode::WriteRefused);
        self.detail = match &*because {
            "" => std::mem::take(&mut self.detail),
            _ if is_root => sentence(&because),
            _ => format!(
                "{}; {because}",
                cut(&self.detail, LONGEST_CLAUSE).trim_end_matches('.')
            ),
        };
        self.next_step = match &command {
            Some(command) => format!("{next_step}: {command}"),
            None => next_step,
        };
        self.rules_out_force |= is_root;
        (self.code, self.command) = (code, command);
    }

    /// Keeps the first few that say something new.
    pub fn quote<'q>(&mut self, ranked: impl IntoIterator<Item = &'q Quote>, most: usize) {
        for quote in ranked {
            let message = quote
                .text
                .split_once(": ")
                .map_or(&*quote.text, |(_, it)| it);
            let is_known =
                self.detail.contains(message) || self.quotes.iter().any(|it| it.text == quote.text);
            if !is_known && self.quotes.len() < most {
                self.quotes.push(quote.clone());
            }
        }
        let best = self.quotes.iter().find(|it| !it.is_stale);
        let best = best.map(|it| it.text.clone());
        self.evidence = self.evidence.take().or(best);
    }

    /// Whether its command strips finalizers.
    pub fn is_forced(&self) -> bool {
        let command = self.command.as_deref();
        command.is_some_and(|it| it.starts_with("downshift ") && it.ends_with(" --force"))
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
        let template = format!("downshift unstick {{}} -n {{}}{flags}");
        command(&template, &[&name.name, &name.namespace])
    };
    let (_, flags) = view.cluster.rules().facts().destroyed_by;
    let run = || unstick(&credentials);
    let force = || unstick(&format!("{credentials} --force"));
    let (advice, next) = match code {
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
        DeletedFromBelow => (
            "The operator cannot rebuild it while that lasts. If the cluster is meant to go, delete it from the top",
            destroy(view, flags),
        ),
        _ if view.is_live() && code != Held => (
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
            destroy(view, flags),
        ),
        ForeignFinalizer => (
            "Revive the controller that owns it. To remove it anyway",
            force(),
        ),
        Held => {
            let advice = format!(
                "Do not wake its controllers: {}, --override-hold deletes them",
                hold.advice()
            );
            if let Some(machines) = view.inseparable_machines() {
                let look = command("kubectl get {} -n {}", &[machines, &view.namespace_name]);
                let why = "They run in its control-plane namespace, so this copy cannot be removed without them. See them";
                return (format!("{advice}. {why}"), look);
            }
            let advice = advice + ". To remove only this copy";
            return match view.hosted_cluster.is_some_and(|it| !it.is_deleting()) {
                true => (advice, destroy(view, KEEP_CLOUD)),
                false => (advice, unstick(KEEP_CLOUD)),
            };
        }
        NodeDown
        | WriteRefused
        | AddOnHookBlocked
        | KlusterletCleanupBlocked
        | ApplicationDeletionBlocked
        | FleetControllerDown
        | AppliedResourceRemaining
        | WorkRecreated
        | LeftBehind
        | DetachBlocked => ("Fix that, and the deletion goes on by itself", None),
        Unexplained => ("Read the controller's log, or do its work", run()),
    };
    (advice.to_owned(), next)
}

fn destroy(view: &View, flags: &str) -> Option<String> {
    let ClusterName { namespace, name } = &view.cluster.name;
    let program = match flags {
        KEEP_CLOUD => "downshift",
        _ => view.cluster.rules().facts().destroyed_by.0,
    };
    let platform = match view.cluster.platform {
        Platform::Unknown => "none".to_owned(),
        known => known.as_str().to_lowercase(),
    };
    let template =
        format!("{program} destroy cluster {platform} --name {{}} --namespace {{}}{flags}");
    command(&template, &[name, namespace])
}
