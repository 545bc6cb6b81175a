//! What HyperShift would delete once downshift sets it to work, although downshift would keep it.

use crate::platform::Loan;
use crate::protection::{Deleter, Exposure};
use crate::resource::Resource;
use crate::view::View;

#[derive(Debug, Clone, Default)]
pub struct Collateral {
    /// Those that were looked into. The others' answers are [`Exposure::None`].
    pub deleters: Vec<Deleter>,
    pub of_provider: Exposure,
    pub of_operators: Exposure,
    pub of_guest: Exposure,
    /// Only its silence: what it must not delete becomes the loan.
    pub of_publisher: Exposure,
    pub loan: Option<Loan>,
}

impl Collateral {
    /// Of those that act once the deletion begins. The guest does if the cluster has opted in.
    pub(crate) fn at_start(&self, has_opted_in: bool) -> &Exposure {
        let of_controllers = (&self.of_provider)
            .max(&self.of_operators)
            .max(&self.of_publisher);
        match has_opted_in {
            true => of_controllers.max(&self.of_guest),
            false => of_controllers,
        }
    }

    /// Why the cloud has not said, if asking again may help.
    pub fn doubt(&self) -> Option<&str> {
        let answers = [
            &self.of_provider,
            &self.of_operators,
            &self.of_guest,
            &self.of_publisher,
        ];
        answers.into_iter().find_map(|it| match it {
            Exposure::Unknown(why) => Some(why.as_str()),
            _ => None,
        })
    }

    /// Only an answer takes back what an earlier survey saw, since Force goes on without one.
    pub fn recall(&mut self, earlier: &Self) {
        if self.of_publisher != Exposure::None && earlier.loan.is_some() {
            (self.of_publisher, self.loan) = (Exposure::None, earlier.loan.clone());
        }
        for (now, before) in [
            (&mut self.of_provider, &earlier.of_provider),
            (&mut self.of_operators, &earlier.of_operators),
            (&mut self.of_guest, &earlier.of_guest),
        ] {
            if matches!(before, Exposure::Of(_)) && !matches!(now, Exposure::None | Exposure::Of(_))
            {
                now.clone_from(before);
            }
        }
    }

    /// What makes up for not asking a guest that could have cleaned up.
    pub fn stray_search(&self, view: &View) -> Option<Resource> {
        let is_spared = match self.of_guest {
            Exposure::None => false,
            // The deletion waits for the answer.
            Exposure::Unknown(_) if view.is_live() => false,
            _ => !(view.opted_in_to_guest_cleanup() || view.guest_api_is_dead()),
        };
        is_spared.then(|| view.cluster.rules().stray_search(view.cluster))?
    }

    /// Whether a run may be waiting for an answer, a permission or a tag to change.
    pub fn may_hold_up(&self, has_opted_in: bool) -> bool {
        self.doubt().is_some() || self.at_start(has_opted_in).lets_it_act().is_err()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_that_was_seen_stands_until_the_cloud_says_that_it_has_gone() {
        let of = |answer: &Exposure| Collateral {
            of_provider: answer.clone(),
            of_guest: answer.clone(),
            ..Collateral::default()
        };
        let (seen, other) = (Exposure::Of("a".into()), Exposure::Of("b".into()));
        let silent = Exposure::Unknown("503".into());
        for (before, now, kept) in [
            (&seen, &silent, &seen),
            (&seen, &Exposure::Denied("403".into()), &seen),
            (&seen, &silent.clone().waived(), &seen),
            (&seen, &other, &other),
            (&seen, &Exposure::None, &Exposure::None),
            (&Exposure::None, &silent, &silent),
        ] {
            let mut both = of(now);
            both.recall(&of(before));
            assert_eq!([&both.of_provider, &both.of_guest], [kept; 2]);
        }
    }
}
