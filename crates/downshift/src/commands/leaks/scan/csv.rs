//! A scan, for a spreadsheet: one row for each resource.

use std::collections::HashMap;
use std::io::{self, Write};

use downshift_core::scan::{Dangling, Finding, Part, Results};
use downshift_core::text::printable;
use jiff::Timestamp;

const COLUMNS: [&str; 16] = [
    "category",
    "infraID",
    "name",
    "origin",
    "type",
    "resource",
    "created",
    "ageDays",
    "runningVCPUs",
    "diskGiB",
    "data",
    "inLedger",
    "target",
    "evidence",
    "note",
    "command",
];

type Row = [String; COLUMNS.len()];

/// A spreadsheet runs a cell that begins like a formula, and anyone who can tag a resource can write one.
fn inert(cell: &str) -> String {
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, printable(cell))
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

fn target(record: &Dangling) -> String {
    format!("{:?}: {}", record.state, record.target)
}

fn of_part(category: &str, of: &Finding, it: &Part, dns: Option<&Dangling>, now: Timestamp) -> Row {
    [
        category.to_owned(),
        cell(of.infra_id.as_ref()),
        cell(of.name.as_ref()),
        format!("{:?}", of.origin),
        it.noun.to_string(),
        it.resource.to_string(),
        cell(it.created.map(|it| format!("{it:.0}"))),
        cell((it.created).map(|it| now.duration_since(it).as_hours().max(0) / 24)),
        cell(it.running_vcpus),
        cell(it.disk_gib),
        it.data.to_string(),
        it.in_ledger.to_string(),
        cell(dns.map(target)),
        it.evidence.to_owned(),
        (it.stays.map(|why| format!("The command leaves it: {why}.")))
            .or(of.protection.clone())
            .unwrap_or_else(|| of.notes.join(" ")),
        match it.stays {
            None => of.commands.join(" && "),
            Some(_) => String::new(),
        },
    ]
}

fn of_record(it: &Dangling) -> Row {
    let mut row = Row::default();
    let cells = [
        ("category", "dns".to_owned()),
        ("infraID", cell(it.infra_id.as_ref())),
        ("name", it.name.clone()),
        ("type", "DNS record".to_owned()),
        ("resource", it.resource.to_string()),
        ("inLedger", it.in_ledger.to_string()),
        ("target", target(it)),
        ("evidence", it.reason.to_owned()),
    ];
    for (column, slot) in COLUMNS.iter().zip(&mut row) {
        *slot = cell(cells.iter().find(|it| it.0 == *column).map(|it| &it.1));
    }
    row
}

pub fn write(results: &Results, now: Timestamp, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = ::csv::Writer::from_writer(out);
    // csv's own conversion hides the kind, by which a closed pipe is known.
    let mut put = |row: Row| match writer.write_record(row.map(|it| inert(&it))) {
        Ok(()) => Ok(()),
        Err(error) => Err(match error.kind() {
            ::csv::ErrorKind::Io(cause) => io::Error::from(cause.kind()),
            _ => error.into(),
        }),
    };
    put(COLUMNS.map(str::to_owned))?;
    let records = results.dns_records.iter();
    let mut loose = HashMap::<_, _>::from_iter(records.clone().map(|it| (&it.resource, it)));
    for (category, findings) in [
        ("leak", &results.clusters),
        ("undetermined", &results.undetermined),
        ("protected", &results.protected),
        ("other", &results.other_clusters),
    ] {
        for finding in findings {
            for part in &finding.resources {
                put(of_part(
                    category,
                    finding,
                    part,
                    loose.remove(&part.resource),
                    now,
                ))?;
            }
        }
    }
    for record in records.filter(|it| loose.contains_key(&it.resource)) {
        put(of_record(record))?;
    }
    writer.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_begins_a_formula_or_a_new_row() {
        for (cell, written) in [
            ("=1+1", "'=1+1"),
            ("+1", "'+1"),
            ("-1", "'-1"),
            ("@SUM(A1)", "'@SUM(A1)"),
            ("\t=1", "' =1"),
            ("\r=1", "' =1"),
            ("\n =1", "'  =1"),
            ("a\r\n=1", "a  =1"),
            ("demo-x7k2p", "demo-x7k2p"),
            ("", ""),
        ] {
            assert_eq!(inert(cell), written);
        }
    }
}
