//! What every command needs: a lab with one scene, and the product's binary.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use downshift_lab::{Lab, Options, Scene};

#[derive(clap::Args)]
pub struct Setup {
    /// A directory with etcd, kube-apiserver, kube-controller-manager and kubectl [env: DOWNSHIFT_LAB_BIN_DIR] [default: fetch them]
    #[arg(long, global = true, value_name = "DIR")]
    bin_dir: Option<PathBuf>,
    /// A directory with real CRDs [env: DOWNSHIFT_LAB_CRDS] [default: the lab's minimal ones]
    #[arg(long, global = true, value_name = "DIR")]
    crds: Option<PathBuf>,
    /// The binary to run [default: build it, in this program's profile]
    #[arg(long, global = true, value_name = "PATH")]
    downshift: Option<PathBuf>,
}

impl Setup {
    /// In the namespaces that downshift uses by default.
    pub fn scene(&self) -> Result<Scene> {
        eprintln!(
            "lab: starting etcd, kube-apiserver, kube-controller-manager and the Azure emulator"
        );
        let mut options = Options::default();
        options.bin_dir = self.bin_dir.clone().or(options.bin_dir);
        options.crd_dir = self.crds.clone().or(options.crd_dir);
        Ok(Lab::start(options)?.scene_in("clusters", "downshift"))
    }

    pub fn print_tool(&self, name: &str) -> Result<()> {
        let named = self.bin_dir.clone().or(Options::default().bin_dir);
        let found = downshift_lab::tool(named.as_deref(), name);
        let path = tokio::runtime::Runtime::new()?.block_on(found)?;
        println!("{}", path.display());
        Ok(())
    }

    /// Where the product is, or will be once built.
    pub fn product_path(&self) -> Result<PathBuf> {
        Ok(match &self.downshift {
            Some(path) => std::path::absolute(path)?,
            None => std::env::current_exe()?.with_file_name("downshift"),
        })
    }

    pub fn built_product(&self) -> Result<PathBuf> {
        let path = self.product_path()?;
        if self.downshift.is_none() {
            let profile = match path.parent().and_then(|dir| dir.file_name()?.to_str()) {
                Some("debug") | None => "dev",
                Some(profile) => profile,
            };
            let status = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
                .args([
                    "build",
                    "--workspace",
                    "--bins",
                    "--profile",
                    profile,
                    "--manifest-path",
                ])
                .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"))
                .status()
                .context("cannot run cargo: name a built binary with --downshift")?;
            ensure!(status.success(), "cargo could not build downshift");
        }
        ensure!(
            path.is_file(),
            "{} does not exist: name a built binary with --downshift",
            path.display()
        );
        Ok(path)
    }
}
