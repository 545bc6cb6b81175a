//! Whose turn it is among the gone clusters. A cloud account that hangs or throttles holds up only its own.

use std::collections::{HashMap, VecDeque};

use downshift_core::model::Identity;

/// This bounds the connections that the ledger costs.
const AT_ONCE: usize = 16;
/// What an account may have under way when others have taken all of those, up to `MOST` in all.
const ASSURED: usize = 4;
const MOST: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Account(String);

impl Account {
    pub fn of(cluster: &Identity) -> Self {
        let site = &cluster.location;
        let azure = site.azure.as_ref().map(|it| it.group.subscription());
        let aws = site.aws.as_ref().map(|it| &*it.account);
        Self(azure.or(aws).unwrap_or_default().to_lowercase())
    }
}

#[derive(Default)]
pub struct Queue {
    /// Each key with its ticket. No line is empty.
    lines: HashMap<Account, VecDeque<(u64, u128)>>,
    tickets: u64,
}

impl Queue {
    pub fn push(&mut self, account: Account, key: u128) {
        self.tickets += 1;
        (self.lines.entry(account).or_default()).push_back((self.tickets, key));
    }

    /// The next that may start beside those that are `busy`: the oldest of the least busy account.
    pub fn pop<'a>(&mut self, busy: impl IntoIterator<Item = &'a Account>) -> Option<u128> {
        let mut counts = HashMap::<_, usize>::new();
        for account in busy {
            *counts.entry(account).or_default() += 1;
        }
        let all: usize = counts.values().sum();
        let own = |account: &Account| counts.get(account).copied().unwrap_or(0);
        let lines = self.lines.iter();
        let (account, _) =
            lines.min_by_key(|(account, line)| (own(account), line.front().copied()))?;
        if all >= AT_ONCE && (own(account) >= ASSURED || all >= MOST) {
            return None;
        }
        let account = account.clone();
        let line = self.lines.get_mut(&account)?;
        let (_, key) = line.pop_front()?;
        if line.is_empty() {
            self.lines.remove(&account);
        }
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A key's hundreds are its account.
    fn account(key: u128) -> Account {
        Account((key / 100).to_string())
    }

    fn start(
        queue: &mut Queue,
        new: impl Iterator<Item = u128>,
        busy: &mut Vec<Account>,
    ) -> Vec<u128> {
        new.for_each(|key| queue.push(account(key), key));
        let mut started = Vec::new();
        while let Some(key) = queue.pop(busy.iter()) {
            busy.push(account(key));
            started.push(key);
        }
        started
    }

    #[test]
    fn an_account_that_is_stuck_with_a_long_line_does_not_hold_up_another() {
        let (mut queue, mut busy) = (Queue::default(), Vec::new());
        assert_eq!(start(&mut queue, 0..100, &mut busy), Vec::from_iter(0..16));
        assert_eq!(start(&mut queue, 100..110, &mut busy), [100, 101, 102, 103]);
        busy.pop();
        assert_eq!(start(&mut queue, 0..0, &mut busy), [104]);
        // However many accounts there are, the connections stay few.
        start(&mut queue, (2..200).map(|it| it * 100), &mut busy);
        assert_eq!(busy.len(), MOST);
    }
}
