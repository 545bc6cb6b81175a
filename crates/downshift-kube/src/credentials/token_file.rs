//! A token that is replaced while downshift runs, as a pod's is.

use async_trait::async_trait;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::{Grant, Source, bearer};
use crate::KubeError;

const TRUSTED_FOR: SignedDuration = SignedDuration::from_mins(1);

pub(super) struct TokenFile {
    path: String,
    last_good: Mutex<HeaderValue>,
}

fn read(path: &str) -> Result<HeaderValue, String> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let token = Some(text.trim()).filter(|token| !token.is_empty());
    Ok(token.and_then(bearer).ok_or("it does not hold one token")?)
}

impl TokenFile {
    pub fn open(path: String) -> Result<Self, KubeError> {
        // The path is not shown, since the token itself is sometimes put there.
        let token = read(&path).map_err(|why| {
            KubeError::Setup(format!("the file in its `tokenFile` cannot be read: {why}"))
        })?;
        let last_good = Mutex::new(token);
        Ok(Self { path, last_good })
    }
}

#[async_trait]
impl Source for TokenFile {
    /// The last good token serves while the file cannot be read.
    async fn fetch(&self) -> Result<Grant, KubeError> {
        let mut token = self.last_good.lock();
        if let Ok(fresh) = read(&self.path) {
            *token = fresh;
        }
        Ok(Grant {
            token: Some(token.clone()),
            review: Some(Timestamp::now() + TRUSTED_FOR),
            ..Grant::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_token_file_is_trimmed_and_read_again_and_its_last_good_token_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("token");
        let open = || TokenFile::open(path.display().to_string());
        std::fs::write(&path, "\u{feff}first\r\n").unwrap();
        let file = open().unwrap();
        let token = async || file.fetch().await.unwrap().token.unwrap();
        assert_eq!(token().await, "Bearer first");

        std::fs::write(&path, "second\n").unwrap();
        assert_eq!(token().await, "Bearer second");
        for bad in ["\n", "two\nsecrets"] {
            std::fs::write(&path, bad).unwrap();
            assert_eq!(token().await, "Bearer second");
            assert!(open().is_err_and(|error| !error.to_string().contains("secrets")));
        }
    }
}
