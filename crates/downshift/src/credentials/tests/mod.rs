#[cfg(feature = "aws")]
mod aws;
mod azure;
mod format;

use std::collections::BTreeMap;
use std::sync::Arc;

use tempfile::TempDir;

use super::keyring::Secrets;
use super::{AzureClients, Keyring, Own};

/// A keyring, and the directory of its map.
struct Bench {
    directory: TempDir,
    keyring: Arc<Keyring>,
    clients: AzureClients,
    secrets: Secrets,
}

impl Bench {
    fn new(map: &str, files: &[(&str, &str)], own: Own) -> Self {
        let (directory, clients) = (TempDir::new().unwrap(), AzureClients::default());
        for (name, content) in files.iter().chain([&("map", map)]) {
            std::fs::write(directory.path().join(name), content).unwrap();
        }
        let keyring = Keyring::open(&directory.path().join("map"), own, clients.clone()).unwrap();
        let secrets = Secrets::default();
        let bench = Self {
            directory,
            keyring,
            clients,
            secrets,
        };
        assert!(bench.reload());
        bench
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.directory.path().join(name), content).unwrap();
    }

    /// Makes it the key `k` of the Secret `n/s`.
    fn set_secret(&mut self, content: &str) {
        let data = BTreeMap::from([("k".to_owned(), content.into())]);
        (self.secrets.0).insert(("n".to_owned(), "s".to_owned()), Ok(Arc::new(data)));
    }

    fn reload(&self) -> bool {
        self.keyring
            .install(self.keyring.read_map().unwrap(), &self.secrets)
    }
}
