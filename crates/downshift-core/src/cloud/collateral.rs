//! What HyperShift would delete once downshift sets it to work, although downshift would keep it.

use crate::platform::Loan;
use crate::protection::{Deleter, Exposure};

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

    /// Whether a run may be waiting for an answer, a permission or a tag to change.
    pub fn may_hold_up(&self, has_opted_in: bool) -> bool {
        self.doubt().is_some() || self.at_start(has_opted_in).lets_it_act().is_err()
    }
}
