//! Who we are and which cloud we talk to. Nothing here sends a request.

mod certificate;
mod credentials;
mod endpoints;

pub(crate) use certificate::Assertion;
pub(crate) use credentials::Identity;
pub use credentials::{AuthMethod, Credentials};
pub use endpoints::Endpoints;

/// Bad configuration, as one line: what is wrong, then the next step.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}; {next_step}")]
pub struct SetupError {
    problem: String,
    next_step: String,
}

impl SetupError {
    pub(crate) fn new(problem: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self {
            problem: problem.into(),
            next_step: next_step.into(),
        }
    }
}

/// A blank value counts as unset, and the newline that a mounted Secret often ends in is dropped.
fn filled(value: Option<String>) -> Option<String> {
    let value = value?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}
