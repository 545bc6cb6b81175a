//! Why a deletion is stuck above the HostedCluster, and what to do about it.

use itertools::Itertools;
use jiff::Timestamp;

use super::chain::Family;
use super::hooks::Hook;
use super::names::{self, Debtor};
use super::stack::agents_namespace;
use super::{Above, Guest, Part, Tier};
use crate::advice::{Advice, command, kubectl, logs};
use crate::diagnosis::{Cause, CauseCode, failing_pod};
use crate::model::{ClusterName, ObjectRef};

const MOST_QUOTED: usize = 3;
const MOST_NAMED: usize = 3;
/// Times `--stall-after`, for a wait that nothing shows to be in vain.
pub(super) const SLOW: i32 = 5;
/// The klusterlet operator gives up on a guest that does not answer for this long.
const EVICTION: jiff::SignedDuration = jiff::SignedDuration::from_mins(5);

impl<'a> Above<'a> {
    /// The best explained first.
    pub fn causes(&self) -> Vec<Cause> {
        let mut causes = self.lingering();
        if self.is_under_way() {
            let lingers = !causes.is_empty();
            let judge = Judge {
                above: self,
                family: self.family(),
                last_step: self.stack.parts().filter_map(|it| it.deleting_since).max(),
            };
            let deleting = self.stack.parts().filter(|it| it.is_deleting());
            let awaits_those = |it: &Part| lingers && it.tier == Tier::ManagedCluster;
            let deleting = deleting.filter(|it| !awaits_those(it));
            causes.extend(deleting.filter_map(|it| judge.cause(it)));
            let stray = Vec::from_iter(self.stray_hooks().filter_map(|it| self.stray(it)));
            causes.extend(stray);
        }
        let is_unexplained = |it: &Cause| it.quotes.iter().all(|quote| quote.object == it.object);
        causes.sort_by_key(|it| (it.code, is_unexplained(it)));
        causes
    }

    /// `also` are objects besides the part whose evidence explains it.
    pub(super) fn cause(
        &self,
        code: CauseCode,
        part: &Part,
        detail: String,
        advice: Advice,
        also: &[&ObjectRef],
    ) -> Cause {
        let mut cause = Cause::advised(code, part.id.clone(), detail, part.deleting_since, advice);
        let trails = also.iter().map(|it| self.trail(it, None));
        let theirs = Vec::from_iter(trails.flat_map(|it| it.quotes));
        let is_bad = |it: &&super::part::Sign| !it.is_true || part.tier == Tier::Application;
        let own = part.signs.iter().filter(is_bad).map(|it| &it.quote);
        let said = self.trail(&part.id, part.deleting_since).quotes;
        cause.quote(theirs.iter().chain(own).chain(&said), MOST_QUOTED);
        cause.rules_out_force = true;
        cause
    }

    /// The command that applies the remedies, unless it would refuse to.
    pub(super) fn unstick(&self) -> Option<String> {
        let is_held = !self.view.holds(self.clock.now).is_empty();
        if is_held || self.view.is_protected() || self.stack.rival.is_some() {
            return None;
        }
        let ClusterName { namespace, name } = &self.view.cluster.name;
        let mut line = match &**namespace {
            "" => command("downshift unstick {} --force", &[name]),
            _ => command("downshift unstick {} -n {}", &[name, namespace]),
        }?;
        line.extend((self.layers.hub.iter()).map(|it| format!(" --hub-context {it}")));
        Some(line)
    }

    /// How to go past a hook whose guest may be meant to live.
    fn past_the_hook(&self) -> String {
        let how = match self.unstick() {
            Some(line) => format!("`{} --force` removes just the pre-delete finalizers", line.replace(" --force", "")),
            None => "remove just the pre-delete finalizers, which downshift will not do for this cluster".to_owned(),
        };
        format!(
            "Go past it only if you know that the cluster is to be destroyed, since a plain detach looks the same: {how}. Leave the HostedCluster to its owner"
        )
    }

