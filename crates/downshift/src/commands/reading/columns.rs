//! A table of clusters that fits a width, and never cuts a name: the user must be able to paste it.
//!
//! To fit, it drops the optional columns, then moves namespaces into headings, and last gives a long
//! name a line of its own. comfy-table can only wrap or cut cells, and needs every row at once.

use downshift_core::model::ClusterName;

use crate::ui::{Span, Text, span};

const GUTTERS: [usize; 2] = [3, 2];
const INDENT: usize = 2;
/// The columns that every table begins with.
const CONTEXT: usize = 0;
const NAMESPACE: usize = 1;
const NAME: usize = 2;

pub struct Row {
    pub context: Option<String>,
    pub cluster: ClusterName,
    pub cells: Vec<Span>,
}

#[derive(Debug, Clone, PartialEq)]
struct Layout {
    /// Each column that is shown, with its width.
    columns: Vec<(usize, usize)>,
    gutter: usize,
    has_headings: bool,
}

pub struct Columns {
    titles: Vec<&'static str>,
    /// They only ever widen, so that rows added later line up.
    widths: Vec<usize>,
    /// In the order in which they go.
    optional: Vec<&'static str>,
    pub shows_context: bool,
    pub shows_namespace: bool,
    printed: Option<Layout>,
    heading: String,
}

pub fn none() -> Span {
    span("-").dim()
}

impl Layout {
    fn indent(&self) -> usize {
        INDENT * usize::from(self.has_headings)
    }

    fn width(&self) -> usize {
        let columns = self.columns.iter().map(|(_, width)| width + self.gutter);
        self.indent() + columns.sum::<usize>() - self.gutter
    }

    fn print(&self, page: &mut Text, cells: &[Span]) {
        let blank = |width| span(" ".repeat(width));
        let mut line = vec![blank(self.indent())];
        for &(column, width) in &self.columns {
            let mut cell = cells.get(column).cloned().unwrap_or_else(none);
            if cell.width() > width {
                page.spans([blank(self.indent()), std::mem::replace(&mut cell, blank(0))]);
            }
            line.extend(cell.padded(width + self.gutter));
        }
        page.spans(line);
    }
}

impl Columns {
    /// `titles` are those after the name.
    pub fn new(titles: &[&'static str], optional: &[&'static str]) -> Self {
        let titles = [&["CONTEXT", "NAMESPACE", "NAME"], titles].concat();
        Self {
            widths: titles.iter().map(|title| title.len()).collect(),
            titles,
            optional: optional.to_vec(),
            shows_context: false,
            shows_namespace: true,
            printed: None,
            heading: String::new(),
        }
    }

    /// Makes room at once for a value that may come later.
    pub fn reserve(&mut self, title: &str, longest: &str) {
        if let Some(column) = self.titles.iter().position(|it| *it == title) {
            self.widths[column] = self.widths[column].max(longest.len());
        }
    }

    fn layout(&self, has_headings: bool, dropped: usize, gutter: usize) -> Layout {
        let is_shown = |(column, _): &(usize, usize)| match *column {
            CONTEXT => self.shows_context && !has_headings,
            NAMESPACE => self.shows_namespace && !has_headings,
            _ => !self.optional[..dropped].contains(&self.titles[*column]),
        };
        let columns = self.widths.iter().copied().enumerate();
        Layout {
            columns: columns.filter(is_shown).collect(),
            gutter,
            has_headings,
        }
    }

    fn fit(&self, limit: usize) -> Layout {
        let can_fold = self.shows_context || self.shows_namespace;
        for has_headings in [false, can_fold] {
            for dropped in 0..=self.optional.len() {
                let layouts = GUTTERS.map(|gutter| self.layout(has_headings, dropped, gutter));
                if let Some(fitting) = layouts.into_iter().find(|it| it.width() <= limit) {
                    return fitting;
                }
            }
        }
        let mut layout = self.layout(can_fold, self.optional.len(), GUTTERS[1]);
        let room = self.widths[NAME].saturating_sub(layout.width() - limit);
        layout.columns[0].1 = room.max(self.titles[NAME].len());
        layout
    }

