//! Pods and their Nodes: those that hold a deletion up, and those of the controllers that owe it.

use super::{Adviser, Case, Finding};
use crate::advice::{Advice, command, kubectl, logs};
use crate::catalog::links::runs_on_a_node;
use crate::diagnosis::{Cause, CauseCode};
use crate::evidence::{Symptom, Trail};

/// Why a pod that is needed does not run, by its trail.
pub fn failing_pod(trail: &Trail) -> Option<Advice> {
    let is_of_a_pod =
        |it: &&crate::evidence::Quote| it.object.kind == "Pod" && it.symptom < Symptom::Mounted;
    let quote = trail.current().find(is_of_a_pod)?;
    let pod = &quote.object;
    let (what, next_step, command) = match quote.symptom {
        Symptom::OutOfMemory => (
            "is killed for lack of memory".to_owned(),
            "Raise its memory limit",
            kubectl("describe", pod),
        ),
        Symptom::Evicted => {
            let node = trail
                .shows(Symptom::NodePressure)
                .map(|it| format!(" from {}, which is under pressure", it.object));
            (
                format!("was evicted{}", node.unwrap_or_default()),
                "Relieve the node, then delete the pod so that it is made again",
                kubectl("delete", pod),
            )
        }
        Symptom::ImageMissing => (
            "cannot pull its image".to_owned(),
            "Restore the image or its pull secret",
            kubectl("describe", pod),
        ),
        Symptom::Unschedulable => (
            "fits no node".to_owned(),
            "Make room for it",
            kubectl("describe", pod),
        ),
        Symptom::CannotMount => (
            "lacks a volume, a Secret or a ConfigMap".to_owned(),
            "Restore what it mounts",
            kubectl("describe", pod),
        ),
        Symptom::AccessDenied | Symptom::Forbidden | Symptom::IdentityRejected => (
            "is refused access".to_owned(),
            "Restore its access",
            logs(pod, "--previous"),
        ),
        _ => (
            "keeps failing".to_owned(),
            "Fix what it reports",
            logs(pod, "--previous"),
        ),
    };
    Some(Advice::new(
        format!("{pod} in {} {what}", pod.namespace),
        next_step,
        command,
    ))
}

impl Adviser<'_, '_> {
    /// Nobody can tell a dead node from one that is cut off, and still writes to its volumes.
    pub(super) fn dead_node(&self, case: &Case) -> Option<Finding> {
        let node = &case.own.shows(Symptom::NodeDown)?.object;
        let on_it = case
            .own
            .witnesses
            .iter()
            .filter(|it| it.node() == Some(&node.name));
        let last = on_it.max_by_key(|it| it.id.kind == "Pod")?;
        let taint =
            "kubectl taint node {} node.kubernetes.io/out-of-service=nodeshutdown:NoExecute";
        let advice = Advice::new(
            format!("{node} is not Ready, so {} cannot end", last.id),
            "Bring the node back. Remove no finalizer: what is on it may still be running. Only once you have confirmed that it is powered off, take it out of service, and the rest follows",
            command(taint, &[&node.name]),
        );
        Some((CauseCode::NodeDown, advice))
    }

    pub(super) fn failing_controller(&self, cause: &Cause, case: &Case) -> Option<Finding> {
        let (_, trail) = case.controller.as_ref()?;
        let is_up = trail.witnesses.iter().any(|it| it.is_ready);
        let mut advice = failing_pod(trail).filter(|_| !is_up && !self.is_gated())?;
        match cause.code {
            CauseCode::ForeignFinalizer | CauseCode::HookPending => {
                advice.because = format!("its likely owner is down: {}", advice.because);
                advice.next_step += ", and every cluster that waits for it finishes. --force would skip its clean-up";
            }
            CauseCode::ControllerDown | CauseCode::ProviderCannotAuthenticate
                if cause.command.is_some() =>
            {
                advice.next_step += ", or do the controller's work";
                advice.command.clone_from(&cause.command);
            }
            _ => return None,
        }
        Some((cause.code, advice))
    }

    /// Taking an object out of the API stops no process.
    pub(super) fn may_still_run(&self, cause: &Cause, case: &Case) -> Option<Finding> {
        if !cause.is_forced() {
            return None;
        }
        let object = case.blocker.object;
        let running = case.own.witnesses.iter().find(|it| it.node().is_some());
        // A namespace's conditions count what it holds, as in `pods. has 2 resource instances`.
        let counted = object.condition_is("NamespaceContentRemaining", true);
        let words = counted
            .into_iter()
            .flat_map(|it| it.message.split([' ', '.']));
        let mut kinds = words.chain([&*object.kind.name]);
        let (because, look) = match running.and_then(|it| Some((it, it.node()?))) {
            Some((it, node)) => (
                format!("{} may still be running on Node {node}", it.id),
                command("kubectl describe node {}", &[node]),
            ),
            None if kinds.any(runs_on_a_node) => (
                "what it stands for may still be running on a node".to_owned(),
                command("kubectl get pods -n {} -o wide", &[object.home()]),
            ),
            None => return None,
        };
        let next_step = "Remove no finalizer until it has stopped. Check the node and its kubelet";
        Some((cause.code, Advice::new(because, next_step, look)))
    }
}
