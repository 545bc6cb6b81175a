//! Turns a large cluster's lines into counts. A small cluster never has enough of one sort.

use std::collections::{BTreeMap, HashSet};

use downshift_core::plan::Rung;

use crate::engine::Event;
use crate::ui::Text;

/// A cluster with more things of one sort is large.
const FEW: usize = 20;
/// How many of each other sort a large cluster still names, such as its three groups.
const NAMED: usize = 3;

/// A type of cloud resource that was deleted, or a rung and the kind of object that it acted on.
type Sort = (Option<Rung>, String);

#[derive(Default)]
pub struct Folding {
    /// By id, since a step may be repeated.
    seen: BTreeMap<Sort, HashSet<String>>,
    is_large: bool,
    has_news: bool,
    /// The latest wait that has not been told.
    waiting: Option<String>,
}

impl Folding {
    /// Whether the event is left to [`news`](Self::news) to tell.
    pub fn folds(&mut self, event: &Event) -> bool {
        let (sort, id) = match event {
            Event::Deleted(it) => ((None, it.id.noun().into_owned()), it.id.to_string()),
            Event::Acted(step) if step.third_party.is_none() => {
                let sort = (Some(step.rung), step.object.kind.clone());
                (sort, step.object.name.clone())
            }
            Event::Waiting(line) if self.is_large => {
                (self.waiting, self.has_news) = (Some(line.to_string()), true);
                return true;
            }
            _ => return false,
        };
        let seen = self.seen.entry(sort).or_default();
        let is_new = seen.insert(id);
        self.is_large |= seen.len() > FEW;
        let folds = self.is_large && seen.len() > NAMED;
        self.has_news |= folds && is_new;
        self.waiting = None;
        folds
    }

    /// All so far, for a large cluster.
    pub fn totals(&self) -> Option<String> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for ((rung, noun), ids) in self.seen.iter().filter(|_| self.is_large) {
            // The others had lines of their own.
            if rung.is_none() || ids.len() > NAMED {
                parts.entry(*rung).or_default().push((ids.len(), noun));
            }
        }
        let parts = parts.into_iter().map(|(rung, mut counts)| {
            counts.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
            let counts = counts.iter().map(|(n, noun)| Text::counted(*n, noun));
            let counts = Vec::from_iter(counts).join(", ");
            match rung {
                None => format!("deleted {counts}"),
                Some(rung) => format!("{rung} on {counts}"),
            }
        });
        Some(Vec::from_iter(parts).join("; ")).filter(|it| !it.is_empty())
    }

    /// One line, if anything was folded since the last.
    pub fn news(&mut self) -> Option<String> {
        let totals = std::mem::take(&mut self.has_news).then(|| self.totals())??;
        Some(match self.waiting.take() {
            Some(waiting) => format!("{totals}; {waiting}"),
            None => totals,
        })
    }
}

#[cfg(test)]
mod tests {
    use downshift_core::model::ObjectRef;
    use downshift_core::plan::Step;
    use downshift_core::resource::{CloudId, Resource, Role};

    use super::*;

    fn resource(kind: &str, number: usize) -> Resource {
        let id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute";
        let id = CloudId::parse(&format!("{id}/{kind}/m-{number}"));
        Resource::new(id, Role::VM, "m", None)
    }

    fn step(kind: &str, number: usize) -> Step {
        Step {
            rung: Rung::Force,
            object: ObjectRef::named(kind, "n", &format!("m-{number}")),
            summary: String::new(),
            passed_over: Vec::new(),
            third_party: None,
            blocked: false,
            dead_end: None,
            is_shortcut: false,
            action: None,
        }
    }

    /// How many lines that takes.
    fn delete(folding: &mut Folding, machines: usize) -> usize {
        let mut lines = 0;
        for number in 0..machines {
            let (vm, disk) = (
                resource("virtualMachines", number),
                resource("disks", number),
            );
            let events = [
                Event::Deleted(&vm),
                Event::Deleted(&disk),
                Event::Acted(&step("Machine", number)),
                Event::Waiting("waiting for a Machine"),
            ];
            lines += events.iter().filter(|it| !folding.folds(it)).count();
        }
        lines
    }

    #[test]
    fn a_small_cluster_keeps_every_line_however_often_it_retries() {
        let mut folding = Folding::default();
        for _ in 0..5 {
            assert_eq!(delete(&mut folding, FEW), 4 * FEW);
        }
        assert_eq!((folding.news(), folding.totals()), (None, None));
    }

    #[test]
    fn a_large_cluster_is_counted_but_for_trouble_third_parties_and_its_own_objects() {
        let mut folding = Folding::default();
        assert_eq!(delete(&mut folding, 500), 4 * FEW);
        let totals = "deleted 500 VMs, 500 disks; Force on 500 Machines";
        let news = format!("{totals}; waiting for a Machine");
        assert_eq!((folding.news(), folding.news()), (Some(news), None));

        let hook = Step {
            third_party: Some("example.com/backup".to_owned()),
            ..step("Machine", 7)
        };
        let told = [
            Event::Acted(&hook),
            Event::Acted(&step("HostedCluster", 0)),
            Event::Trouble("throttled"),
            Event::Phase("Waiting for namespace"),
        ];
        assert!(told.iter().all(|event| !folding.folds(event)));
        assert_eq!(folding.totals().as_deref(), Some(totals));
    }
}
