//! What people and scripts read. Results go to stdout, and everything else to stderr.

mod page;
mod plans;
mod progress;
mod summary;

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Write};

use clap::ValueEnum;
use downshift_core::text::printable;
use jiff::Timestamp;
pub use page::{Page, Span, span};
pub use plans::{plans_text, print_plans};
pub use progress::Progress;
use serde::Serialize;
pub use summary::{list_data, print_summary, summary_text};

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
    note(format_args!(
        "{} {line}",
        Timestamp::now().strftime("%H:%M:%S")
    ));
}

/// Text for a terminal. Whatever a line quotes from a cluster or a cloud stays text.
#[derive(Debug, Default)]
pub struct Text(String);

impl Text {
    pub fn line(&mut self, line: impl Display) {
        self.0 += &readable(line);
        self.0.push('\n');
    }

    pub fn append(&mut self, other: Text) {
        self.0 += &other.0;
    }

    pub fn into_string(self) -> String {
        self.0
    }

    /// Columns in kubectl's manner.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = comfy_table::Table::new();
        table
            .load_style(comfy_table::presets::NOTHING)
            .set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(readable)));
        table
            .column_iter_mut()
            .for_each(|column| _ = column.set_padding((0, 3)));
        table.lines().for_each(|line| self.line(line.trim_end()));
    }
}

/// Writes a result to stdout. A closed pipe is not an error.
pub fn print(format: Format, value: &impl Serialize, text: impl FnOnce() -> Text) -> Result<()> {
    let output = match format {
        Format::Text => text().0,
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
pub fn confirm(plan: &Text) -> Result<()> {
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{}\nGo ahead? [y/N] ", plan.0)
        .and_then(|()| io::stdin().lock().read_line(&mut answer));
    match asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
        true => Ok(()),
        false => Err(Failure::failed("stopped at your word; nothing was changed")),
    }
}
