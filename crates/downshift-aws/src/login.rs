//! How the user asked to sign in.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_FILE_KIB: u64 = 1024;

/// One way to sign in. The default is the SDK's provider chain.
#[derive(Clone, Default)]
pub struct Login {
    /// The text of a shared credentials file, which takes the chain's place.
    pub(crate) credentials: Option<String>,
    /// A role to assume with them.
    pub(crate) role: Option<String>,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub cluster: Login,
    /// The management account's id, and how to sign in to it.
    pub management: Option<(String, Login)>,
    /// In place of `AWS_ENDPOINT_URL`.
    pub endpoint: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the AWS credentials file {} {problem}; it needs a [default] section with aws_access_key_id and aws_secret_access_key",
    downshift_core::text::secret_file(path)
)]
pub struct BadFile {
    path: PathBuf,
    problem: String,
}

impl Login {
    pub fn new(file: Option<&Path>, role: Option<String>) -> Result<Self, BadFile> {
        let read = |path: &Path| {
            read(path).map_err(|problem| BadFile {
                path: path.to_owned(),
                problem,
            })
        };
        Ok(Self {
            credentials: file.map(read).transpose()?,
            role,
        })
    }

    pub fn with_role(&self, role: &str) -> Self {
        Self {
            role: Some(role.to_owned()),
            ..self.clone()
        }
    }
}

fn read(path: &Path) -> Result<String, String> {
    let limit = MAX_FILE_KIB * 1024;
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > limit {
        return Err(format!("is larger than {MAX_FILE_KIB} KiB"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut lines = text.lines().map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with(['#', ';'])) {
        Some(line) if line.starts_with('[') && line.contains(']') => Ok(text.into_owned()),
        _ => Err("does not begin with a profile".to_owned()),
    }
}
