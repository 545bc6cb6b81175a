//! Logs on stderr, for the commands that run in a pod.

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Text,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Logs")]
pub struct LogArgs {
    /// The format of each line on stderr
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "json")]
    log_format: Format,
    /// The least level to log: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

impl LogArgs {
    pub fn start(&self) {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        let lines = lines.with_ansi(false).with_target(false);
        let lines = match self.log_format {
            Format::Json => lines.json().flatten_event(true).boxed(),
            Format::Text => lines.boxed(),
        };
        // Libraries may log a request or a body, and either may hold a secret.
        let ours = Targets::new().with_target("downshift", self.log_level);
        let ours = ours.with_target(downshift_audit::TARGET, Level::INFO);
        let _ = tracing_subscriber::registry()
            .with(lines)
            .with(ours)
            .try_init();
    }
}
