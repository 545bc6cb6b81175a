//! Finds etcd, the Kubernetes programs and the release tools, fetching them once if the user has none.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig};
use sha2::{Digest, Sha256};

struct Package {
    file: &'static str,
    sha256: &'static str,
    programs: &'static [&'static str],
}

const PACKAGES: [Package; 3] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &["etcd"],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-apiserver", "kube-controller-manager"],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &["kubectl"],
    },
];

/// Each is fetched only when it is asked for.
const TOOLS: [Package; 2] = [
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        file: "crane-0.21.6-hfc2019e_0.conda",
        sha256: "9ea6c7b64f5599813539a0c28f8a1359efe8fc05ac32fdc30793e0d5927d6ae9",
        programs: &["crane"],
    },
];

/// Changes with `PACKAGES`, so that an upgrade never meets an old cache.
const CACHE_NAME: &str = "kubernetes-1.34.3-etcd-3.4.16";

/// The directory that holds all four programs.
pub async fn locate(named: Option<&Path>) -> Result<PathBuf> {
    if let Some(dir) = named {
        for program in PACKAGES.iter().flat_map(|package| package.programs) {
            ensure!(
                dir.join(program).is_file(),
                "{} has no {program}: put it there, or name no directory to have it fetched",
                dir.display()
            );
        }
        return Ok(std::path::absolute(dir)?);
    }
    cached(CACHE_NAME, &PACKAGES).await
}

/// The path of `helm`, `crane` or one of the four programs: the one in `named`, or else a fetched one.
pub async fn tool(named: Option<&Path>, name: &str) -> Result<PathBuf> {
    if let Some(path) = named.map(|dir| dir.join(name)).filter(|it| it.is_file()) {
        return Ok(std::path::absolute(path)?);
    }
    let has_it = |package: &&Package| package.programs.contains(&name);
    let dir = match TOOLS.iter().find(has_it) {
        Some(it) => cached(it.file.trim_end_matches(".conda"), std::slice::from_ref(it)).await?,
        None if PACKAGES.iter().any(|it| has_it(&it)) => locate(named).await?,
        None => bail!("the lab has no {name}: ask for helm, crane or kubectl"),
    };
    Ok(dir.join(name))
}

async fn cached(name: &str, packages: &[Package]) -> Result<PathBuf> {
    let programs = Vec::from_iter(packages.iter().flat_map(|it| it.programs).copied());
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the lab fetches programs for x86-64 Linux only: set DOWNSHIFT_LAB_BIN_DIR to a directory \
         with {}",
        programs.join(", ")
    );
    let dir = cache_root()?.join("downshift-lab").join(name);
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
    // Whoever comes second waits here, then finds the programs in place.
    let lock = File::create(dir.join(".lock"))?;
    lock.lock()?;
    for package in packages {
        if !package.programs.iter().all(|name| dir.join(name).is_file()) {
            fetch(package, &dir).await.with_context(|| {
                format!(
                    "cannot fetch {} (offline, set DOWNSHIFT_LAB_BIN_DIR)",
                    package.file
                )
            })?;
        }
    }
    Ok(dir)
}

pub fn cache_root() -> Result<PathBuf> {
    std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|dir| dir.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("no cache directory: set XDG_CACHE_HOME or DOWNSHIFT_LAB_BIN_DIR")
}

async fn fetch(package: &Package, dir: &Path) -> Result<()> {
    eprintln!("lab: fetching {} into {}", package.file, dir.display());
    let config = ChannelConfig::default_with_root_dir(dir.to_owned());
    let channel = Channel::from_str("conda-forge", &config)?.base_url;
    let url = format!(
        "{}/linux-64/{}",
        channel.as_str().trim_end_matches('/'),
        package.file
    );
    let http = reqwest::Client::builder()
        .read_timeout(Duration::from_secs(120))
        .build()?;
    let mut response = http.get(url).send().await?.error_for_status()?;

    let scratch = tempfile::tempdir_in(dir)?;
    let archive = scratch.path().join(package.file);
    let mut file = File::create(&archive)?;
    let mut hash = Sha256::new();
    while let Some(chunk) = response.chunk().await? {
        hash.update(&chunk);
        file.write_all(&chunk)?;
    }
    let found: String = hash
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    ensure!(
        found == package.sha256,
        "its SHA-256 is {found}, not {}",
        package.sha256
    );

    let unpacked = scratch.path().join("unpacked");
    rattler_package_streaming::fs::extract(&archive, &unpacked)?;
    for program in package.programs {
        // A rename is atomic, so an interrupted fetch leaves no half-written program.
        fs::rename(unpacked.join("bin").join(program), dir.join(program))?;
    }
    Ok(())
}
