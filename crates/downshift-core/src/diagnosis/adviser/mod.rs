//! Sharpens a cause with the evidence, and builds its next step from that.

mod holds;
mod pods;

use std::cell::OnceCell;

use jiff::Timestamp;

pub use self::pods::failing_pod;
use super::{Analyzer, Blocker, Cause, CauseCode, Clock, Health, Obstacle, Standing};
use crate::advice::{Advice, command, kubectl, logs};
use crate::evidence::{Evidence, Quote, Symptom, Trail};
use crate::finalizer::Controller;
use crate::model::{Layer, ObjectRef};
use crate::platform::guarded_by;
use crate::view::View;

const MOST_QUOTED: usize = 3;

pub struct Adviser<'v, 'a> {
    pub analyzer: Analyzer<'v, 'a>,
    view: &'v View<'a>,
    evidence: &'v Evidence,
    /// What was said before this is about another matter.
    since: Option<Timestamp>,
    /// What has not been said again since this is over.
    stale_before: Timestamp,
    refusals: OnceCell<Vec<Quote>>,
}

/// What is known of one blocker.
struct Case<'c> {
    blocker: &'c Blocker<'c>,
    own: Trail<'c>,
    /// The workload that is to act, and what is said of it.
    controller: Option<(ObjectRef, Trail<'c>)>,
}

/// Advice, and the cause that it turns the blocker's into.
type Finding = (CauseCode, Advice);

impl<'v, 'a> Adviser<'v, 'a> {
    pub fn new(view: &'v View<'a>, clock: Clock, evidence: &'v Evidence) -> Self {
        Self {
            analyzer: Analyzer::new(view, clock),
            view,
            evidence,
            since: view.deleting_since(),
            stale_before: evidence.stale_before(clock.now),
            refusals: OnceCell::new(),
        }
    }

    pub fn standing(&self, blocker: &Blocker) -> Standing {
        let mut standing = self.analyzer.standing(blocker);
        if let Standing::Stuck(cause) = &mut standing {
            self.sharpen(cause, blocker);
        }
        standing
    }

    fn controller_of(&self, blocker: &Blocker) -> Option<ObjectRef> {
        let guess =
            |name, manager| (self.evidence).likely_owner(name, manager, &blocker.object.namespace);
        match blocker.obstacle {
            Obstacle::Foreign(it) => guess(&it.name, it.manager.as_deref()),
            hook if hook.is_providers_hook() => {
                Some(self.analyzer.deployment_of(Controller::Provider))
            }
            Obstacle::Hook(hook) => {
                guess(hook.rsplit('/').next()?, blocker.object.annotation(hook))
            }
            _ => Some(self.analyzer.deployment_of(blocker.controller()?))
                .filter(|it| !it.name.is_empty()),
        }
    }

