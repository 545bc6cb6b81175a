//! Exit statuses, and the errors that end a command.

use std::fmt::Display;
use std::process::ExitCode;

use downshift_azure::SetupError;
use downshift_engine::Ending;
use downshift_kube::KubeError;

/// From the best to the worst, so that `max` combines them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    /// The clusters are gone, and the ledger holds what they left.
    Leaked,
    /// Running the command again resumes.
    Failed,
    /// Nothing was changed.
    BadInput,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::Leaked => 3,
        }
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        use Ending::*;
        match ending {
            Gone | NodePoolsGone | Destroyed | Skipped => Self::Done,
            Leaked => Self::Leaked,
            Blocked | Interrupted | Failed => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.code().into()
    }
}

/// One line that names the cause and the next step.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    message: String,
}

pub type Result<T = Exit> = std::result::Result<T, Failure>;

impl Failure {
    pub fn bad_input(message: impl Display) -> Self {
        Self {
            exit: Exit::BadInput,
            message: message.to_string(),
        }
    }

    pub fn failed(message: impl Display) -> Self {
        Self {
            exit: Exit::Failed,
            message: message.to_string(),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<KubeError> for Failure {
    fn from(error: KubeError) -> Self {
        match error {
            KubeError::Setup(_) | KubeError::Forbidden(_) | KubeError::Rejected(_) => {
                Self::bad_input(error)
            }
            _ => Self::failed(format_args!("{error}; run the command again")),
        }
    }
}

impl From<SetupError> for Failure {
    fn from(error: SetupError) -> Self {
        Self::bad_input(error)
    }
}
