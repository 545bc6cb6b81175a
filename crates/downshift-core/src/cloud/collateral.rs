//! What HyperShift would delete once downshift sets it to work, although downshift would keep it.

use crate::platform::Loan;
use crate::protection::Exposure;

#[derive(Debug, Clone, Default)]
pub struct Collateral {
    pub of_controllers: Exposure,
    pub of_guest: Exposure,
    pub loan: Option<Loan>,
}

impl Collateral {
    /// Why the cloud has not said, if asking again may help.
    pub fn doubt(&self) -> Option<&str> {
        let mut answers = [&self.of_controllers, &self.of_guest].into_iter();
        answers.find_map(|it| match it {
            Exposure::Unknown(why) => Some(why.as_str()),
            _ => None,
        })
    }
}
