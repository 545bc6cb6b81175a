//! Lets one write through at a time, and holds its reply until the test has decided on it.

use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Write;

#[derive(Default)]
pub struct Turnstile {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default, PartialEq)]
enum State {
    #[default]
    Free,
    Writing,
    Answered(Write),
    /// The test has spared the process, and the reply is about to be sent.
    Spared,
    Closed,
    /// Every write passes at once.
    Unlocked,
}

/// The servers' side. Both calls block.
impl Turnstile {
    /// False if the write must have no effect.
    pub fn enter(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| {
            !matches!(state, State::Free | State::Closed | State::Unlocked)
        });
        let is_open = *state == State::Free;
        if is_open {
            *state = State::Writing;
        }
        is_open || *state == State::Unlocked
    }

    /// Returns once the reply may be sent, or there is nobody left to read it.
    pub fn leave(&self, write: Write) {
        let mut state = self.state.lock();
        if *state == State::Writing {
            *state = State::Answered(write);
            self.changed.notify_all();
        }
        self.changed
            .wait_while(&mut state, |state| matches!(state, State::Answered(_)));
        if *state == State::Spared {
            *state = State::Free;
            self.changed.notify_all();
        }
    }
}

/// The test's side.
impl Turnstile {
    /// The write whose reply is held, if there is one within a moment.
    pub fn answered(&self) -> Option<Write> {
        let mut state = self.state.lock();
        let is_pending = |state: &mut State| !matches!(state, State::Answered(_));
        self.changed
            .wait_while_for(&mut state, is_pending, Duration::from_millis(100));
        match &*state {
            State::Answered(write) => Some(write.clone()),
            _ => None,
        }
    }

    pub fn let_reply(&self) {
        self.set(State::Spared);
    }

    pub fn unlock(&self) {
        self.set(State::Unlocked);
    }

    pub fn close(&self) {
        self.set(State::Closed);
    }

    fn set(&self, state: State) {
        *self.state.lock() = state;
        self.changed.notify_all();
    }
}
