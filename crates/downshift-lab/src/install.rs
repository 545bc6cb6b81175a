//! Installs the controller's manifests or its chart, as an administrator would.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::control_plane::{crds, tool};
use crate::{Kind, Lab, Outcome, Product, Scene, Signal, wait_until};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/downshift");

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

impl Lab {
    /// Serves kinds that labs do without, with any `spec`.
    #[track_caller]
    pub fn install_kinds(&self, kinds: &[Kind]) {
        self.require_private();
        let definitions = Vec::from_iter(kinds.iter().map(|it| (*it, crds::minimal(*it))));
        self.must(crds::install(&self.world().api, definitions.iter()));
    }

    /// From now on no namespace is emptied, no garbage collected and no pod made.
    #[track_caller]
    pub fn freeze_controller_manager(&self) {
        self.require_private();
        self.plane().signal_controller_manager(Signal::STOP);
    }

    #[track_caller]
    pub fn helm_program(&self) -> PathBuf {
        self.must(tool(Some(self.bin_dir()), "helm"))
    }
}

impl Scene {
    fn administrators_kubeconfig(&self) -> PathBuf {
        let user = json!({"token": self.plane().api.token()});
        self.write_file("administrator", self.plane().kubeconfig(user))
    }

    /// `kubectl` as the lab's own user, whose requests the auditor does not see.
    pub fn administrator(&self) -> Product<'_> {
        self.kubectl().kubeconfig(&self.administrators_kubeconfig())
    }

    /// `helm` as that user, for releases in the ledger's namespace.
    #[track_caller]
    pub fn helm(&self) -> Product<'_> {
        self.product(self.helm_program())
            .kubeconfig(&self.administrators_kubeconfig())
            .env("HOME", self.dir().display().to_string())
            .env("HELM_NAMESPACE", self.ledger_namespace())
    }

    /// Runs a `helm` command whose last argument is the chart, with these values.
    #[track_caller]
    pub fn with_chart(&self, line: &str, values: &Value) -> Outcome {
        self.write_file("values.json", values.to_string());
        let line = format!("{line} --values values.json");
        self.helm().arg(CHART).run(&line)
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
