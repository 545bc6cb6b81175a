//! Finds the cluster as kubectl does.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use downshift_core::text::{is_content, secret_file};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::contain::contained;
use crate::credentials::Origin;
use crate::error::describe;
use crate::settings;

/// Which cluster to talk to. By default that of `$KUBECONFIG`, `~/.kube/config` or the pod.
#[derive(Debug, Clone, Default)]
pub struct Target {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub access: Access,
}

/// As whom to ask, and how long to wait. What is set takes the place of the kubeconfig's.
#[derive(Debug, Clone, Default)]
pub struct Access {
    pub user: Option<String>,
    pub groups: Vec<String>,
    /// For one request with all its tries. By default a minute.
    pub request_timeout: Option<Duration>,
}

impl Access {
    fn apply(&self, config: &mut Config) -> Result<(), Unusable> {
        let user = &mut config.auth_info;
        user.impersonate = self.user.clone().or(user.impersonate.take());
        if !self.groups.is_empty() {
            user.impersonate_groups = Some(self.groups.clone());
        }
        let has_groups = user.impersonate_groups.iter().flatten().next().is_some();
        if has_groups && user.impersonate.is_none() {
            let why = "--as-group, or its `as-groups`, needs a user to impersonate from --as";
            return Err(Unusable::Invalid(why.to_owned()));
        }
        Ok(())
    }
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

/// `None` if neither the flag nor the variable names a file.
fn read_named(path: Option<&PathBuf>) -> Result<Option<Kubeconfig>, Unusable> {
    match path {
        Some(path) => read(|| Kubeconfig::read_from(path)).map(Some),
        None => merge_listed(&std::env::var_os("KUBECONFIG").unwrap_or_default()),
    }
}

pub(crate) fn read_merged(path: Option<&PathBuf>) -> Result<Kubeconfig, Unusable> {
    read_named(path)?.map_or_else(|| read(Kubeconfig::read), Ok)
}

fn origin(kubeconfig: &Kubeconfig, target: &Target) -> Option<Origin> {
    let name = (target.context.as_ref()).or(kubeconfig.current_context.as_ref())?;
    let context = kubeconfig.contexts.iter().find(|it| it.name == *name)?;
    let listed = std::env::var_os("KUBECONFIG").filter(|it| !it.is_empty());
    let files = match (&target.kubeconfig, listed) {
        (Some(path), _) => vec![path.clone()],
        (None, Some(list)) => std::env::split_paths(&list).collect(),
        (None, None) => vec![std::env::home_dir()?.join(".kube/config")],
    };
    let user = context.context.as_ref()?.user.clone()?;
    Some(Origin { files, user })
}

async fn locate(target: &Target) -> Result<(Config, Option<Origin>), Unusable> {
    let mut kubeconfig = match read_named(target.kubeconfig.as_ref())? {
        Some(kubeconfig) => kubeconfig,
        None => match read(Kubeconfig::read) {
            Err(error) if may_mean_the_pod(&error, target) => {
                return Ok((Config::incluster().map_err(|_| error)?, None));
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
    let origin = origin(&kubeconfig, target);
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    Ok((config, origin))
}

/// The settings, and where their user is written down.
pub(crate) async fn load(target: &Target) -> Result<(Config, Option<Origin>), Unusable> {
    let (mut config, origin) = locate(target).await?;
    target.access.apply(&mut config)?;
    Ok((config, origin))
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
    fn each_flag_replaces_its_own_field_and_groups_need_a_user() {
        let applied = |saved: Option<&str>, user: Option<&str>, groups: &[&str]| {
            let mut config = Config::new(http::Uri::from_static("https://127.0.0.1"));
            config.auth_info.impersonate = saved.map(Into::into);
            config.auth_info.impersonate_groups = saved.map(|it| vec![format!("{it}s")]);
            let access = Access {
                user: user.map(Into::into),
                groups: groups.iter().map(|it| it.to_string()).collect(),
                request_timeout: None,
            };
            access.apply(&mut config).ok()?;
            let user = config.auth_info;
            Some([user.impersonate?, user.impersonate_groups?.join(",")].join(" "))
        };
        assert_eq!(applied(Some("a"), Some("b"), &[]).unwrap(), "b as");
        assert_eq!(applied(Some("a"), None, &["x", "y"]).unwrap(), "a x,y");
        assert_eq!(applied(None, None, &["x"]), None);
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
