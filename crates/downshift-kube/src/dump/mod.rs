//! Reads an inventory from files instead of an API server.
//!
//! `source` walks directories and streams archives, `layout` tells from a path what a file holds,
//! `document` parses it, and `findings` keeps the objects and decides what their absence proves.
//! Nothing is written to disk, and no text of a file is ever quoted, since it may be a Secret's.

mod document;
mod findings;
mod layout;
mod source;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use downshift_core::model::Inventory;
use jiff::Timestamp;

use source::Reader;

/// The most that one YAML or JSON file may hold.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// The most that an archive may unpack to, logs and nested archives included.
const MAX_ARCHIVE_BYTES: u64 = 8 << 30;
const MAX_ARCHIVE_ENTRIES: u64 = 1_000_000;
/// A must-gather's archive holds a `hypershift dump`'s, which makes two.
const MAX_ARCHIVE_DEPTH: usize = 3;
const MAX_NESTING: usize = 64;

#[derive(Debug)]
pub struct Dump {
    pub inventory: Inventory,
    /// When the dump says it was taken or, failing that, its latest change.
    pub taken_at: Option<Timestamp>,
    /// Whether it does say. If not, a long silence before it was taken cannot be seen.
    pub is_dated: bool,
    /// What could not be read. Kinds that are merely missing show in the inventory's coverage.
    pub gaps: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{input}: {problem}")]
pub struct DumpError {
    input: String,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("{0}; give a dump's directory or archive, or a YAML or JSON file")]
    Unreadable(io::Error),
    #[error("this is a {0} file; unpack it and give the directory")]
    Packed(&'static str),
    #[error("{0}; unpack it and give the directory")]
    ArchiveLimit(String),
    #[error("{0}")]
    Refused(document::Flaw),
    #[error(
        "no Kubernetes objects found{}; give a dump, or the output of `kubectl get -o yaml`",
        .0.as_ref().map(|why| format!(" ({why})")).unwrap_or_default()
    )]
    NoObjects(Option<String>),
}

/// Reads a directory, an archive or a file; `-` is standard input.
pub fn read(path: &Path) -> Result<Dump, DumpError> {
    if path == Path::new("-") {
        return read_stream("standard input", io::stdin().lock());
    }
    let input = path.display().to_string();
    let read = match path.is_dir() {
        true => Reader::directory(path),
        false => File::open(path)
            .map_err(Problem::Unreadable)
            .and_then(|mut file| Reader::stream(&input, &mut file)),
    };
    read.map_err(|problem| DumpError { input, problem })
}

fn read_stream(input: &str, mut stream: impl Read) -> Result<Dump, DumpError> {
    Reader::stream(input, &mut stream).map_err(|problem| DumpError {
        input: input.to_owned(),
        problem,
    })
}