    fn hook_advice(&self, repair: Advice) -> Advice {
        let Advice {
            because,
            next_step,
            command,
        } = repair;
        let is_traced = !self.view.cluster.name.namespace.is_empty();
        match self.unstick() {
            Some(line) if is_traced && matches!(self.guest(), Guest::Deleting | Guest::Gone) => {
                Advice::new(
                    because,
                    "The guest is going or gone, so the hook has nothing to save. Remove just the pre-delete finalizer",
                    Some(line),
                )
            }
            _ => {
                let past = self.past_the_hook();
                let (first, rest) = next_step.split_at_checked(1).unwrap_or_default();
                let repair = first.to_lowercase() + rest;
                let next_step = format!("Repair the hook. {past}. To repair it, {repair}");
                Advice::new(because, next_step, command)
            }
        }
    }

    fn stray(&self, hook: &'a Part) -> Option<Cause> {
        let Hook::Failed(_, repair) = self.judge(hook) else {
            return None;
        };
        let detail = "An add-on that is not in view waits for its pre-delete hook".to_owned();
        let advice = self.hook_advice(repair);
        let mut cause = self.cause(CauseCode::AddOnHookBlocked, hook, detail, advice, &[]);
        cause.fetch = command(
            "kubectl get managedclusters,managedclusteraddons -A -o yaml",
            &[],
        );
        Some(cause)
    }
}

struct Judge<'j, 'a> {
    above: &'j Above<'a>,
    family: Family<'a>,
    /// When something above last began to go.
    last_step: Option<Timestamp>,
}

impl Judge<'_, '_> {
    fn cause(&self, part: &Part) -> Option<Cause> {
        match part.tier {
            Tier::ManagedCluster => self.managed_cluster(part),
            Tier::AddOn => self.add_on(part),
            Tier::Work => self.work(part),
            Tier::AppliedWork => self.applied_work(part),
            Tier::Klusterlet => self.klusterlet(part),
            Tier::Application => self.application(part),
            Tier::Hook => None,
        }
    }

    fn has_stalled(&self, multiple: i32) -> bool {
        self.above.has_waited(self.last_step, multiple)
    }

    /// Whether what it waits for is being deleted, and so has the cause if there is one.
    fn waits_below(&self, part: &Part) -> bool {
        let mut below = self.family.get(&Some(&part.id)).into_iter().flatten();
        below.any(|it| it.is_deleting())
            || self.above.takes_the_cluster(part) && self.above.guest() == Guest::Deleting
    }

    /// Nothing is left to wait for, and the finalizer stays.
    fn idle(&self, part: &Part, multiple: i32) -> Option<Cause> {
        let above = self.above;
        let owed = |it: &String| Some((it.clone(), above.debtor(part, it)?));
        let Some((finalizer, debtor)) = part.finalizers.iter().find_map(owed) else {
            let detail = format!("{} waits for {}", part.id, part.finalizers.first()?);
            let next_step = "Revive the controller that owns it. downshift does not remove it";
            let advice = Advice::new("", next_step, above.layers.kubectl("get", part));
            let code = CauseCode::ForeignFinalizer;
            return (self.has_stalled(1)).then(|| above.cause(code, part, detail, advice, &[]));
        };
        let is_down = above.runs(debtor) == Some(false);
        let detail = format!(
            "{} waits for {} to remove {finalizer}",
            part.id, debtor.role
        );
        (self.has_stalled(if is_down { 1 } else { multiple }))
            .then(|| self.controller_down(part, debtor, detail))
    }

