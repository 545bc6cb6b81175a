//! What may be done above a HostedCluster. Each remedy removes one finalizer or deletes one work.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::causes::SLOW;
use super::hooks::Hook;
use super::names::{self, KLUSTERLET_PREFIX};
use super::{Above, Guest, Part, Target, Tier};
use crate::ledger::Record;
use crate::model::{self, Identity, ObjectRef};
use crate::plan::{self, Policy, Rung, Step};

/// What the user allows, and what else bears on it.
#[derive(Clone, Copy)]
pub struct Consent<'c> {
    pub policy: &'c Policy,
    /// Whether the user gave this cluster's name, and not `--all` or a selector.
    pub is_named: bool,
    pub record: Option<&'c Record>,
    /// When an observer last saw something go, which leaves no timestamp behind.
    pub last_change: Option<Timestamp>,
}

/// What was asked of the management cluster for one plan. Whatever is missing is unknown.
#[derive(Debug, Default)]
pub struct Sightings {
    /// Whether each of [`Above::to_look_up`] exists, or why that is not known.
    pub objects: BTreeMap<Target, Result<bool, String>>,
    /// Whether the pods and Jobs of [`Above::hook_namespaces`] were all listed.
    pub hooks: Option<Result<(), String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Release(&'static str),
    Delete,
}

/// Leave to make one change. Only [`Above::remedies`] gives it.
#[derive(Debug, Clone)]
pub struct Remedy {
    part: Arc<Part>,
    edit: Edit,
    step: Step,
    due: Timestamp,
}

impl Remedy {
    pub fn part(&self) -> &Part {
        &self.part
    }

    pub fn edit(&self) -> Edit {
        self.edit
    }

    pub fn step(&self) -> &Step {
        &self.step
    }

    fn barred(&self, why: String) -> Step {
        let summary = format!("will not {}", self.step.summary);
        Step {
            passed_over: vec![(Rung::Finish, why)],
            blocked: true,
            ..step(Rung::Wait, &self.part.id, summary)
        }
    }
}

#[derive(Debug, Default)]
pub struct Remedies {
    pub due: Vec<Remedy>,
    /// Those that only time stands in the way of.
    pub later: Vec<Step>,
    /// Waits that nothing allowed will end, each with the reason.
    pub barred: Vec<Step>,
}

fn step(rung: Rung, object: &ObjectRef, summary: String) -> Step {
    Step {
        rung,
        object: object.clone(),
        summary,
        passed_over: Vec::new(),
        third_party: None,
        blocked: false,
        dead_end: None,
        is_shortcut: false,
        action: None,
    }
}

impl Remedies {
    /// Bars all that are due, for a reason that the objects do not show.
    pub fn bar(&mut self, why: &str) {
        let due = self.due.drain(..);
        self.barred.extend(due.map(|it| it.barred(why.to_owned())));
    }
}

impl Above<'_> {
    /// What would help, if it is allowed and what it rests on is confirmed.
    fn candidate(&self, part: &Arc<Part>, last_change: Option<Timestamp>) -> Option<Remedy> {
        let (stack, since) = (self.stack, part.deleting_since);
        let (edit, why, due) = match part.tier {
            Tier::Work if self.has_outlived_its_add_on(part) => {
                (Edit::Delete, "its add-on has gone", Timestamp::MIN)
            }
            _ if !part.is_deleting() || !self.is_under_way() => return None,
            Tier::AddOn if stack.managed_cluster().is_none_or(|it| it.is_deleting()) => {
                part.sign_is("HookManifestCompleted", false)?;
                let (why, multiple) = match self.hook_of(part) {
                    Hook::Failed(..) => ("its hook has failed", 1),
                    Hook::Unseen => ("its hook has no pod", SLOW),
                    Hook::Running(_) | Hook::Succeeded => return None,
                };
                let edit = Edit::Release(part.hosting_hook()?);
                (edit, why, self.due(since, multiple))
            }
            Tier::Klusterlet
                if part.has_finalizer(names::HOSTED_CLEANUP) && self.guest() != Guest::Live =>
            {
                let due = self.due(since.filter(|_| !part.lacks_its_kubeconfig()), 1);
                let why = "the HostedCluster is deleting or gone";
                (Edit::Release(names::HOSTED_CLEANUP), why, due)
            }
            Tier::Work if self.is_bare(part) => {
                let due = self.due(since.max(last_change), 1);
                let why = "the work agent has not released it, and nothing that it applied remains";
                (Edit::Release(names::WORK_CLEANUP), why, due)
            }
            _ => return None,
        };
        let summary = match edit {
            Edit::Release(finalizer) => format!("remove {finalizer} from {}", part.id),
            Edit::Delete => format!("delete {}", part.id),
        };
        let mut step = step(Rung::Finish, &part.id, summary);
        step.passed_over.push((Rung::Wait, why.to_owned()));
        Some(Remedy {
            part: part.clone(),
            edit,
            step,
            due,
        })
    }

