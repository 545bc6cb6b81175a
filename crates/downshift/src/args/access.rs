//! kubectl's flags for impersonation and patience.

use std::time::Duration;

use downshift_kube::Access;

use super::values;
use crate::hub::shell_word;

#[derive(Debug, Clone, clap::Args)]
pub struct AccessArgs {
    /// The user or service account to impersonate, on the hub too
    #[arg(global = true, long = "as", value_name = "USER", value_parser = subject)]
    as_user: Option<String>,
    /// A group to impersonate, with --as; may be repeated
    #[arg(global = true, long, value_name = "GROUP", value_parser = subject)]
    as_group: Vec<String>,
    /// How long one request to an API server may take with its retries, as `30s` or `30`; 0 means the default [default: 1m]
    #[arg(global = true, long, value_name = "DURATION", value_parser = patience)]
    request_timeout: Option<Duration>,
}

/// An empty one is refused: `--as=$UNSET` must not run with the kubeconfig's own rights.
fn subject(text: &str) -> Result<String, String> {
    let name = text.trim();
    match name.is_empty() || name.contains(char::is_control) {
        true => Err("write a name, on one line".to_owned()),
        false => Ok(name.to_owned()),
    }
}

fn patience(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<u32>() {
        Ok(seconds) => Ok(Duration::from_secs(seconds.into())),
        Err(_) => values::duration(text).map(|it| it.unsigned_abs()),
    }
}

impl AccessArgs {
    /// To kubectl a timeout of 0 is both its default and no limit. Every command here must end.
    pub fn access(&self) -> Access {
        Access {
            user: self.as_user.clone(),
            groups: self.as_group.clone(),
            request_timeout: self.request_timeout.filter(|it| !it.is_zero()),
        }
    }

    /// For a suggested command, of kubectl's or downshift's. Each flag has a space before it.
    pub fn spelled(&self) -> String {
        let user = self.as_user.iter().map(|it| ("--as", it.clone()));
        let groups = self.as_group.iter().map(|it| ("--as-group", it.clone()));
        let timeout = self.access().request_timeout;
        let timeout = timeout.map(|it| ("--request-timeout", format!("{}s", it.as_secs_f64())));
        let spell = |(flag, value): (&str, String)| format!(" {flag}={}", shell_word(&value));
        user.chain(groups).chain(timeout).map(spell).collect()
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn spelled(line: &str) -> Option<String> {
        let command = AccessArgs::augment_args(Command::new("c").no_binary_name(true));
        let matches = command.try_get_matches_from(line.split(' ')).ok()?;
        Some(AccessArgs::from_arg_matches(&matches).ok()?.spelled())
    }

    #[test]
    fn kubectls_forms_are_taken_and_spelt_again() {
        for (line, expected) in [
            ("--request-timeout 30", Some(" --request-timeout=30s")),
            ("--request-timeout 1m0.5s", Some(" --request-timeout=60.5s")),
            ("--request-timeout 0", Some("")),
            ("--request-timeout 0s", Some("")),
            ("--request-timeout=-1s", None),
            ("--as=", None),
            ("--as a\nb", None),
            (
                "--as $(a) --as-group b --as-group c,d",
                Some(" --as='$(a)' --as-group=b --as-group='c,d'"),
            ),
        ] {
            assert_eq!(spelled(line).as_deref(), expected, "{line}");
        }
    }
}
