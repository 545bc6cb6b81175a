//! How a summary ends: what remains, and the one command to run next.

use downshift_core::advice::command;
use downshift_core::text::count;

use super::{Command, Report, Status};
use crate::engine::{Ending, Outcome};
use crate::exit::Exit;
use crate::hub::shell_word;

const PLACE: [&str; 3] = ["--kubeconfig", "--context", "--ledger-namespace"];
const ACCESS: [&str; 3] = ["--as", "--as-group", "--request-timeout"];
const FOR_AZURE: [&str; 2] = ["--azure-creds", "--azure-auth"];
const FOR_AWS: [&str; 7] = [
    "--aws-creds",
    "--role-arn",
    "--sts-creds",
    "--vpc-owner-aws-creds",
    "--aws-management-account",
    "--aws-management-creds",
    "--aws-management-role-arn",
];

/// The command line, as its user typed it.
pub struct Typed(Vec<String>);

impl Typed {
    pub fn now() -> Self {
        let words = std::env::args_os().skip(1);
        Self(words.map(|it| it.to_string_lossy().into_owned()).collect())
    }

    /// Its words, each with whether it is one of `flags` or the value of one.
    fn marked<'a>(&'a self, flags: &'a [&str]) -> impl Iterator<Item = (String, bool)> {
        let is_flag = |word: &str| flags.contains(&word);
        let before = [""].into_iter().chain(self.0.iter().map(String::as_str));
        self.0.iter().zip(before).map(move |(word, before)| {
            let (name, value) = word
                .split_once('=')
                .filter(|_| word.starts_with("--"))
                .unzip();
            let spelled = match name.zip(value) {
                Some((name, value)) => format!(" {}={}", shell_word(name), shell_word(value)),
                None => format!(" {}", shell_word(word)),
            };
            (spelled, is_flag(name.unwrap_or(word)) || is_flag(before))
        })
    }

    fn only(&self, flags: &[&str]) -> String {
        self.marked(flags)
            .filter(|it| it.1)
            .map(|it| it.0)
            .collect()
    }

    fn without(&self, flags: &[&str]) -> String {
        let rest = self.marked(flags).filter(|it| !it.1).map(|it| it.0);
        format!(
            "downshift{}",
            String::from_iter(rest.filter(|it| it != " --dry-run"))
        )
    }

    /// For a command that works on one management cluster, as every command does on its first.
    fn first_place(&self) -> String {
        let contexts = self.only(&["--context"]);
        let second = contexts.match_indices(" --context").nth(1);
        let first = &contexts[..second.map_or(contexts.len(), |(at, _)| at)];
        self.only(&["--kubeconfig", "--ledger-namespace"]) + first + &self.only(&ACCESS)
    }

    /// `suggested`, made to reach the same management clusters and, if it takes them, the same clouds.
    fn reaching(&self, suggested: &str) -> String {
        let mut line = suggested.to_owned();
        for (flags, other) in [
            (&FOR_AZURE[..], " cluster aws "),
            (&FOR_AWS, " cluster azure "),
        ] {
            let given = self.only(flags);
            if !given.is_empty() && !suggested.contains(other) {
                line = line.replace(&format!(" {} FILE", flags[0]), "") + &given;
            }
        }
        // A scan reads one subscription or account, and takes no map.
        let map = self.only(&["--credentials-map"]);
        if !map.is_empty() && !suggested.contains(" leaks scan") {
            line = line
                .replace(" --azure-creds FILE", "")
                .replace(" --aws-creds FILE", "")
                + &map;
        }
        line + &self.only(&PLACE) + &self.only(&ACCESS)
    }
}

impl Report {
    fn next_after_plan(&self, typed: &Typed) -> (String, String) {
        let open = self.planned().iter().filter(|it| it.in_ledger).count();
        let words = match (self.would_finish(), self.foresight.unchecked.is_empty()) {
            (false, _) => "It would not finish as things stand. Once that is dealt with",
            _ if open > 0 => &format!(
                "It would leave {} in the ledger, and exit 3. To run it",
                count(open, "cloud resource")
            ),
            (true, true) => "Nothing was found that would stop it. To run it",
            (true, false) => "Nothing that could be checked would stop it. To run it",
        };
        (words.to_owned(), typed.without(&[]))
    }

