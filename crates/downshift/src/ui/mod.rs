//! What people and scripts read. Results go to stdout, and everything else to stderr.

mod progress;
mod text;

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};

use clap::ValueEnum;
use downshift_core::text::printable;
use jiff::Timestamp;
pub use progress::Progress;
use serde::Serialize;
pub use text::{Span, Text, span};

use crate::exit::{Failure, Result};
use crate::invocation::Invocation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

/// Fit for one line of a terminal, with any command in it spelled as this user types it.
fn readable(text: impl Display) -> String {
    let text = text.to_string();
    Invocation::current()
        .respell(&printable(&text))
        .into_owned()
}

/// One line on stderr.
pub fn note(line: impl Display) {
    // With stderr gone there is nowhere to say so, and the work must go on.
    let _ = writeln!(io::stderr(), "{}", readable(line));
}

pub fn warn_of(lines: &[String]) {
    for line in lines {
        note(format_args!("warning: {line}"));
    }
}

/// One line of progress on stderr, after the time of day.
pub fn note_timed(line: impl Display) {
    let time = Timestamp::now().strftime("%H:%M:%S");
    note(format_args!("{time} {line}"));
}

/// Writes a result to stdout. A closed pipe is not an error.
pub fn print(format: Format, value: &impl Serialize, text: impl FnOnce() -> Text) -> Result<()> {
    let output = match format {
        Format::Text => text().into_string(),
        Format::Json => serde_json::to_string_pretty(value).map_err(Failure::failed)? + "\n",
        Format::Yaml => serde_saphyr::to_string(value).map_err(Failure::failed)?,
    };
    emit(&output).map(drop)
}

/// Writes to stdout, and says whether anyone is still reading.
pub fn emit(text: &str) -> Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::failed(format_args!(
            "cannot write the result: {error}"
        ))),
    }
}

pub fn must_ask(said_yes: bool) -> bool {
    !said_yes && io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows the plan, and fails unless the user says yes.
pub fn confirm(plan: Text) -> Result<()> {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{}\nGo ahead? [y/N] ", plan.into_string())
        .and_then(|()| io::stdin().lock().read_line(&mut answer));
    match asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        true => Ok(()),
        false => Err(Failure::failed("stopped at your word; nothing was changed")),
    }
}
