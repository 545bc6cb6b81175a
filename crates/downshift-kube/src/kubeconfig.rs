//! Finds the cluster as kubectl does.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::PathBuf;

use downshift_core::text::{is_content, secret_file};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::contain::contained;
use crate::error::describe;
use crate::settings;

/// Which cluster to talk to. By default that of `$KUBECONFIG`, `~/.kube/config` or the pod.
#[derive(Debug, Clone, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

/// Why a kubeconfig cannot be used, in words that quote none of it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unusable {
    #[error("{} cannot be read: {why}", secret_file(path))]
    Unreadable { why: std::io::Error, path: PathBuf },
    #[error("there is no home directory to find one in")]
    NoHome,
    #[error("{0}")]
    NoContext(String),
    #[error("{0}")]
    Invalid(String),
}

impl Unusable {
    /// Whether no cluster is configured at all, as opposed to one that cannot be used.
    pub fn names_no_cluster(&self) -> bool {
        match self {
            Self::Unreadable { why, .. } => why.kind() == ErrorKind::NotFound,
            Self::NoHome | Self::NoContext(_) => true,
            Self::Invalid(_) => false,
        }
    }
}

impl From<KubeconfigError> for Unusable {
    fn from(error: KubeconfigError) -> Self {
        match error {
            KubeconfigError::ReadConfig(why, path) => Self::Unreadable { why, path },
            KubeconfigError::FindPath => Self::NoHome,
            KubeconfigError::CurrentContextNotSet => Self::NoContext(describe(&error)),
            other => Self::Invalid(describe(&other)),
        }
    }
}

fn read(
    reader: impl FnOnce() -> Result<Kubeconfig, KubeconfigError>,
) -> Result<Kubeconfig, Unusable> {
    let cut_short = || Unusable::Invalid("it is not a valid kubeconfig file".to_owned());
    Ok(contained(reader).ok_or_else(cut_short)??)
}

/// `list` is `$KUBECONFIG`, which may name files that do not exist. `None` if it names none.
fn merge_listed(list: &OsStr) -> Result<Option<Kubeconfig>, Unusable> {
    // Split at its colons, content would pass for paths.
    if std::env::split_paths(list).any(|path| is_content(&path) && !path.exists()) {
        let why = "KUBECONFIG holds a file's content, and must hold its path";
        return Err(Unusable::Invalid(why.to_owned()));
    }
    let (mut merged, mut missing) = (None::<Kubeconfig>, None);
    for path in std::env::split_paths(list).filter(|path| !path.as_os_str().is_empty()) {
        match read(|| Kubeconfig::read_from(path)) {
            Err(Unusable::Unreadable { why, path }) if why.kind() == ErrorKind::NotFound => {
                missing.get_or_insert(Unusable::Unreadable { why, path });
            }
            read => merged = Some(merged.unwrap_or_default().merge(read?)?),
        }
    }
    match (merged, missing) {
        (None, Some(error)) => Err(error),
        (merged, _) => Ok(merged),
    }
}

/// Not with a file that is there but broken, or a context: those may mean another cluster.
fn may_mean_the_pod(error: &Unusable, target: &Target) -> bool {
    !matches!(error, Unusable::Invalid(_)) && target.context.is_none()
}

pub(crate) async fn load(target: &Target) -> Result<Config, Unusable> {
    let named = match &target.kubeconfig {
        Some(path) => Some(read(|| Kubeconfig::read_from(path))?),
        None => merge_listed(&std::env::var_os("KUBECONFIG").unwrap_or_default())?,
    };
    let mut kubeconfig = match named {
        Some(kubeconfig) => kubeconfig,
        None => match read(Kubeconfig::read) {
            Err(error) if may_mean_the_pod(&error, target) => {
                return Config::incluster().map_err(|_| error);
            }
            read => read?,
        },
    };
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let proxy = variable("HTTPS_PROXY").or_else(|| variable("https_proxy"));
    settings::tidy(&mut kubeconfig, target.context.as_deref(), proxy).map_err(Unusable::Invalid)?;
    let options = KubeConfigOptions {
        context: target.context.clone(),
        ..Default::default()
    };
    Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_kubeconfig_falls_back_on_the_pods_cluster() {
        let (plain, dir) = (Target::default(), tempfile::tempdir().unwrap());
        let missing = Kubeconfig::read_from(dir.path().join("config"))
            .unwrap_err()
            .into();
        let broken = Kubeconfig::from_yaml("clusters: [").unwrap_err().into();
        let named = Target {
            context: Some("prod".to_owned()),
            ..Target::default()
        };
        assert!(may_mean_the_pod(&missing, &plain));
        assert!(!may_mean_the_pod(&broken, &plain) && !may_mean_the_pod(&missing, &named));
    }

    #[test]
    fn missing_files_are_passed_over_and_the_first_to_set_a_value_wins() {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("a", "current-context: a"),
            ("b", "current-context: b"),
            ("broken", "clusters: ["),
        ] {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        let context = |names: &[&str]| {
            let list = std::env::join_paths(names.iter().map(|name| dir.path().join(name)));
            let merged = merge_listed(&list.unwrap()).map_err(|error| error.to_string())?;
            Ok::<_, String>(merged.and_then(|it| it.current_context))
        };
        assert_eq!(context(&["gone", "b", "a"]), Ok(Some("b".to_owned())));
        assert_eq!(context(&[]), Ok(None));
        assert!(context(&["gone"]).unwrap_err().contains("gone"));
        assert!(context(&["a", "broken"]).is_err());
    }
}
