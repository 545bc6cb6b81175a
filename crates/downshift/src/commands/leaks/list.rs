//! A large ledger's leaks would not fit in memory together. So its records are held compressed, and
//! the leaks are made from them as they are written out.

use std::io::{self, BufWriter, Write};

use downshift_core::model::Inventory;
use downshift_core::view::View;
use downshift_kube::Filed;
use serde::ser::{Error, SerializeSeq};
use serde::{Serialize, Serializer};

use crate::args::{KubeArgs, OutputArgs, ScopeArgs};
use crate::engine::Leak;
use crate::exit::{Exit, Failure, Result};
use crate::ui::{self, Format, Text, span};

const HEADER: [&str; 4] = ["CLUSTER", "STATE", "RESOURCE", "REASON"];
const GUTTER: usize = 3;

/// Show the cloud resources that remain, or could not be checked
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    kube: KubeArgs,
}

#[derive(Serialize)]
struct Listing {
    leaks: Leaks,
    /// Records that could not be read, and may hold more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unreadable: Vec<String>,
    /// Why some of the leaks may be none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<String>,
}

struct Leaks {
    records: Vec<Filed>,
    inventory: Inventory,
}

impl Leaks {
    fn by_record(&self) -> impl Iterator<Item = Result<Vec<Leak>>> {
        self.records.iter().map(|filed| {
            let record = filed.record()?;
            let leaks = record.leaks(&View::new(&self.inventory, &record.cluster));
            let leaks = leaks.iter().map(|it| Leak::of(&record.cluster.name, it));
            Ok(leaks.collect())
        })
    }

    /// One pass for the columns' widths, and one to write.
    fn write_table(&self, out: &mut impl Write) -> Result<()> {
        let row = |leak: Leak| {
            let (state, resource) = (format!("{:?}", leak.state), leak.resource.to_string());
            [leak.cluster, state, resource, leak.reason].map(span)
        };
        let (mut widths, mut is_empty) = (HEADER.map(str::len), true);
        for leaks in self.by_record() {
            for cells in leaks?.into_iter().map(row) {
                widths = std::array::from_fn(|at| widths[at].max(cells[at].width()));
                is_empty = false;
            }
        }
        if is_empty {
            return writeln!(out, "The ledger has no leaks.").map_err(Failure::failed);
        }
        let mut write = |cells: [ui::Span; 4]| {
            let (mut text, cells) = (Text::default(), cells.into_iter().zip(widths));
            text.spans(cells.flat_map(|(cell, width)| cell.padded(width + GUTTER)));
            (out.write_all(text.into_string().as_bytes())).map_err(Failure::failed)
        };
        write(HEADER.map(span))?;
        for leaks in self.by_record() {
            leaks?.into_iter().map(row).try_for_each(&mut write)?;
        }
        Ok(())
    }
}

impl Serialize for Leaks {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // YAML writes `[]` only for a sequence that it knows to be empty.
        let is_empty = (self.by_record()).all(|it| it.is_ok_and(|leaks| leaks.is_empty()));
        let mut all = serializer.serialize_seq(is_empty.then_some(0))?;
        for leaks in self.by_record() {
            for leak in leaks.map_err(S::Error::custom)? {
                all.serialize_element(&leak)?;
            }
        }
        all.end()
    }
}

/// Stdout, where a closed pipe is not an error.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(bytes.len()),
            written => written,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match io::stdout().flush() {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            flushed => flushed,
        }
    }
}

impl Listing {
    fn print(&self, format: Format) -> Result<()> {
        let mut out = BufWriter::new(Stdout);
        match format {
            Format::Text => self.leaks.write_table(&mut out)?,
            Format::Json => {
                serde_json::to_writer_pretty(&mut out, self).map_err(Failure::failed)?;
                writeln!(out).map_err(Failure::failed)?;
            }
            Format::Yaml => serde_saphyr::to_io_writer(&mut out, self).map_err(Failure::failed)?,
        }
        out.flush().map_err(Failure::failed)
    }
}

pub async fn run(args: Args) -> Result {
    let kube = args.kube.connect().await?;
    let scope = args.scope.resolve(&kube, None).await?;
    let (ledger, mut records) = (args.kube.ledger.on(&kube), Vec::new());
    let unreadable = ledger.visit(|record| {
        let may_leak = !record.is_withheld() && record.open_entries().next().is_some();
        if may_leak && scope.includes_record(&record) {
            records.push(Filed::of(&record));
        }
    });
    let unreadable = unreadable.await?;
    let mut records = (records.into_iter()).collect::<std::result::Result<Vec<_>, _>>()?;
    records.sort_by_cached_key(|it| (it.cluster.name.clone(), it.deleting_since));
    let clusters = Vec::from_iter(records.iter().map(|it| &*it.cluster));
    let inventory = super::guards(&kube, clusters.into_iter()).await?;
    let guarded = records.iter().filter(|it| !it.has_no_cluster);
    let gaps = guarded.filter_map(|it| super::gap_in(&View::new(&inventory, &it.cluster)));
    let listing = Listing {
        gaps: gaps.collect(),
        leaks: Leaks { records, inventory },
        unreadable,
    };
    let printed = listing.print(args.output.output);
    printed.map_err(|why| Failure::failed(format_args!("cannot write the result: {why}")))?;
    ui::warn_of(&listing.gaps);
    for line in &listing.unreadable {
        ui::note(format_args!("error: {line}"));
    }
    match listing.unreadable.is_empty() {
        true => Ok(Exit::Done),
        false => Ok(Exit::Failed),
    }
}
