//! Installs the controller's manifests, as an administrator would.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{Product, Scene, wait_until};

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        match from.is_dir() {
            true => copy_tree(&from, &to)?,
            false => drop(fs::copy(from, to)?),
        }
    }
    Ok(())
}

impl Scene {
    /// `kubectl` as the lab's own user, whose requests the auditor does not see.
    pub fn administrator(&self) -> Product<'_> {
        let user = json!({"token": self.plane().api.token()});
        let kubeconfig = self.write_file("administrator", self.plane().kubeconfig(user));
        self.kubectl().kubeconfig(&kubeconfig)
    }

    /// Runs `kubectl apply -k` on these directories of `deploy/`, moved to the scene's ledger namespace
    /// and with names of the scene's own. Returns a kubeconfig with their ServiceAccount's token.
    #[track_caller]
    pub fn install(&self, parts: &[&str]) -> PathBuf {
        let deploy = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy"));
        let overlay = self.dir().join("overlay");
        let (home, suffix) = (self.ledger_namespace(), format!("-{}", self.namespace()));
        let resources: Vec<_> = parts.iter().map(|part| format!("deploy/{part}")).collect();
        let kustomization =
            json!({"resources": resources, "namespace": home, "nameSuffix": suffix});
        self.must(async { Ok(copy_tree(deploy, &overlay.join("deploy"))?) });
        self.write_file("overlay/kustomization.yaml", kustomization.to_string());
        let applied = self
            .administrator()
            .run("apply -k overlay --warnings-as-errors");
        applied.assert_code(0);

        let kubeconfig = self.service_account_kubeconfig(home, &format!("downshift{suffix}"));
        let kubectl = self.kubectl().kubeconfig(&kubeconfig);
        for right in ["list pods -A", &format!("create leases -n {home}")] {
            wait_until("the roles to take effect", || {
                kubectl.run(&format!("auth can-i {right}")).code == Some(0)
            });
        }
        kubeconfig
    }
}
