//! The name that the program was called by, and the words that depend on it.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use clap::ArgMatches;
use regex::Regex;

static SUBCOMMAND: OnceLock<String> = OnceLock::new();

pub fn note_subcommand(matches: &ArgMatches) {
    let levels = std::iter::successors(matches.subcommand(), |(_, inner)| inner.subcommand());
    SUBCOMMAND.get_or_init(|| Vec::from_iter(levels.map(|(name, _)| name)).join(" "));
}

/// Such as `leaks settle`. It has none of the user's arguments.
pub fn subcommand() -> String {
    SUBCOMMAND.get().cloned().unwrap_or_default()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Invocation {
    Direct,
    /// As `kubectl downshift`.
    Plugin,
    /// By kubectl, to complete the plugin's command line.
    PluginCompletion,
}

impl Invocation {
    pub fn current() -> Self {
        static CURRENT: LazyLock<Invocation> = LazyLock::new(|| {
            let program = std::env::args_os().next().unwrap_or_default();
            match Path::new(&program).file_name().and_then(|it| it.to_str()) {
                Some("kubectl-downshift") => Invocation::Plugin,
                Some("kubectl_complete-downshift") => Invocation::PluginCompletion,
                _ => Invocation::Direct,
            }
        });
        *CURRENT
    }

    /// What the user types.
    pub fn program(self) -> &'static str {
        match self {
            Self::Direct => "downshift",
            Self::Plugin | Self::PluginCompletion => "kubectl downshift",
        }
    }

    /// Spells the commands that `text` suggests as this user types them. Messages are written with
    /// plain `downshift`, since the ledger, the conditions and JSON carry them to other readers.
    pub fn respell(self, text: &str) -> Cow<'_, str> {
        static SUGGESTION: LazyLock<Regex> = LazyLock::new(|| {
            let commands =
                "status|explain|unstick|destroy (?:cluster|infra|iam)|deprovision|leaks|history";
            Regex::new(&format!(r"(^|[ `])(?:kubectl )?downshift ({commands})\b"))
                .expect("the pattern is fixed")
        });
        match self {
            Self::Direct => text.into(),
            _ => SUGGESTION.replace_all(text, format!("${{1}}{} $2", self.program())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_commands_are_respelled_and_only_once() {
        let text = "downshift cannot check it; run `downshift leaks forget`, or downshift unstick \
                    a -n downshift --force";
        let respelled = "downshift cannot check it; run `kubectl downshift leaks forget`, or \
                         kubectl downshift unstick a -n downshift --force";
        assert_eq!(Invocation::Direct.respell(text), text);
        assert_eq!(Invocation::Plugin.respell(text), respelled);
        assert_eq!(Invocation::Plugin.respell(respelled), respelled);
    }
}
