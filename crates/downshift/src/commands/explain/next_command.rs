//! Makes the suggested command reach the cluster and the cloud that `explain` was pointed at.

use super::Args;
use crate::hub::shell_word;

/// The flags that have a value.
fn spell(flags: &[(&str, Option<String>)]) -> String {
    let spell_one = |(flag, value): &(_, Option<String>)| {
        Some(format!(" {flag} {}", shell_word(value.as_ref()?)))
    };
    flags.iter().filter_map(spell_one).collect()
}

pub fn fill_in(command: &str, context: Option<&String>, args: &Args, has_azure: bool) -> String {
    let mut command = command.to_owned();
    let kube = &args.read.kube;
    let kubeconfig = kube
        .kubeconfig
        .as_ref()
        .filter(|it| !it.as_os_str().is_empty());
    // A command for the hub names its own.
    let context =
        (context.or(kube.context.first())).filter(|_| !command.starts_with("kubectl --context "));
    let management = spell(&[
        (
            "--kubeconfig",
            kubeconfig.map(|it| it.display().to_string()),
        ),
        ("--context", context.cloned()),
    ]) + &kube.access.spelled();
    if !command.starts_with("downshift ") {
        return command.replace("kubectl ", &format!("kubectl{management} "));
    }
    // The variables need no flag.
    let (own, map) = (&args.cloud.own, spell(&[args.cloud.map.flag()]));
    let azure = spell(&[own.azure_flag()]) + &map;
    if !azure.is_empty() || has_azure {
        command = command.replace(" --azure-creds FILE", &azure);
    }
    if own.aws.is_given() || !map.is_empty() {
        command = command.replace(" --aws-creds FILE", &(spell(&own.aws.flags()) + &map));
    }
    command + &management + &spell(&[("--ledger-namespace", kube.ledger.by_flag().cloned())])
}

/// The same for the commands that a sentence quotes, which get pasted too.
pub fn fill_in_prose(prose: &str, fill_in: &dyn Fn(&str) -> String) -> String {
    let fill = |(at, piece): (usize, &str)| {
        let is_command = piece.starts_with("downshift unstick ") || piece.starts_with("kubectl ");
        match at % 2 == 1 && is_command {
            true => fill_in(piece),
            false => piece.to_owned(),
        }
    };
    Vec::from_iter(prose.split('`').enumerate().map(fill)).join("`")
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    fn filled(placeholder: &str, flags: &str) -> String {
        let command = Args::augment_args(Command::new("explain").no_binary_name(true));
        // Whoever runs the test may have credentials of their own in a variable.
        let command = command.mut_args(|flag| flag.env(None));
        let args = Args::from_arg_matches(&command.get_matches_from(flags.split(' '))).unwrap();
        fill_in(
            &format!("downshift unstick demo {placeholder} FILE"),
            None,
            &args,
            false,
        )
    }

    #[test]
    fn the_command_signs_in_as_explain_did() {
        for (placeholder, flags) in [
            ("--azure-creds", "--azure-creds a.json"),
            ("--azure-creds", "--azure-auth managed-identity"),
            ("--azure-creds", "--credentials-map m.yaml"),
            ("--aws-creds", "--credentials-map m.yaml"),
            ("--aws-creds", "--role-arn arn:aws:iam::123456789012:role/r"),
            (
                "--aws-creds",
                "--aws-creds a --aws-management-account 123456789012 --aws-management-creds b \
                 --aws-management-role-arn arn:aws:iam::123456789012:role/r",
            ),
        ] {
            let expected = format!("downshift unstick demo {flags}");
            assert_eq!(filled(placeholder, flags), expected);
        }
    }
}
