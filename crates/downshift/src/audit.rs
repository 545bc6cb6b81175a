//! Where a command's audit log goes. The controller has its lines among its other logs.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use downshift_kube::Kube;
use tokio::sync::OnceCell;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::exit::{Failure, Result};
use crate::ui;

const FILE_NAME: &str = "audit.jsonl";

#[derive(Debug, Clone, clap::Args)]
pub struct AuditArgs {
    /// Append a JSON line for each irreversible act to this file, or with `-` to stderr [default: audit.jsonl in the --report directory, or else in $XDG_STATE_HOME/downshift]
    #[arg(global = true, long, value_name = "FILE", env = "DOWNSHIFT_AUDIT_LOG")]
    audit_log: Option<OsString>,
}

/// A file until a write to it fails, and then stderr, so that no line is lost and no deletion stops.
struct Sink<F, E> {
    file: Option<(PathBuf, F)>,
    stderr: E,
}

impl<F: Write, E: Write> Write for Sink<F, E> {
    /// It is given one whole line, and appends it in one write, so two runs can share a file.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some((path, file)) = &mut self.file {
            match file.write_all(line) {
                Ok(()) => return Ok(line.len()),
                Err(error) => drop(writeln!(self.stderr, "{}", falling_back(path, &error))),
            }
            self.file = None;
        }
        // With stderr gone too there is nowhere to say so.
        drop(self.stderr.write_all(line));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn falling_back(path: &Path, error: &io::Error) -> String {
    format!("warning: cannot write the audit log {path:?}: {error}; its lines go to stderr")
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

/// By the XDG Base Directory Specification, which has a relative path ignored.
fn state_dir(env: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    let absolute = |name| env(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let home = || Some(absolute("HOME")?.join(".local/state"));
    Some(absolute("XDG_STATE_HOME").or_else(home)?.join("downshift"))
}

/// Names the Kubernetes user in the lines of requests to a cloud.
pub async fn identify(kube: &Kube) {
    if let Some(user) = kube.user().await {
        downshift_audit::acting_as(user);
    }
}

impl AuditArgs {
    /// To be called before a run's first change; the first call decides. Returns the file, unless
    /// the lines go to stderr.
    pub async fn start(
        &self,
        report_dir: Option<&Path>,
        kube: Option<&Kube>,
    ) -> Result<Option<PathBuf>> {
        static STARTED: OnceCell<Option<PathBuf>> = OnceCell::const_new();
        let path = STARTED
            .get_or_try_init(async || self.subscribe(report_dir))
            .await?;
        if let Some(kube) = kube {
            identify(kube).await;
        }
        Ok(path.clone())
    }

    fn subscribe(&self, report_dir: Option<&Path>) -> Result<Option<PathBuf>> {
        let default_dir = report_dir.map(Path::to_owned);
        let file = self.open(default_dir.or_else(|| state_dir(|name| std::env::var_os(name))))?;
        let path = file.as_ref().map(|(path, _)| path.clone());
        let stderr = io::stderr();
        let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(Sink { file, stderr }));
        let lines = lines.with_target(false).json().flatten_event(true);
        let only_audit = Targets::new().with_target(downshift_audit::TARGET, Level::INFO);
        (tracing_subscriber::registry()
            .with(lines)
            .with(only_audit)
            .try_init())
        .map_err(|error| Failure::failed(format_args!("cannot start the audit log: {error}")))?;
        Ok(path)
    }

    /// `None` is stderr.
    fn open(&self, default_dir: Option<PathBuf>) -> Result<Option<(PathBuf, File)>> {
        match (
            self.audit_log.as_ref().filter(|it| !it.is_empty()),
            default_dir,
        ) {
            (Some(name), _) if name == "-" => Ok(None),
            (Some(name), _) => match append_to(Path::new(name)) {
                Ok(file) => Ok(Some((name.into(), file))),
                Err(error) => Err(Failure::bad_input(format_args!(
                    "cannot write the audit log {name:?}: {error}; choose another --audit-log, or - for stderr"
                ))),
            },
            (None, Some(dir)) => {
                let path = dir.join(FILE_NAME);
                let made = DirBuilder::new().recursive(true).mode(0o700).create(&dir);
                let file = made.and_then(|()| append_to(&path));
                let file = file.inspect_err(|error| ui::note(falling_back(&path, error)));
                Ok(file.ok().map(|file| (path, file)))
            }
            (None, None) => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::exit::Exit;

    fn open(named: Option<&Path>, default_dir: Option<&Path>) -> Result<Option<(PathBuf, File)>> {
        let audit_log = named.map(OsString::from);
        AuditArgs { audit_log }.open(default_dir.map(Path::to_owned))
    }

    #[test]
    fn the_default_file_is_private_and_each_run_appends() {
        let dir = tempfile::tempdir().unwrap();
        let state = dir.path().join("new/downshift");
        for named in [None, Some(Path::new(""))] {
            let (_, mut file) = open(named, Some(&state)).unwrap().unwrap();
            file.write_all(b"line\n").unwrap();
        }
        let path = state.join(FILE_NAME);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "line\nline\n");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn only_a_file_that_was_named_must_open() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let below_a_file = file.path().join("log");
        assert_eq!(
            open(Some(&below_a_file), None).unwrap_err().exit,
            Exit::BadInput
        );
        assert!(open(None, Some(&below_a_file)).unwrap().is_none());
        assert!(
            open(Some(Path::new("-")), file.path().parent())
                .unwrap()
                .is_none()
        );
    }

    #[test]
    fn the_state_directory_is_an_absolute_one() {
        let dir = |state: &'static str, home: &'static str| {
            state_dir(|name| Some(if name == "HOME" { home } else { state }.into()))
        };
        assert_eq!(dir("/s", "/h"), Some("/s/downshift".into()));
        assert_eq!(dir("s", "/h"), Some("/h/.local/state/downshift".into()));
        assert_eq!(dir("", ""), None);
    }

    #[test]
    fn a_full_file_loses_no_line_and_is_warned_of_once() {
        let mut room = [0; 4];
        let mut sink = Sink {
            file: Some(("log".into(), &mut room[..])),
            stderr: Vec::new(),
        };
        for line in ["one\n", "two\n", "three\n"] {
            sink.write_all(line.as_bytes()).unwrap();
        }
        let stderr = String::from_utf8(sink.stderr).unwrap();
        let (warning, lines) = stderr.split_once('\n').unwrap();
        assert!(warning.starts_with("warning: cannot write the audit log"));
        assert_eq!((&room, lines), (b"one\n", "two\nthree\n"));
    }
}