    fn next_after_failure(&self, typed: &Typed) -> (String, String) {
        let outcomes = self.clusters.outcomes().iter();
        let stuck = Vec::from_iter(outcomes.filter(|it| Exit::from(it.result) == Exit::Failed));
        let remains = match stuck.len() {
            0 => "Not finished".to_owned(),
            n => format!("{} not finished", count(n, "cluster")),
        };
        let blocked = stuck
            .iter()
            .find(|it| it.result == Ending::Blocked && !it.causes.is_empty());
        let explain = blocked.and_then(|it| {
            command(
                "downshift explain {} -n {}",
                &[&it.cluster.name, &it.cluster.namespace],
            )
        });
        match explain {
            _ if self.appeared.as_ref().is_some_and(|it| !it.is_empty()) => (
                format!("{remains}. Plan again"),
                typed.without(&["--plan", "--report"]) + " --dry-run",
            ),
            Some(explain) => (
                format!("{remains}. For the cause, and what to do about it"),
                explain + &typed.first_place() + &typed.only(&["--hub-context"]),
            ),
            None => (
                format!("{remains}. Running the same command again resumes"),
                typed.without(&[]),
            ),
        }
    }

    fn next_after_leaks(&self, typed: &Typed) -> (String, String) {
        let left = count(self.totals().sum()[2], "cloud resource");
        let of_clusters = self.clusters.outcomes().iter().flat_map(|it| &it.left);
        let of_phases = self.items().filter(|it| it.outcome == Status::Left);
        let mut reasons = of_clusters
            .map(|it| &it.reason)
            .chain(of_phases.map(|it| &it.reason));
        let flag = " --delete-guest-data";
        let is_data = reasons.all(|it| it.contains(flag));
        // A suggestion to delete data reaches no further than this run did.
        let mut leaked = self
            .clusters
            .outcomes()
            .iter()
            .filter(|it| !it.left.is_empty());
        let settle = match (self.command, leaked.next(), leaked.next()) {
            (Command::LeaksSettle, ..) => Some(typed.without(&["--plan", "--report"])),
            (_, Some(Outcome { cluster, .. }), None) => {
                let own = command(
                    "downshift leaks settle {} -n {}",
                    &[&cluster.name, &cluster.namespace],
                );
                own.map(|it| typed.reaching(&it))
            }
            _ => None,
        };
        match self.command {
            Command::DestroyInfra | Command::DestroyIam => (
                format!(
                    "{left} left, in no ledger. The same command finds them again by their tags"
                ),
                typed.without(&[]) + if is_data { flag } else { "" },
            ),
            _ if is_data && let Some(settle) = settle => (
                format!(
                    "{left} left in the ledger, all of them data. To see what deleting them takes"
                ),
                settle + flag + " --dry-run",
            ),
            _ => (
                format!("{left} left in the ledger, still there or unchecked. To list them"),
                "downshift leaks list".to_owned() + &typed.first_place(),
            ),
        }
    }

    fn next_after_success(&self, typed: &Typed) -> Option<(String, String)> {
        let remains = "Done. unstick leaves the infrastructure";
        match self.spared.as_slice() {
            [] => None,
            [(cluster, destroy)] => Some((
                format!("{remains} of {cluster}. To see what removing that takes"),
                typed.reaching(destroy) + " --dry-run",
            )),
            many => Some((
                format!(
                    "{remains} of {}. For what there is of it, and how to remove that",
                    count(many.len(), "cluster")
                ),
                typed.reaching("downshift leaks scan"),
            )),
        }
    }

    /// What remains, and the command that deals with it. `None` if nothing is left to do.
    pub(super) fn next(&self, typed: &Typed) -> Option<(String, String)> {
        match self.exit_code {
            _ if self.dry_run => Some(self.next_after_plan(typed)),
            Exit::Done => self.next_after_success(typed),
            Exit::Leaked => Some(self.next_after_leaks(typed)),
            Exit::Failed | Exit::BadInput => Some(self.next_after_failure(typed)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_reaches_the_same_places_and_a_value_stays_one_word() {
        let line = "unstick|a|--context=b c|--plan|p.json|--dry-run|--azure-creds|$(x)|--force";
        let typed = Typed(line.split('|').map(str::to_owned).collect());
        assert_eq!(
            typed.without(&["--plan"]),
            "downshift unstick a --context='b c' --azure-creds '$(x)' --force"
        );
        assert_eq!(
            typed.reaching("downshift leaks settle --azure-creds FILE"),
            "downshift leaks settle --azure-creds '$(x)' --context='b c'"
        );
        assert_eq!(
            typed.reaching("downshift destroy cluster aws --aws-creds FILE"),
            "downshift destroy cluster aws --aws-creds FILE --context='b c'"
        );
        let two = Typed(
            ["--context", "a", "--context=b", "--as=c"]
                .map(str::to_owned)
                .into(),
        );
        assert_eq!(two.first_place(), " --context a --as=c");
    }
}
