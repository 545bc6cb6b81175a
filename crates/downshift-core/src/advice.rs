//! A next step, with a command that is safe to paste.

use crate::evidence::Quote;
use crate::model::ObjectRef;

pub(crate) const LIST_WEBHOOKS: &str =
    "kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations";

#[derive(Debug, Clone, PartialEq)]
pub struct Advice {
    /// What the evidence adds to the cause's own sentence, as a clause.
    pub because: String,
    pub next_step: String,
    pub command: Option<String>,
}

impl Advice {
    pub fn new(
        because: impl Into<String>,
        next_step: impl Into<String>,
        command: Option<String>,
    ) -> Self {
        Self {
            because: because.into(),
            next_step: next_step.into(),
            command,
        }
    }

    /// `quote` tells of a call to a webhook that failed, and `write` is what needed it.
    pub(crate) fn dead_webhook(quote: &Quote, write: &str) -> Self {
        let webhook =
            (quote.webhook()).map_or("a webhook".into(), |it| format!("the webhook {it}"));
        Self::new(
            format!("{webhook} does not answer, so {write} fails"),
            "Bring its service back, or remove the webhook if its operator was uninstalled. Until then --force fails too",
            match quote.service() {
                Some((name, home)) => command("kubectl describe service {} -n {}", &[name, home]),
                None => Some(LIST_WEBHOOKS.to_owned()),
            },
        )
    }
}

/// `template` with each `{}` replaced by one of `values`. A file can put anything in a name, so there
/// is no command if a shell would read more than a word in one, or the program a flag.
pub fn command(template: &str, values: &[&str]) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-./_,".contains(c);
    let is_word =
        |it: &&str| it.starts_with(|c: char| c.is_ascii_alphanumeric()) && it.chars().all(is_plain);
    let fill = |text: String, value: &&str| text.replacen("{}", value, 1);
    (values.iter().all(is_word)).then(|| values.iter().fold(template.to_owned(), fill))
}

/// `kubectl VERB KIND NAME -n NAMESPACE`.
pub fn kubectl(verb: &str, object: &ObjectRef) -> Option<String> {
    // Other APIs have kinds of these names.
    let kind = match &*object.kind {
        "Cluster" | "Machine" | "MachineSet" => format!("{}s.cluster.x-k8s.io", object.kind),
        kind => kind.to_owned(),
    };
    let (kind, name) = (kind.to_lowercase(), &object.name);
    match &*object.namespace {
        "" => command("kubectl {} {} {}", &[verb, &kind, name]),
        namespace => command("kubectl {} {} {} -n {}", &[verb, &kind, name, namespace]),
    }
}

/// The log of a pod, or of a workload's.
pub fn logs(of: &ObjectRef, flags: &str) -> Option<String> {
    let template = format!("kubectl logs {{}}/{{}} -n {{}} --all-containers {flags}");
    command(
        &template,
        &[&of.kind.to_lowercase(), &of.name, &of.namespace],
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_becomes_a_flag_or_a_second_word() {
        let get = |name| kubectl("get", &ObjectRef::named("Pod", "ns", name));
        assert_eq!(get("a-1.b").as_deref(), Some("kubectl get pod a-1.b -n ns"));
        for name in ["--force", "-A", "a b", "a;b", "$(a)", "{}", "a\n", ""] {
            assert_eq!(get(name), None, "{name}");
        }
    }
}