    fn sharpen(&self, cause: &mut Cause, blocker: &Blocker) {
        use CauseCode::*;
        match cause.code {
            Paused => return self.tell_pause(cause),
            // These are read off the objects themselves, and whatever else fails only follows.
            ProviderGated | OwnerGone | DestroyInterrupted => return,
            _ => {}
        }
        let since = self.since.or(blocker.object.deleting_since);
        // What was refused before the object began to go was not its deletion.
        let from = (blocker.object.deleting_since)
            .map_or(self.stale_before, |it| it.max(self.stale_before));
        let trail = |start: &ObjectRef| self.evidence.trail(start, since).stale_before(from);
        let case = Case {
            blocker,
            own: trail(&blocker.object.reference()),
            controller: self.controller_of(blocker).map(|it| {
                let trail = trail(&it);
                (it, trail)
            }),
        };
        let theirs = case.controller.iter().flat_map(|(_, it)| &it.quotes);
        let namespace = &self.view.namespace_name;
        let around = (self.refusals).get_or_init(|| self.evidence.refusals_in(namespace, since));
        let is_ours = blocker
            .controller()
            .is_some_and(|it| it.workload().is_some());
        let around = around
            .iter()
            .filter(|it| is_ours && !it.was_last_said_before(from));
        let mut quotes = Vec::from_iter(case.own.quotes.iter().chain(theirs).chain(around));
        quotes.sort_by_key(|it| it.rank());
        let current = || quotes.iter().filter(|it| !it.is_stale);

        if self.is_only_silence(cause, blocker) {
            let detail = format!(
                "Nothing in view has moved while waiting for {}",
                blocker.awaited()
            );
            *cause = Cause::new(
                self.view,
                Unexplained,
                blocker.object.reference(),
                &detail,
                cause.since,
            );
        }
        let platforms = || {
            self.view
                .cluster
                .rules()
                .advise(self.view, blocker.object, &case.own)
        };
        let running = self.may_still_run(cause, &case);
        cause.rules_out_force = running.is_some();
        let finding = (self.dead_node(&case))
            .or_else(|| current().find_map(|it| self.refused_write(it)))
            .or_else(|| self.failing_controller(cause, &case))
            .or_else(|| Some((cause.code, platforms().filter(|_| !self.is_gated())?)))
            .or_else(|| current().find_map(|it| self.refused_by_cloud(cause, blocker, it)))
            .or_else(|| self.failing_api(cause))
            .or(running.clone())
            .or_else(|| self.idle_owner(cause, &case));
        if let Some((code, advice)) = finding {
            cause.follow(code, advice);
        }
        if cause.code == Unexplained {
            cause.fetch = self.fetch(&case);
        }
        cause.quote(quotes, MOST_QUOTED);
    }

    fn is_gated(&self) -> bool {
        self.analyzer.fitness(Controller::Provider).health == Health::Gated
    }

    /// Whether the operator is called down only for want of news, which a file saved long ago also lacks.
    fn is_only_silence(&self, cause: &Cause, blocker: &Blocker) -> bool {
        let health = || self.analyzer.fitness(Controller::Operator).health;
        self.evidence.is_undated
            && cause.code == CauseCode::ControllerDown
            && blocker.controller() == Some(Controller::Operator)
            && matches!(health(), Health::Running | Health::Unknown)
    }

    fn refused_write(&self, quote: &Quote) -> Option<Finding> {
        let (webhook, object) = (quote.webhook().unwrap_or("a webhook"), &quote.object);
        let advice = match quote.symptom {
            Symptom::WebhookDenial => Advice::new(
                format!("the admission check {webhook} denies a write for {object}"),
                "Correct what it objects to. It would deny --force too, and removing the check unguards every other object",
                kubectl("edit", object),
            ),
            Symptom::WebhookDown => Advice::dead_webhook(quote, &format!("a write for {object}")),
            _ => return None,
        };
        Some((CauseCode::WriteRefused, advice))
    }

    fn guards_a_cloud_resource(&self, blocker: &Blocker) -> bool {
        let (view, cluster) = (self.view, self.view.cluster);
        // Elsewhere a machine is a host in an inventory, or an object in the management cluster.
        cluster.rules().guest_has_cloud(cluster)
            && matches!(blocker.obstacle, Obstacle::Finalizer(row) if !guarded_by(view, blocker.object, row).is_empty())
    }

    /// The command is `unstick` only where that can ask the cloud, and never one that would leak.
    fn refused_by_cloud(&self, cause: &Cause, blocker: &Blocker, quote: &Quote) -> Option<Finding> {
        use CauseCode::*;
        let code = match cause.code {
            Unexplained if self.guards_a_cloud_resource(blocker) => CloudDeleteFailing,
            code @ (CloudDeleteFailing | GuestCleanupBlocked | PrivateLinkBlocked) => code,
            _ => return None,
        };
        let unstick = cause.command.clone().filter(|it| it.contains("-creds "));
        let or_unstick = |step: &str| match unstick {
            Some(_) => format!("{step}, or delete the resources with other credentials"),
            None => format!(
                "{step}, and the controller finishes by itself. Removing the finalizer would leak the resources"
            ),
        };
        let look = kubectl("describe", &quote.object);
        let (because, next_step, command) = match quote.symptom {
            Symptom::IdentityRejected => (
                "the cloud rejects the controller's identity, so a restart will not help",
                or_unstick("Restore its OIDC provider, role or identity"),
                unstick.or(look),
            ),
            Symptom::AccessDenied => (
                "the controller's identity lacks a permission",
                or_unstick("Grant the action that the error names"),
                unstick.or(look),
            ),
            Symptom::Locked => (
                "a lock or a protection in the cloud forbids it",
                "Ask whoever set it. Once it is lifted the controller finishes by itself; no credentials get past it".to_owned(),
                look,
            ),
            Symptom::StillInUse => (
                "something in the cloud still uses the resource",
                "Remove or detach what the error names, and the controller finishes by itself. Removing the finalizer would leak the resource".to_owned(),
                look,
            ),
            Symptom::Throttled => (
                "the cloud is throttling the controller",
                "Wait, or stop what else spends the account's quota. Removing the finalizer would leak the resources".to_owned(),
                look,
            ),
            _ => return None,
        };
        Some((code, Advice::new(because, next_step, command)))
    }

