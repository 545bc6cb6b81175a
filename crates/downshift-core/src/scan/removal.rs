//! The `destroy` command for a finding.

use super::Finding;
use crate::advice::command;
use crate::model::ClusterName;
use crate::text::count;

/// Whether `destroy` takes it for a name, a namespace or an infraID.
pub(crate) fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-' || c == '.')
}

/// `None` once a value was not safe to paste.
#[derive(Clone)]
pub(crate) struct Removal(Option<String>);

impl Removal {
    pub fn new(platform: &str, cluster: &ClusterName, infra_id: &str) -> Self {
        let values = [platform, &cluster.name, &cluster.namespace, infra_id];
        let template = "downshift destroy cluster {} --name {} -n {} --infra-id {}";
        Self(command(template, &values).filter(|_| values.into_iter().all(is_name)))
    }

    pub fn with(self, flag: &str, value: &str) -> Self {
        let more = command(&format!(" {flag} {{}}"), &[value]);
        Self(self.0.zip(more).map(|(line, more)| line + &more))
    }

    pub fn switch(self, flag: &str, is_on: bool) -> Self {
        match is_on {
            true => Self(self.0.map(|line| format!("{line} {flag}"))),
            false => self,
        }
    }
}

impl Finding {
    /// All of the commands, or none.
    pub(crate) fn suggest(&mut self, removals: impl IntoIterator<Item = Removal>) {
        match removals.into_iter().map(|it| it.0).collect() {
            Some(commands) => self.commands = commands,
            None => self.withhold("one of its names cannot be passed safely in a shell"),
        }
    }

    /// Says what the commands do to data. `by_consent` of it needs `--delete-guest-data`.
    pub(crate) fn warn_of_data(&mut self, by_consent: usize) {
        let doomed = (self.resources.iter()).filter(|it| it.data && it.stays.is_none());
        let with_group = doomed.count().saturating_sub(by_consent);
        if self.commands.is_empty() {
            return;
        }
        if with_group > 0 {
            self.notes.push(format!(
                "The command deletes {} with data, along with the group. Copy what you need first.",
                count(with_group, "resource")
            ));
        }
        if by_consent > 0 {
            self.notes.push(format!(
                "The command deletes {} with data. To keep the data, leave out --delete-guest-data.",
                count(by_consent, "resource")
            ));
        }
    }
}