    /// Whether a deleting work has no AppliedManifestWork, of any agent.
    fn is_bare(&self, work: &Part) -> bool {
        work.has_finalizer(names::WORK_CLEANUP)
            && !self.stack.is_in_guest(work)
            && !self.stack.applied.contains(&work.id)
    }

    fn candidates(&self, last_change: Option<Timestamp>) -> impl Iterator<Item = Remedy> {
        (self.stack.parts()).filter_map(move |it| self.candidate(it, last_change))
    }

    /// The first step of `unstick` for this object, if what it then reads bears it out.
    pub fn likely_step(&self, object: &ObjectRef) -> Option<Step> {
        let remedy = self.candidate(self.stack.get(object)?, None)?;
        Some(remedy.step).filter(|_| self.guest() != Guest::Live)
    }

    pub fn has_a_remedy(&self) -> bool {
        self.candidates(None).next().is_some()
    }

    /// The objects that must be absent before their work is released.
    pub fn to_look_up(&self) -> Vec<Target> {
        let released = self.candidates(None);
        let works = released.filter(|it| it.edit == Edit::Release(names::WORK_CLEANUP));
        works.flat_map(|it| it.part.targets.clone()).collect()
    }

    /// Why nothing at all may be done above this cluster.
    pub fn refusal(&self, consent: &Consent) -> Option<String> {
        // That the HostedCluster is not deleting is judged for each remedy.
        let policy = consent.policy.starting_deletion();
        let own = plan::refusal(self.view, &policy, consent.record, self.clock.now);
        let protected = self.stack.parts().find(|it| it.is_protected);
        let is_unread = Tier::LISTED.iter().any(|it| !self.layers.sees_all(*it));
        let unread = || (self.layers.gaps().pop()).unwrap_or("the hub was not read".to_owned());
        let twin = self.view.twin().filter(|_| self.guest() == Guest::Live);
        let rival = self.stack.rival.as_ref();
        (own.map(|it| it.to_string()))
            .or(protected.map(|it| format!("{} is protected by {}", it.id, model::names::PROTECT)))
            .or_else(|| is_unread.then(unread))
            .or(rival.map(|it| format!("the hub's objects could also be those of {it}")))
            .or(twin.map(|it| format!("{it} has the same infraID")))
    }

    /// Why nothing may be done, if one of the `held` clusters could have the same ManagedCluster.
    pub fn held_namesake(&self, held: &[Identity]) -> Option<String> {
        let answers_to = |word: &String| !word.is_empty() && self.stack.answers_to(word);
        let mut others = held.iter().filter(|it| it.name != self.view.cluster.name);
        let other = others.find(|it| answers_to(&it.name.name) || answers_to(&it.infra_id))?;
        Some(format!(
            "the hub's objects may be those of {}, which is held",
            other.name
        ))
    }

