//! The files of `--report`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{Command, Report, html, junit};
use crate::exit::{Failure, Result};

/// A directory that has been seen to take a file.
pub struct Directory(PathBuf);

impl Directory {
    /// So that a wrong path shows before anything is deleted.
    pub fn prepare(path: PathBuf) -> Result<Self> {
        let probe = draft(&path, "probe");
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

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Whether this command's report would replace `file`.
    pub fn would_replace(&self, command: Command, file: &Path) -> bool {
        let own = self.0.join(json_name(command)).canonicalize();
        own.is_ok_and(|own| file.canonicalize().is_ok_and(|it| it == own))
    }

    /// Returns the path of the page.
    pub fn write(&self, report: &Report) -> Result<PathBuf> {
        let command = report.command;
        self.replace(&json_name(command), |file| {
            serde_json::to_writer_pretty(&mut *file, &report.json())?;
            writeln!(file)
        })?;
        // Prow shows the files that are named `junit*.xml`.
        self.replace(&format!("junit_{}.xml", command.stem()), |file| {
            junit::of(report).serialize(file).map_err(io::Error::other)
        })?;
        self.replace(&format!("{}.html", command.stem()), |file| {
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

pub(super) fn json_name(command: Command) -> String {
    format!("{}.json", command.stem())
}
