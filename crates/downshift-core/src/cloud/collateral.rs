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
    pub loan: Option<Loan>,
}

impl Collateral {
    /// Of those that act once the deletion begins. The guest does if the cluster has opted in.
    pub(crate) fn at_start(&self, has_opted_in: bool) -> &Exposure {
        let of_controllers = (&self.of_provider).max(&self.of_operators);
        match has_opted_in {
            true => of_controllers.max(&self.of_guest),
            false => of_controllers,
        }
    }

    /// Why the cloud has not said, if asking again may help.
    pub fn doubt(&self) -> Option<&str> {
        let mut answers = [&self.of_provider, &self.of_operators, &self.of_guest].into_iter();
        answers.find_map(|it| match it {
            Exposure::Unknown(why) => Some(why.as_str()),
            _ => None,
        })
    }
}