    /// The header comes first, and again if these rows have moved the columns.
    pub fn add(&mut self, page: &mut Text, limit: usize, rows: Vec<Row>) {
        let spell_out = |row: Row| {
            let ClusterName { namespace, name } = row.cluster;
            let namespace = Some(namespace).filter(|it| !it.is_empty());
            let place = [
                ("context", &row.context, self.shows_context),
                ("namespace", &namespace, self.shows_namespace),
            ];
            let shown = place.iter().filter(|(.., is_shown)| *is_shown);
            let heading =
                shown.map(|(word, it, _)| format!("{word} {}", it.as_deref().unwrap_or("-")));
            let heading = Vec::from_iter(heading).join(", ");
            let first = [row.context, namespace, Some(name)].map(|it| it.map_or_else(none, span));
            (heading, Vec::from_iter(first.into_iter().chain(row.cells)))
        };
        let rows = Vec::from_iter(rows.into_iter().map(spell_out));
        if rows.is_empty() {
            return;
        }
        for (_, cells) in &rows {
            for (width, cell) in self.widths.iter_mut().zip(cells) {
                *width = cell.width().max(*width);
            }
        }
        let layout = self.fit(limit);
        if self.printed.replace(layout.clone()).as_ref() != Some(&layout) {
            let titles = Vec::from_iter(self.titles.iter().map(|title| span(title).bold()));
            layout.print(page, &titles);
            self.heading.clear();
        }
        for (heading, cells) in rows {
            if layout.has_headings && heading != self.heading {
                page.paragraph([], "", &heading);
                self.heading = heading;
            }
            layout.print(page, &cells);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROSA: &str = "ocm-production-2b6ir3c8h1e5k9m4p7s0v2d6g8j1n3q5";

    fn table() -> Columns {
        Columns::new(&["STATE", "PHASE", "CAUSE"], &["PHASE"])
    }

    fn lines(table: &mut Columns, clusters: &[(&str, &str)]) -> Vec<String> {
        let row = |(namespace, name): &(&str, &str)| Row {
            context: None,
            cluster: ClusterName::new(namespace, name),
            cells: ["Stuck", "EndpointService", "ProviderCannotAuthenticate"]
                .map(span)
                .into(),
        };
        let mut page = Text::default();
        table.add(&mut page, 80, clusters.iter().map(row).collect());
        let page = page.into_string();
        let page = console::strip_ansi_codes(&page);
        page.lines().map(str::to_owned).collect()
    }

    #[test]
    fn every_length_of_name_and_namespace_fits_and_stays_whole() {
        for (long, longer) in (1..=63).flat_map(|a| (1..=63).map(move |b| (a, b))) {
            let (namespace, name) = ("x".repeat(long), "y".repeat(longer));
            let lines = lines(&mut table(), &[(&namespace, &name), ("n", "short")]);
            assert!(lines.iter().all(|line| line.len() <= 80), "{lines:#?}");
            let words = Vec::from_iter(lines.iter().flat_map(|line| line.split(' ')));
            for word in [&*namespace, &*name, "ProviderCannotAuthenticate"] {
                assert!(words.contains(&word), "{lines:#?}");
            }
        }
    }

    #[test]
    fn a_later_row_repeats_the_header_only_if_it_moves_the_columns() {
        let mut table = table();
        assert_eq!(lines(&mut table, &[("clusters", "demo")]).len(), 2);
        assert_eq!(lines(&mut table, &[("clusters", "web")]).len(), 1);
        let expected = [
            "  NAME   STATE   PHASE             CAUSE",
            &format!("namespace {ROSA}"),
            "  a      Stuck   EndpointService   ProviderCannotAuthenticate",
            "  b      Stuck   EndpointService   ProviderCannotAuthenticate",
        ];
        assert_eq!(lines(&mut table, &[(ROSA, "a"), (ROSA, "b")]), expected);
    }
}
