//! A Markdown table of figures and their targets.

use std::fmt;

/// How a figure is written.
#[derive(Clone, Copy)]
pub enum Unit {
    Count,
    Mean,
    Times,
    Seconds,
    Milliseconds,
    Megabytes,
    Mebibytes,
}

impl Unit {
    fn write(self, value: f64) -> String {
        match self {
            Self::Count => format!("{value:.0}"),
            Self::Mean => format!("{value:.1}"),
            Self::Times => format!("{value:.2}x"),
            Self::Seconds => format!("{value:.2} s"),
            Self::Milliseconds => format!("{value:.0} ms"),
            Self::Megabytes => format!("{value:.2} MB"),
            Self::Mebibytes => format!("{value:.1} MiB"),
        }
    }
}

pub struct Table {
    text: String,
    missed: usize,
}

impl Table {
    /// Each column is a program. The targets are for the first.
    pub fn new(title: &str, columns: &[&str]) -> Self {
        let (names, rule) = (columns.join(" | "), "--:|".repeat(columns.len()));
        Self {
            text: format!("| {title} | {names} | Target |\n|---|{rule}--:|\n"),
            missed: 0,
        }
    }

    pub fn row(&mut self, what: &str, unit: Unit, values: &[f64], most: Option<f64>) {
        let cells = Vec::from_iter(values.iter().map(|it| unit.write(*it))).join(" | ");
        let is_missed = most.is_some_and(|most| values[0] > most);
        let verdict = if is_missed { " (missed)" } else { "" };
        let target = most.map(|it| unit.write(it)).unwrap_or_default();
        self.text += &format!("| {what} | {cells} | {target}{verdict} |\n");
        self.missed += usize::from(is_missed);
    }

    pub fn missed(&self) -> usize {
        self.missed
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
