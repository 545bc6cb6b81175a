//! Rules that make chosen requests go wrong, or run a test's own code around them.
//!
//! These are made up, as what a client must survive. The errors' sources are with [`ArmError`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crate::message::Request;
use crate::{ArmError, Method, Principal, Reply, id};

/// Which requests a rule applies to. Paths compare decoded and without regard to case.
#[derive(Clone, Debug, Default)]
pub struct When {
    method: Option<Method>,
    fragments: Vec<String>,
    ending: String,
    only_polls: bool,
    client_id: Option<String>,
    page: Option<usize>,
    skip: usize,
    times: Option<usize>,
}

impl When {
    /// Every request.
    pub fn any() -> Self {
        When::default()
    }

    /// A GET whose path contains `fragment`.
    pub fn get(fragment: &str) -> Self {
        When::any().method(Method::GET).path(fragment)
    }

    /// A DELETE whose path contains `fragment`.
    pub fn delete(fragment: &str) -> Self {
        When::any().method(Method::DELETE).path(fragment)
    }

    /// A GET whose path ends with `ending`, such as `/resourcegroups` or `/recordsets`.
    pub fn list(ending: &str) -> Self {
        When::any().method(Method::GET).path_ending(ending)
    }

    /// A poll of any long-running operation.
    pub fn poll() -> Self {
        When {
            only_polls: true,
            ..When::any()
        }
    }

    pub fn method(mut self, method: Method) -> Self {
        self.method = Some(method);
        self
    }

    /// The path contains this too.
    pub fn path(mut self, fragment: &str) -> Self {
        self.fragments.push(id::key(fragment));
        self
    }

    /// Tells a group from its contents, and a list from its members.
    pub fn path_ending(mut self, ending: &str) -> Self {
        self.ending = id::key(ending);
        self
    }

    pub fn by(mut self, principal: &Principal) -> Self {
        self.client_id = Some(principal.client_id().into());
        self
    }

    /// Only this page of a list, counted from 1.
    pub fn page(mut self, number: usize) -> Self {
        self.page = Some(number);
        self
    }

    /// Lets the first `count` matches pass.
    pub fn skip(mut self, count: usize) -> Self {
        self.skip = count;
        self
    }

    /// Applies at most `count` times.
    pub fn times(mut self, count: usize) -> Self {
        self.times = Some(count);
        self
    }

    /// Only this match, counted from 1.
    pub fn nth(self, number: usize) -> Self {
        self.skip(number.saturating_sub(1)).times(1)
    }

    fn matches(&self, request: &Request, caller: &Principal, is_poll: bool) -> bool {
        self.method
            .as_ref()
            .is_none_or(|method| *method == request.method)
            && self
                .fragments
                .iter()
                .all(|fragment| request.key.contains(fragment))
            && (is_poll || !self.only_polls)
            && request.key.ends_with(&self.ending)
            && self
                .client_id
                .as_ref()
                .is_none_or(|client_id| client_id == caller.client_id())
            && self.page.is_none_or(|page| page == request.cursor().0)
    }
}

/// What goes wrong. All matching rules apply, except that of those that replace or withhold
/// the reply only the earliest does; the others do not count the request.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers this; the request has no effect. An [`ArmError`] converts into it.
    Error(ArmError),
    /// The request takes effect, and this is answered all the same.
    ErrorAfterEffect(ArmError),
    /// Answers exactly this; the request has no effect.
    Reply(Reply),
    /// Never answers; the request has no effect.
    Hang,
    /// Closes the connection; the request has no effect.
    DropRequest,
    /// The request takes effect, then the connection is closed.
    DropReply,
    /// Waits this long before looking at the request.
    Delay(Duration),
    /// On a DELETE: it is accepted, and at its end the operation fails with this, deleting nothing.
    OperationFails(ArmError),
    /// On a DELETE: it is accepted, and ends as `Canceled`.
    OperationCanceled,
    /// On a DELETE: it is accepted, and runs for ever.
    OperationNeverEnds,
    /// On a DELETE: the operation reports success, yet the resource stays.
    OperationLies,
    /// `nextLink` and polling URLs start with this origin, such as `https://127.0.0.1:4443`.
    ForeignLinks(String),
    /// On a list: leaves out the entries with these names or ids.
    Hide(Vec<String>),
    /// On a list: still shows what has been deleted.
    KeepDeleted,
    /// On a list: an empty page whose `nextLink` goes on from the same place. Limit it with
    /// [`When::page`] or [`When::times`], or the list has no end.
    EmptyPage,
}

impl Fault {
    pub(crate) fn decides_reply(&self) -> bool {
        use Fault::*;
        matches!(
            self,
            Error(_) | ErrorAfterEffect(_) | Reply(_) | Hang | DropRequest | DropReply
        )
    }
}

/// A rule in force. Dropping the handle leaves it in force.
#[derive(Clone, Debug, Default)]
pub struct Injection(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    hits: AtomicUsize,
    lifted: AtomicBool,
}

impl Injection {
    /// How many requests it has applied to.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    pub fn lift(&self) {
        self.0.lifted.store(true, SeqCst);
    }
}

pub(crate) type Hook = Arc<dyn Fn() + Send + Sync>;

pub(crate) enum Action {
    Fault(Fault),
    Before(Hook),
    After(Hook),
}

#[derive(Default)]
pub(crate) struct Rules(Vec<(When, Action, Injection)>);

/// What the rules hold for one request.
#[derive(Default)]
pub(crate) struct Triggered {
    pub faults: Vec<Fault>,
    pub before: Vec<Hook>,
    pub after: Vec<Hook>,
}

impl Rules {
    pub fn add(&mut self, when: When, action: Action) -> Injection {
        let injection = Injection::default();
        self.0.push((when, action, injection.clone()));
        injection
    }

    pub fn trigger(&mut self, request: &Request, caller: &Principal, is_poll: bool) -> Triggered {
        self.0.retain(|(when, _, injection)| {
            !injection.0.lifted.load(SeqCst) && when.times != Some(injection.hits())
        });
        let mut triggered = Triggered::default();
        for (when, action, injection) in &mut self.0 {
            let outranked = matches!(action, Action::Fault(fault) if fault.decides_reply())
                && triggered.faults.iter().any(Fault::decides_reply);
            if outranked || !when.matches(request, caller, is_poll) {
                continue;
            }
            if when.skip > 0 {
                when.skip -= 1;
                continue;
            }
            injection.0.hits.fetch_add(1, SeqCst);
            match action {
                Action::Fault(fault) => triggered.faults.push(fault.clone()),
                Action::Before(hook) => triggered.before.push(hook.clone()),
                Action::After(hook) => triggered.after.push(hook.clone()),
            }
        }
        triggered
    }
}