    /// Why this remedy is not proved safe.
    fn doubt(&self, remedy: &Remedy, sightings: &Sightings) -> Option<String> {
        let (part, stack) = (&*remedy.part, self.stack);
        let home = stack.home.as_ref().map(|it| &it.name);
        let top = stack.managed_cluster();
        let places = [
            part.hosting.as_ref(),
            top.and_then(|it| it.hosting.as_ref()),
        ];
        let places = Vec::from_iter(places.into_iter().flatten());
        let is_here = !places.is_empty() && places.iter().all(|it| Some(*it) == home);
        if part.tier.is_on_hub() && !is_here {
            return Some("nothing shows that it is for this management cluster".to_owned());
        }
        match (part.tier, remedy.edit) {
            (Tier::AddOn, _) => match &sightings.hooks {
                Some(Ok(())) => None,
                Some(Err(why)) => Some(format!("cannot read its hook: {why}")),
                None => Some("its hook was not read".to_owned()),
            },
            (Tier::Work, Edit::Delete) => {
                let applied = stack.named_work(Tier::AppliedWork, &part.work);
                let applied = applied.into_iter().flat_map(|it| &it.targets);
                let is_more = |it: &&Target| match &*it.id.kind {
                    "Namespace" => (it.id.name.strip_prefix(KLUSTERLET_PREFIX))
                        .is_none_or(|it| !stack.keys.contains(it)),
                    kind => matches!(
                        kind,
                        "HostedCluster" | "NodePool" | "ManifestWork" | "Klusterlet"
                    ),
                };
                let more = part.targets.iter().chain(applied).find(is_more);
                let why = more.map(|it| format!("it applies {it}, which is not an add-on's"));
                let is_owner = stack.owners.contains(&part.id);
                why.or(is_owner.then(|| "it owns the HostedCluster".to_owned()))
            }
            (Tier::Work, Edit::Release(_)) => {
                let is_owner = stack.owners.contains(&part.id) && self.guest() != Guest::Gone;
                let why = part
                    .targets
                    .iter()
                    .find_map(|it| match sightings.objects.get(it) {
                        Some(Ok(false)) => None,
                        Some(Ok(true)) => Some(format!("{it}, which it applied, remains")),
                        Some(Err(why)) => Some(format!("cannot tell whether {it} remains: {why}")),
                        None => Some(format!("{it} was not looked up")),
                    });
                why.or(is_owner.then(|| "its HostedCluster remains".to_owned()))
            }
            _ => None,
        }
    }

    pub fn remedies(&self, consent: &Consent, sightings: &Sightings) -> Remedies {
        let (mut remedies, refusal) = (Remedies::default(), self.refusal(consent));
        let is_live = self.guest() == Guest::Live;
        let is_forced = consent.is_named && consent.policy.ceiling == Rung::Force;
        let releases =
            "the HostedCluster is not being deleted, and this may let its owner delete it";
        // A live HostedCluster can have a ManagedCluster whose name leads nobody to it.
        let is_untraced = self.view.cluster.name.namespace.is_empty();
        let unforced = match () {
            () if is_forced => None,
            () if is_live => Some(format!("{releases}; if the cluster is to be destroyed, give its name and --force")),
            () => is_untraced.then(|| "nothing shows which HostedCluster this was for; if that has gone, give this name and --force".to_owned()),
        };
        let began = self.deleting_since();
        let graced = began.and_then(|it| it.saturating_add(consent.policy.grace).ok());
        for mut remedy in self.candidates(consent.last_change) {
            let bar = (refusal.clone()).or_else(|| self.doubt(&remedy, sightings));
            if let Some(why) = bar.or(unforced.clone()) {
                remedies.barred.push(remedy.barred(why));
                continue;
            }
            if is_live {
                remedy.due = remedy.due.max(graced.unwrap_or(Timestamp::MIN));
                remedy.step.rung = Rung::Force;
                (remedy.step.passed_over).push((Rung::Finish, releases.to_owned()));
                if let Edit::Release(finalizer) = remedy.edit {
                    remedy.step.third_party = Some(finalizer.to_owned());
                }
            }
            match remedy.due <= self.clock.now {
                true => remedies.due.push(remedy),
                false => {
                    remedy.step.summary += &format!(", at {:.0}", remedy.due);
                    remedies.later.push(remedy.step);
                }
            }
        }
        remedies
    }
}
