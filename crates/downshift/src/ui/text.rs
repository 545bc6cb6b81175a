//! Text for a terminal. Whatever a line quotes from a cluster or a cloud stays text.

use std::fmt::{Display, Write as _};

use console::{StyledObject, Term, measure_text_width};

use super::readable;

/// Prose is harder to read in longer lines.
const WIDEST_PROSE: usize = 110;
/// What a table may take up in a file or a pipe.
const PIPE_WIDTH: usize = 132;
/// The same for a listing that people paste into a ticket or a chat.
const NARROW: usize = 80;

/// Text with colour. It holds no control character.
#[derive(Clone)]
pub struct Span(StyledObject<String>);

pub fn span(text: impl Display) -> Span {
    Span(console::style(readable(text)))
}

impl Span {
    pub fn bold(self) -> Self {
        Self(self.0.bold())
    }

    pub fn dim(self) -> Self {
        Self(self.0.dim())
    }

    pub fn red(self) -> Self {
        Self(self.0.red())
    }

    pub fn green(self) -> Self {
        Self(self.0.green())
    }

    pub fn yellow(self) -> Self {
        Self(self.0.yellow())
    }

    pub fn width(&self) -> usize {
        measure_text_width(&self.0.to_string())
    }

    /// Itself, and the spaces that fill a column of this width after it.
    pub fn padded(self, width: usize) -> [Self; 2] {
        let filler = span(" ".repeat(width.saturating_sub(self.width())));
        [self, filler]
    }
}

/// Unknown in a pipe, where a sentence stays on one line for `grep`.
fn columns() -> Option<usize> {
    let (_, columns) = Term::stdout().size_checked()?;
    Some(columns.into())
}

#[derive(Debug, Default)]
pub struct Text(String, Option<usize>);

impl Text {
    /// One that keeps to 80 columns, prose included, where no terminal gives a width.
    pub fn narrow() -> Self {
        Self(String::new(), Some(NARROW))
    }

    pub fn width(&self) -> usize {
        columns().or(self.1).unwrap_or(PIPE_WIDTH)
    }

    /// `2 VMs`, `2 managed identities`. A cloud's own name for a type is a plural already.
    pub fn counted(n: usize, noun: &str) -> String {
        let is_vowel = |c| "aeiou".contains(c);
        match noun.strip_suffix('y').filter(|it| !it.ends_with(is_vowel)) {
            _ if n == 1 || noun.ends_with('s') || noun.contains('/') => format!("{n} {noun}"),
            Some(stem) => format!("{n} {stem}ies"),
            None if noun.ends_with("ch") => format!("{n} {noun}es"),
            None => format!("{n} {noun}s"),
        }
    }

    pub fn line(&mut self, line: impl Display) {
        self.0 += &readable(line);
        self.0.push('\n');
    }

    /// A line with colour.
    pub fn spans(&mut self, spans: impl IntoIterator<Item = Span>) {
        for Span(styled) in spans {
            let _ = write!(self.0, "{styled}");
        }
        self.0.truncate(self.0.trim_end_matches(' ').len());
        self.0.push('\n');
    }

    /// `lead`, and then `prose` wrapped between words, with `margin` before each further line.
    pub fn paragraph(&mut self, lead: impl IntoIterator<Item = Span>, margin: &str, prose: &str) {
        let limit = (columns().or(self.1)).map_or(usize::MAX, |it| it.min(WIDEST_PROSE));
        let mut line = Vec::from_iter(lead);
        let mut used: usize = line.iter().map(Span::width).sum();
        for (index, word) in readable(prose).split_whitespace().map(span).enumerate() {
            if index > 0 && used + 1 + word.width() > limit {
                self.spans(std::mem::replace(&mut line, vec![span(margin).dim()]));
                used = measure_text_width(margin);
            } else if index > 0 {
                line.push(span(" "));
                used += 1;
            }
            used += word.width();
            line.push(word);
        }
        self.spans(line);
    }

    /// A paragraph under a short label, which the text hangs clear of.
    pub fn labelled(&mut self, label: Span, prose: &str) {
        const COLUMN: usize = 9;
        self.paragraph(label.padded(COLUMN), &" ".repeat(COLUMN), prose);
    }

    /// Columns in kubectl's manner.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut table = comfy_table::Table::new();
        table
            .load_style(comfy_table::presets::NOTHING)
            .set_header(header);
        table.add_rows(rows.into_iter().map(|row| row.into_iter().map(readable)));
        for column in table.column_iter_mut() {
            column.set_padding((0, 3));
        }
        table.lines().for_each(|line| self.line(line.trim_end()));
    }

    pub fn append(&mut self, other: Text) {
        self.0 += &other.0;
    }

    /// Appends `other` after an empty line, if both have anything.
    pub fn section(&mut self, other: Text) {
        if !self.0.is_empty() && !other.0.is_empty() {
            self.0.push('\n');
        }
        self.append(other);
    }

    pub fn into_string(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_noun_gets_its_plural() {
        for (noun, plural) in [
            ("VM", "VMs"),
            ("managed identity", "managed identities"),
            ("NAT gateway", "NAT gateways"),
            ("DHCP options", "DHCP options"),
            ("unfinished search", "unfinished searches"),
        ] {
            assert_eq!(Text::counted(1, noun), format!("1 {noun}"));
            assert_eq!(Text::counted(2, noun), format!("2 {plural}"));
        }
    }
}