    fn controller_down(&self, part: &Part, debtor: Debtor, detail: String) -> Cause {
        let (above, role) = (self.above, debtor.role);
        let deployments = Vec::from_iter(debtor.deployments());
        let trails = deployments.iter().map(|it| above.trail(it, None));
        let failing = trails.filter_map(|it| failing_pod(&it)).next();
        let failing = failing.filter(|_| above.runs(debtor) != Some(true));
        let look = match (part.tier, debtor.namespace) {
            (Tier::Application, _) => command("kubectl get statefulsets -A", &[]),
            (Tier::Work, "") => {
                let agents = agents_namespace(&part.id.namespace);
                command("kubectl get pods -n {}", &[&agents])
            }
            (_, "") => command("kubectl get deployments -A", &[]),
            (_, namespace) => command("kubectl get pods -n {}", &[namespace]),
        };
        let caution = match part.tier {
            Tier::Work => "Stripping a work whose objects remain has them deleted an hour later",
            Tier::AppliedWork => "Stripping it leaves its objects to be deleted in no order",
            Tier::Application => "Stripping it abandons whatever it has not yet deleted",
            Tier::Klusterlet => "Stripping klusterlet-cleanup leaves the agents running",
            _ => "Stripping its finalizers leaves its works behind",
        };
        let mut advice = failing.unwrap_or_else(|| {
            let next_step = format!("Restore {role}, or read in its log what stops it");
            Advice::new("", next_step, above.layers.aimed(debtor.is_on_hub, look))
        });
        advice.next_step = format!("{caution}. {}", advice.next_step);
        let also = Vec::from_iter(&deployments);
        above.cause(CauseCode::FleetControllerDown, part, detail, advice, &also)
    }

    fn managed_cluster(&self, part: &Part) -> Option<Cause> {
        let (above, layers) = (self.above, self.above.layers);
        if self.waits_below(part) || above.stray_hooks().next().is_some() {
            return None;
        }
        let sees_all = layers.sees_all(Tier::AddOn) && layers.sees_all(Tier::Work);
        let is_blocked = part.sign_is("Deleting", false).is_some();
        let is_foreign = |it: &String| Debtor::of(it).is_none();
        let is_third_partys = !part.finalizers.is_empty() && part.finalizers.iter().all(is_foreign);
        if is_third_partys || sees_all && !is_blocked {
            return self.idle(part, SLOW);
        }
        let detail = format!("{} waits for its add-ons and works to go", part.id);
        let next_step =
            "Strip none of its finalizers, which would leave them behind. Find which of them stay";
        let look = "kubectl get managedclusteraddons,manifestworks -n {}";
        let look = layers.aimed(true, command(look, &[&part.id.name]));
        let advice = Advice::new("none of those in view is being deleted", next_step, look);
        let mut cause = above.cause(CauseCode::DetachBlocked, part, detail, advice, &[]);
        let all = "kubectl get managedclusteraddons,appliedmanifestworks,klusterlets -A -o yaml";
        cause.fetch = command(all, &[]).filter(|_| layers.is_dump());
        self.has_stalled(1).then_some(cause)
    }

    fn add_on(&self, part: &Part) -> Option<Cause> {
        let above = self.above;
        let has_hook = part.finalizers.iter().any(|it| it.ends_with("pre-delete"));
        let (hook, started) = (above.hook_of(part), part.sign("HookManifestCompleted"));
        if !has_hook || started.is_some_and(|it| it.is_true) || matches!(hook, Hook::Succeeded) {
            return self.idle(part, 1).filter(|_| !self.waits_below(part));
        }
        let has_waited = |multiple| above.has_waited(part.deleting_since, multiple);
        let agents = agents_namespace(&part.id.namespace);
        let (pod, advice) = match hook {
            Hook::Failed(pod, repair) => (Some(&pod.id), above.hook_advice(repair)),
            Hook::Running(pod) if has_waited(SLOW) => {
                let because = format!("{} is still running", pod.id);
                let next_step =
                    "Read what it waits for. downshift goes past a hook only once it has failed";
                let advice = Advice::new(because, next_step, logs(&pod.id, "--tail=200"));
                (Some(&pod.id), advice)
            }
            Hook::Unseen if !has_waited(1) => return None,
            Hook::Unseen if started.is_none() => {
                let detail = format!("{} has a pre-delete hook that was never started", part.id);
                return Some(self.controller_down(part, names::ADD_ON_MANAGER, detail));
            }
            Hook::Unseen if part.hosting_hook().is_none() => {
                let next_step = "Repair the hook or the guest's work agent. Once the guest is unreachable, the import controller goes past it";
                let look = above.layers.kubectl("describe", part);
                (None, Advice::new("it runs in the guest", next_step, look))
            }
            Hook::Unseen => {
                let look = command("kubectl get pods,events -n {}", &[&agents]);
                let repair = Advice::new("", "Find its pod", look);
                (None, above.hook_advice(repair))
            }
            Hook::Running(_) | Hook::Succeeded => return None,
        };
        let detail = format!(
            "{} waits for its pre-delete hook, and holds the detach of ManagedCluster {}",
            part.id, part.id.namespace
        );
        let code = CauseCode::AddOnHookBlocked;
        Some(above.cause(code, part, detail, advice, pod.as_slice()))
    }

