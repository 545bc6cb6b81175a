//! What a run of `deprovision` did, for a terminal, a script, a CI system and a browser.

mod html;
mod junit;
mod phase;
mod summary;
mod terminal;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

pub use phase::{Item, Phase, PhaseName, Status};
pub use summary::Summary;

use crate::engine::{Outcome, Preview};
use crate::exit::{Exit, Failure, Result};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Clusters {
    Ran(Vec<Outcome>),
    Planned(Vec<Preview>),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub dry_run: bool,
    pub exit_code: Exit,
    pub started: Timestamp,
    pub ended: Timestamp,
    /// What was created before this is stale.
    pub cutoff: Timestamp,
    pub clusters: Clusters,
    /// In the order in which they ran.
    pub phases: Vec<Phase>,
}

impl Clusters {
    pub fn outcomes(&self) -> &[Outcome] {
        match self {
            Self::Ran(outcomes) => outcomes,
            Self::Planned(_) => &[],
        }
    }

    pub fn previews(&self) -> &[Preview] {
        match self {
            Self::Ran(_) => &[],
            Self::Planned(previews) => previews,
        }
    }
}

impl Report {
    fn took(&self) -> SignedDuration {
        self.ended.duration_since(self.started)
    }
}

/// A directory that has been seen to take a file.
pub struct Directory(PathBuf);

const JSON: &str = "deprovision.json";
/// Prow shows the files that are named `junit*.xml`.
const JUNIT: &str = "junit_deprovision.xml";
const HTML: &str = "deprovision.html";

impl Directory {
    /// So that a wrong path shows before anything is deleted.
    pub fn prepare(path: PathBuf) -> Result<Self> {
        let probe = draft(&path, JSON);
        let tried = fs::create_dir_all(&path)
            .and_then(|()| File::create(&probe))
            .and_then(|_| fs::remove_file(&probe));
        match tried {
            Ok(()) => Ok(Self(path)),
            Err(error) => Err(Failure::bad_input(format_args!(
                "cannot write a report in {}: {error}; pass another directory to --report",
                path.display()
            ))),
        }
    }

    /// Returns the path of the page.
    pub fn write(&self, report: &Report) -> Result<PathBuf> {
        self.replace(JSON, |file| {
            serde_json::to_writer_pretty(&mut *file, report)?;
            writeln!(file)
        })?;
        self.replace(JUNIT, |file| {
            junit::of(report).serialize(file).map_err(io::Error::other)
        })?;
        self.replace(HTML, |file| {
            file.write_all(html::page(report).map_err(io::Error::other)?.as_bytes())
        })
    }

    /// A reader sees the old file or the new, never half of one.
    fn replace(
        &self,
        name: &str,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let (draft, path) = (draft(&self.0, name), self.0.join(name));
        let write = || {
            let mut file = BufWriter::new(File::create(&draft)?);
            fill(&mut file)?;
            file.flush()?;
            fs::rename(&draft, &path)
        };
        write().map_err(|error| {
            let _ = fs::remove_file(&draft);
            Failure::failed(format_args!("cannot write {}: {error}", path.display()))
        })?;
        Ok(path)
    }
}

fn draft(directory: &Path, name: &str) -> PathBuf {
    directory.join(format!(".{name}.{}", std::process::id()))
}
