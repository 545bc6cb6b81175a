//! The result of a command that has one phase.

use serde::Serialize;

use super::Phase;
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub dry_run: bool,
    pub exit_code: Exit,
    #[serde(flatten)]
    pub phase: Phase,
}

impl Summary {
    /// `advice` ends the text of a real run.
    pub fn print(&self, format: Format, advice: Option<&str>) -> Result {
        ui::print(format, self, || {
            let mut text = self.phase.text();
            let dry_run = self
                .dry_run
                .then_some("This was a dry run: nothing was changed.");
            dry_run
                .or(advice)
                .into_iter()
                .for_each(|line| text.line(line));
            text
        })?;
        Ok(self.exit_code)
    }
}