    fn work(&self, part: &Part) -> Option<Cause> {
        let (above, stack) = (self.above, self.above.stack);
        if stack.is_in_guest(part) || !part.has_finalizer(names::WORK_CLEANUP) {
            return self.idle(part, SLOW);
        }
        let applied = stack.named_work(Tier::AppliedWork, &part.work);
        let is_seen = part.sign_is("Deleting", true).is_some();
        let sees_all = above.layers.sees_all(Tier::AppliedWork);
        match applied {
            Some(applied) if applied.is_deleting() => return None,
            // An old agent sets no condition.
            None if self.waits_below(part) && (is_seen || !sees_all) => return None,
            _ if !above.has_waited(part.deleting_since, 1) => return None,
            None if is_seen && !sees_all && !self.spares_a_live_cluster(part) => {
                let detail = format!(
                    "{} waits for what it applied, which is not in view",
                    part.id
                );
                let next_step = "Strip nothing. Its AppliedManifestWork lists what remains";
                let look = command("kubectl get appliedmanifestworks -o yaml", &[]);
                let (code, advice) = (
                    CauseCode::AppliedResourceRemaining,
                    Advice::new("", next_step, look),
                );
                return Some(above.cause(code, part, detail, advice, &[]));
            }
            _ => {}
        }
        let detail = match is_seen {
            true => format!(
                "The work agent has not finished the deletion of {}",
                part.id
            ),
            false => format!("The work agent has not seen the deletion of {}", part.id),
        };
        let mut cause = self.controller_down(part, names::WORK_AGENT, detail);
        let is_going = matches!(above.guest(), Guest::Deleting | Guest::Gone);
        let is_bare = applied.is_none() && sees_all && is_going && !self.waits_below(part);
        if let Some(line) = above.unstick().filter(|_| is_bare) {
            let next_step =
                "Restore the work agent, or release the work if nothing that it applied remains";
            cause.follow(cause.code, Advice::new("", next_step, Some(line)));
        }
        Some(cause)
    }

    fn spares_a_live_cluster(&self, part: &Part) -> bool {
        self.above.takes_the_cluster(part) && self.above.guest() == Guest::Live
    }

    /// While it is deleting, its targets are exactly what it waits for.
    fn applied_work(&self, part: &Part) -> Option<Cause> {
        let (above, view) = (self.above, self.above.view);
        let is_the_clusters = |id: &ObjectRef| {
            view.objects()
                .any(|it| it.is_deleting() && it.reference() == *id)
        };
        let mut kinds = part.targets.iter().map(|it| &it.id);
        // A namespace waits for the cluster in it.
        let is_around = |id: &ObjectRef| {
            id.kind == "Namespace"
                && id.name == view.cluster.name.namespace
                && above.guest() == Guest::Deleting
        };
        let is_theirs =
            |id: &ObjectRef| matches!(&*id.kind, "NodePool" | "Namespace") && is_the_clusters(id);
        if self.waits_below(part) || kinds.any(|it| is_around(it) || is_theirs(it)) {
            return None;
        }
        if self.spares_a_live_cluster(part) {
            let detail = format!(
                "The work agent has not deleted the HostedCluster, although ManifestWork {} is being deleted",
                part.work
            );
            let cause = self.controller_down(part, names::WORK_AGENT, detail);
            return self.has_stalled(1).then_some(cause);
        }
        let Some(first) = part.targets.first() else {
            return self.idle(part, SLOW);
        };
        let named = Vec::from_iter(part.targets.iter().take(MOST_NAMED).map(|it| &it.id));
        let more = match part.targets.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let (work, list) = (&part.work, named.iter().join(", "));
        let detail = format!("The AppliedManifestWork of {work} waits for {list}{more}");
        let next_step =
            "Strip neither work: they finish by themselves once that has gone. Find what holds it";
        // Describing a work would print its Secrets.
        let verb = if part.delivers_works() {
            "get"
        } else {
            "describe"
        };
        let advice = Advice::new("", next_step, kubectl(verb, &first.id));
        let code = CauseCode::AppliedResourceRemaining;
        (self.has_stalled(SLOW)).then(|| above.cause(code, part, detail, advice, &named))
    }