    /// An API can pass its health check and still refuse the namespace controller.
    fn failing_api(&self, cause: &Cause) -> Option<Finding> {
        if cause.code != CauseCode::ApiServiceDown || cause.object.kind != "Namespace" {
            return None;
        }
        let aggregated = self
            .evidence
            .of_kind("APIService")
            .filter(|it| !it.depends_on().is_empty());
        let (down, up): (Vec<_>, Vec<_>) = aggregated.partition(|it| !it.quotes.is_empty());
        let advice = match (down.first(), up.as_slice()) {
            (Some(api), _) => Advice::new(
                format!("{} is not Available", api.id),
                "Repair its service or, if that was uninstalled, delete the APIService. Do not finalize the namespace",
                kubectl("describe", &api.id),
            ),
            (None, []) => return None,
            (None, up) => Advice::new(
                "every aggregated API in view is Available, so one of them refuses the clean-up",
                format!(
                    "Find which of {} fails a list in the namespace, and upgrade or remove it. Do not finalize the namespace",
                    Vec::from_iter(up.iter().map(|it| &*it.id.name)).join(", ")
                ),
                command(
                    "kubectl api-resources --verbs=list --namespaced -o name | xargs -n1 kubectl get -n {}",
                    &[&cause.object.name],
                ),
            ),
        };
        Some((cause.code, advice))
    }

    /// Reviving a controller that runs helps nobody.
    fn idle_owner(&self, cause: &Cause, case: &Case) -> Option<Finding> {
        let is_theirs = matches!(
            cause.code,
            CauseCode::ForeignFinalizer | CauseCode::HookPending
        );
        let (owner, trail) = case
            .controller
            .as_ref()
            .filter(|_| is_theirs && !self.is_gated())?;
        let runs = trail.witnesses.iter().any(|it| it.is_ready);
        let advice = Advice::new(
            format!(
                "its likely owner, {owner} in {}, is running",
                owner.namespace
            ),
            "Read in its log what it waits for. --force would skip its clean-up",
            logs(owner, "--tail=200"),
        );
        runs.then_some((cause.code, advice))
    }

    /// The command that gets what the diagnosis had to do without.
    fn fetch(&self, case: &Case) -> Option<String> {
        let view = self.view;
        let is_inside = |layer| {
            !matches!(
                layer,
                Layer::HostedCluster | Layer::NodePool | Layer::Namespace
            )
        };
        let unseen = view
            .gaps()
            .map(|(kind, _)| kind)
            .filter(|it| is_inside(it.layer));
        let kinds =
            Vec::from_iter(unseen.map(|it| format!("{}s.{}", it.name.to_lowercase(), it.group)));
        let kinds = Vec::from_iter(kinds.iter().map(|it| it.trim_end_matches('.'))).join(",");
        match &case.controller {
            _ if !kinds.is_empty() => command(
                "kubectl get {},events -n {} -o yaml",
                &[&kinds, &view.namespace_name],
            ),
            Some((controller, _)) => logs(controller, "--tail=200"),
            None => kubectl("describe", &case.blocker.object.reference()),
        }
    }
}
