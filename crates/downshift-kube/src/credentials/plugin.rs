//! An `exec` credential plugin, run by client-go's protocol. Its stdout is never shown.

use std::io::IsTerminal;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{Grant, Source, bearer, take_turn};
use crate::KubeError;

const TIME_TO_LOG_IN: Duration = Duration::from_mins(5);
const MOST_OUTPUT: u64 = 1 << 20;

pub(super) struct Plugin {
    config: ExecConfig,
    is_interactive: bool,
    patience: Duration,
}

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

fn grant(output: &[u8]) -> Result<Grant, &'static str> {
    let credential = serde_saphyr::from_slice::<ExecCredential>(output);
    let status = credential.map_err(|_| "printed no ExecCredential")?.status;
    let set = |field: Option<String>| field.filter(|it| !it.is_empty());
    let unfit = "printed a token with a line break or another character that a header cannot hold";
    let token = set(status.token).map(|it| bearer(&it).ok_or(unfit));
    let identity = match (
        set(status.client_certificate_data),
        set(status.client_key_data),
    ) {
        (Some(certificate), Some(key)) => Some((certificate, key)),
        (None, None) if token.is_some() => None,
        _ => return Err("printed neither a token nor a certificate with its key"),
    };
    let expires = set(status.expiration_timestamp).map(|it| it.parse::<Timestamp>());
    let expires = (expires.transpose()).map_err(|_| "printed a malformed expirationTimestamp")?;
    Ok(Grant {
        token: token.transpose()?,
        identity,
        // Go's zero time means never.
        expires: expires.filter(|it| *it >= Timestamp::UNIX_EPOCH),
        review: None,
    })
}

impl Plugin {
    pub fn new(config: ExecConfig, patience: Duration) -> Self {
        let mode = config.interactive_mode.as_ref();
        let can_ask = std::io::stdin().is_terminal() && mode != Some(&ExecInteractiveMode::Never);
        Self {
            is_interactive: can_ask || mode == Some(&ExecInteractiveMode::Always),
            patience: match can_ask {
                true => patience.max(TIME_TO_LOG_IN),
                false => patience,
            },
            config,
        }
    }

    async fn run(&self, program: &str) -> Result<Grant, String> {
        let config = &self.config;
        let variables = config.env.iter().flatten();
        let variables =
            Vec::from_iter(variables.filter_map(|it| it.get("name").zip(it.get("value"))));
        let mut input = json!({
            "apiVersion": config.api_version, "kind": "ExecCredential",
            "spec": {"interactive": self.is_interactive},
        });
        if let Some(cluster) = &config.cluster {
            input["spec"]["cluster"] = json!(cluster);
        }
        let stdin = match self.is_interactive {
            true => Stdio::inherit(),
            false => Stdio::null(),
        };
        let mut child = Command::new(program)
            .args(config.args.iter().flatten())
            .envs(variables)
            .env("KUBERNETES_EXEC_INFO", input.to_string())
            .stdin(stdin)
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(|why| format!("cannot be started: {why}"))?;
        let (mut output, lost) = (Vec::new(), |why| format!("{program} was lost: {why}"));
        if let Some(stdout) = child.stdout.take() {
            let mut stdout = stdout.take(MOST_OUTPUT);
            stdout.read_to_end(&mut output).await.map_err(lost)?;
        }
        match child.wait().await.map_err(lost)? {
            status if status.success() => Ok(grant(&output)?),
            status => Err(format!("{program} failed ({status})")),
        }
    }
}

#[async_trait]
impl Source for Plugin {
    async fn fetch(&self) -> Result<Grant, KubeError> {
        let failure = |what: String| KubeError::Setup(format!("the credential plugin {what}"));
        let program = self.config.command.as_deref();
        let program = program.ok_or_else(|| failure("has no `command`".to_owned()))?;
        let variables = self.config.env.iter().flatten();
        let variables = Vec::from_iter(variables.map(|it| [it.get("name"), it.get("value")]));
        let _turn = take_turn(json!([program, self.config.args, variables]).to_string()).await;
        let ran = tokio::time::timeout(self.patience, self.run(program)).await;
        let late = |_| Err(format!("{program} did not end in {:?}", self.patience));
        ran.unwrap_or_else(late).map_err(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn run(command: &str, script: &str) -> Result<Grant, KubeError> {
        let config = json!({
            "command": command, "args": ["-c", script], "interactiveMode": "Never",
            "apiVersion": "client.authentication.k8s.io/v1", "env": [{"name": "WORD", "value": "w"}],
        });
        let plugin = Plugin::new(serde_json::from_value(config).unwrap(), TIME_TO_LOG_IN);
        plugin.fetch().await
    }

    #[tokio::test]
    async fn a_plugin_gets_its_variables_and_is_told_that_it_cannot_ask() {
        let script = r#"case $KUBERNETES_EXEC_INFO in *'"interactive":false'*)
            echo "status: {token: $WORD, expirationTimestamp: '0001-01-01T00:00:00Z'}";; esac"#;
        let grant = run("/bin/sh", script).await.unwrap();
        assert_eq!(grant.token.unwrap(), "Bearer w");
        assert_eq!(grant.expires, None);
    }

    #[tokio::test]
    async fn a_failing_plugin_is_named_and_its_output_is_not_shown() {
        for (command, script, words) in [
            ("/bin/sh", "echo hunter2; exit 3", "/bin/sh failed"),
            ("/bin/sh", "echo 'status: [hunter2'", "no ExecCredential"),
            (
                "/bin/sh",
                "echo 'status: {clientKeyData: hunter2}'",
                "neither",
            ),
            (
                "/bin/sh",
                "echo 'status: {token: t, expirationTimestamp: hunter2}'",
                "malformed",
            ),
            ("/bin/sh", "exec yes hunter2 2>&-", "/bin/sh failed"),
            ("/no/such/plugin", "", "plugin cannot be started"),
        ] {
            let message = run(command, script).await.err().unwrap().to_string();
            assert!(
                message.contains(words) && !message.contains("hunter2"),
                "{message}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_for_another_context_takes_none_of_a_plugins_time() {
        let (began, hang) = (tokio::time::Instant::now(), || {
            run("/bin/sh", "exec sleep 601")
        });
        let (first, second) = futures::join!(hang(), hang());
        assert!(first.is_err() && second.is_err());
        assert_eq!(began.elapsed().as_secs(), 2 * TIME_TO_LOG_IN.as_secs());
    }

    #[tokio::test(start_paused = true)]
    async fn a_plugin_that_hangs_is_given_up() {
        let message = run("/bin/sh", "exec sleep 600")
            .await
            .err()
            .unwrap()
            .to_string();
        assert_eq!(message, "the credential plugin /bin/sh did not end in 300s");
    }
}