    fn klusterlet(&self, part: &Part) -> Option<Cause> {
        let above = self.above;
        let is_down = above.runs(names::KLUSTERLET_OPERATOR) == Some(false);
        if is_down || !part.has_finalizer(names::HOSTED_CLEANUP) {
            return self.idle(part, SLOW);
        }
        let gives_up = part
            .evicting_since
            .and_then(|it| it.checked_add(EVICTION).ok());
        let (because, restore) = match part.lacks_its_kubeconfig() {
            true => (
                "its Secret external-managed-kubeconfig is missing",
                "restore the Secret",
            ),
            false if above.has_waited(part.deleting_since.max(gives_up), 1) => (
                "the klusterlet operator cannot finish in the guest",
                "restore the operator's access to it",
            ),
            false => return None,
        };
        let only = "remove only klusterlet-hosted-cleanup";
        let look = above.layers.kubectl("describe", part);
        let (next_step, line) = match (above.guest(), above.unstick()) {
            (Guest::Deleting, Some(line)) => (format!("The guest is going, so {only}"), Some(line)),
            (Guest::Gone | Guest::Unseen, Some(line)) => (
                format!(
                    "If the guest lives, {restore}. Once you have confirmed that it is gone, {only}"
                ),
                Some(line),
            ),
            _ => (
                format!("Remove no finalizer while the guest may be meant to live, and {restore}"),
                look,
            ),
        };
        let detail = format!("{} waits to remove its objects from the guest", part.id);
        let (code, advice) = (
            CauseCode::KlusterletCleanupBlocked,
            Advice::new(because, next_step, line),
        );
        Some(above.cause(code, part, detail, advice, &[]))
    }

    fn application(&self, part: &Part) -> Option<Cause> {
        let hook = part.finalizers.iter().find(|it| {
            it.starts_with("pre-delete-")
                || it.starts_with("post-delete-") && self.above.guest() != Guest::Live
        });
        let (because, next_step) = match hook {
            _ if part.sign("DeletionError").is_some() => {
                ("it reports an error", "Fix what it reports")
            }
            _ if self.waits_below(part) => return None,
            Some(_) if self.has_stalled(SLOW) => {
                ("its deletion hook has not finished", "Repair the hook")
            }
            _ => return self.idle(part, SLOW),
        };
        let detail = format!("Argo CD cannot finish deleting {}", part.id);
        let next_step = format!(
            "Stripping its finalizer abandons whatever it has not yet deleted. {next_step}"
        );
        let advice = Advice::new(
            because,
            next_step,
            self.above.layers.kubectl("describe", part),
        );
        let code = CauseCode::ApplicationDeletionBlocked;
        Some(self.above.cause(code, part, detail, advice, &[]))
    }
}

impl Part {
    /// The operator then stops its clean-up without an error.
    pub(super) fn lacks_its_kubeconfig(&self) -> bool {
        let unready = self.sign_is("ReadyToApply", false);
        unready.is_some_and(|it| {
            it.text.contains("external-managed-kubeconfig") && it.text.contains("not found")
        })
    }
}
