//! Add-ons' pre-delete hooks, which run on the management cluster beside the guest's agents.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::names::{self, AGENTS};
use super::part::{Detail, hosting_work, work_in};
use super::stack::agents_namespace;
use super::{Above, Part, Tier};
use crate::advice::{Advice, logs};
use crate::diagnosis::failing_pod;
use crate::model::ObjectRef;

pub(super) enum Hook<'a> {
    /// It does not exist, or was not read.
    Unseen,
    Running(&'a Part),
    Failed(&'a Part, Advice),
    Succeeded,
}

impl<'a> Above<'a> {
    /// What the add-on's hook work applies.
    fn hook_targets(&self, add_on: &Part) -> impl Iterator<Item = &'a ObjectRef> + use<'a> {
        let (name, cluster) = (&add_on.id.name, &add_on.id.namespace);
        let work = format!("addon-{name}-pre-delete-hosting-{cluster}");
        let work = self.stack.named_work(Tier::Work, &work);
        let targets = work.into_iter().flat_map(|it| &it.targets).map(|it| &it.id);
        targets.filter(|it| matches!(&*it.kind, "Pod" | "Job"))
    }

    fn hook_homes(&self, add_on: &Part) -> BTreeSet<String> {
        let homes = self.hook_targets(add_on).map(|it| it.namespace.clone());
        (homes.chain([agents_namespace(&add_on.id.namespace)])).collect()
    }

    /// Where the pods are that must be read to judge the hooks.
    pub fn hook_namespaces(&self) -> BTreeSet<String> {
        let deleting = self.stack.of(Tier::AddOn).filter(|it| it.is_deleting());
        deleting.flat_map(|it| self.hook_homes(it)).collect()
    }

    /// Where the pods are that could explain a cause.
    pub fn namespaces_to_read(&self) -> BTreeSet<String> {
        let mut namespaces = self.hook_namespaces();
        namespaces.extend(self.is_busy().then(|| AGENTS.to_owned()));
        namespaces
    }

    pub(super) fn hooks_of(&self, add_on: &Part) -> Vec<&'a Arc<Part>> {
        let (name, cluster) = (&*add_on.id.name, &*add_on.id.namespace);
        let is_its = |hook: &&Arc<Part>| {
            let applier = hook.applier.as_deref().map(work_in);
            let by_name =
                || hook.id.name.starts_with(name) && hook.id.namespace == agents_namespace(cluster);
            let by_owner = applier.and_then(hosting_work);
            self.hook_targets(add_on).any(|it| *it == hook.id)
                || by_owner.map_or_else(by_name, |it| it == (name, cluster))
        };
        let homes = self.hook_homes(add_on);
        let hooks = homes.iter().flat_map(|it| self.evidence.above.hooks_in(it));
        hooks.filter(is_its).collect()
    }

    /// Unfinished hooks in a file that lacks their add-ons. Each shows that one is being deleted.
    pub(super) fn stray_hooks(&self) -> impl Iterator<Item = &'a Arc<Part>> + use<'a> {
        let above = *self;
        let is_attached = (self.stack.managed_cluster()).is_some_and(|it| !it.is_deleting());
        let is_all =
            self.layers.is_dump() && !is_attached && self.stack.of(Tier::AddOn).next().is_none();
        let keys = self.stack.keys.iter().filter(move |_| is_all);
        let hooks = keys.flat_map(move |it| above.evidence.above.hooks_in(&agents_namespace(it)));
        hooks.filter(move |it| !matches!(above.judge(it), Hook::Succeeded))
    }

    pub(super) fn judge(&self, hook: &'a Part) -> Hook<'a> {
        let Detail::Hook {
            has_succeeded: false,
            has_failed,
        } = hook.detail
        else {
            return Hook::Succeeded;
        };
        let unexplained = || {
            let because = format!("{} in {} has failed", hook.id, hook.id.namespace);
            Advice::new(because, "Fix what it reports", logs(&hook.id, "--tail=200"))
        };
        let advice = failing_pod(&self.trail(&hook.id, None));
        match advice.or_else(|| has_failed.then(unexplained)) {
            Some(advice) => Hook::Failed(hook, advice),
            None => Hook::Running(hook),
        }
    }

    /// One failure is enough to keep the hook from ever finishing.
    pub(super) fn hook_of(&self, add_on: &Part) -> Hook<'a> {
        let judged = self.hooks_of(add_on).into_iter().map(|it| self.judge(it));
        let worst = judged.min_by_key(|it| match it {
            Hook::Failed(..) => 0,
            Hook::Running(_) => 1,
            _ => 2,
        });
        worst.unwrap_or(Hook::Unseen)
    }
}

impl Part {
    /// The finalizer that waits for a hook on the management cluster.
    pub(super) fn hosting_hook(&self) -> Option<&'static str> {
        let mut known = names::HOSTING_PRE_DELETE.into_iter();
        known.find(|it| self.has_finalizer(it))
    }
}
