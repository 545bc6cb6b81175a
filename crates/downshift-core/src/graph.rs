//! What must wait for what. Every deletion in a cloud is a node of one of these.
//!
//! A graph library wants each edge. Here a node waits for whole classes, which also grow while the
//! graph is worked through: 1,000 volumes after 500 VMs would be half a million edges.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;
use std::ptr;
use std::sync::Arc;

use crate::model::Identity;
use crate::resource::{self, After, Resource, ResourceType, Role};

/// Nodes of type `T`, in classes named by `K`. A `B` says why a node keeps those after it from going.
pub struct Graph<K, T, B> {
    classes: HashMap<K, Class<K, T, B>>,
    /// The nodes that nothing is known to hold up.
    candidates: VecDeque<Node<K, T>>,
}

/// Boxed, since it moves from queue to queue, and each keeps the room that it once needed.
type Node<K, T> = Box<(T, Place<K>)>;

/// Where a node stands in its graph.
#[derive(Default)]
pub struct Place<K> {
    pub classes: Vec<K>,
    /// It waits until no node of these is unfinished.
    pub after: Vec<K>,
}

struct Class<K, T, B> {
    unfinished: usize,
    waiting: Vec<Node<K, T>>,
    blocker: Option<B>,
}

impl<K, T, B> Default for Graph<K, T, B> {
    fn default() -> Self {
        Self {
            classes: HashMap::new(),
            candidates: VecDeque::new(),
        }
    }
}

impl<K: Clone + Eq + Hash, T, B: Clone> Graph<K, T, B> {
    pub fn add(&mut self, node: T, mut place: Place<K>) {
        place.classes.shrink_to_fit();
        place.after.shrink_to_fit();
        for key in &place.classes {
            let empty = Class {
                unfinished: 0,
                waiting: Vec::new(),
                blocker: None,
            };
            self.classes.entry(key.clone()).or_insert(empty).unfinished += 1;
        }
        self.candidates.push_back(Box::new((node, place)));
    }

    /// A node that waits for nothing, with what blocks it if one before it was to go and did not.
    pub fn take_ready(&mut self) -> Option<(T, Place<K>, Option<B>)> {
        while let Some(node) = self.candidates.pop_front() {
            let is_busy = |key: &&K| self.classes.get(*key).is_some_and(|it| it.unfinished > 0);
            match (node.1.after.iter().find(is_busy)).and_then(|key| self.classes.get_mut(key)) {
                Some(class) => class.waiting.push(node),
                None => {
                    let (node, place) = *node;
                    let blocker =
                        (place.after.iter()).find_map(|key| self.classes.get(key)?.blocker.clone());
                    return Some((node, place, blocker));
                }
            }
        }
        None
    }

    /// Has each node after these classes that is yet to be taken come with `blocker`.
    pub fn block(&mut self, classes: &[K], blocker: &B) {
        for key in classes {
            if let Some(class) = self.classes.get_mut(key) {
                class.blocker.get_or_insert_with(|| blocker.clone());
            }
        }
    }

    /// Counts a node as finished in these of its classes.
    pub fn finish(&mut self, classes: &[K]) {
        for key in classes {
            if let Some(class) = self.classes.get_mut(key) {
                class.unfinished = class.unfinished.saturating_sub(1);
                if class.unfinished == 0 {
                    self.candidates.extend(class.waiting.drain(..));
                }
            }
        }
    }
}

/// The resources of one type: one holder's, or all.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TypeKey {
    row: usize,
    holder: Option<Arc<str>>,
}

impl Place<TypeKey> {
    /// Derived from the resource's row, and from the rows that it names.
    pub fn of(cluster: &Identity, resource: &Resource) -> Self {
        let holder = Arc::<str>::from(resource.holder.as_str());
        let key = |row: &ResourceType, is_own: bool| TypeKey {
            row: ptr::from_ref(row).addr(),
            holder: is_own.then(|| holder.clone()),
        };
        let own = cluster.rules().type_of(cluster, resource);
        // What a search found may belong to any holder's machine.
        let is_search =
            |id| ResourceType::of(Role::MACHINE_SEARCH, id).class == resource::Class::Search;
        let has_own = !resource.found_through.as_ref().is_some_and(is_search);
        let (mut after, mut unread) = (Vec::new(), vec![(own, has_own)]);
        while let Some((row, is_own)) = unread.pop() {
            for edge in row.after {
                let (earlier, is_own) = match *edge {
                    After::Own(earlier) => (earlier, is_own),
                    After::Any(earlier) => (earlier, false),
                };
                if !after.contains(&key(earlier, is_own)) {
                    after.push(key(earlier, is_own));
                    unread.push((earlier, is_own));
                }
            }
        }
        let classes = vec![key(own, true), key(own, false)];
        Self { classes, after }
    }
}

#[cfg(test)]
mod tests;
