//! The OIDC tokens in a kubeconfig. Saving new ones changes no other byte of the file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use kube::config::Kubeconfig;
use serde_json::Value;
use uuid::Uuid;

/// Where a user is written down: in the first of these files that has the name.
pub(crate) struct Origin {
    pub files: Vec<PathBuf>,
    pub user: String,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Tokens {
    pub id: Option<String>,
    pub refresh: Option<String>,
}

impl Tokens {
    pub fn of(settings: &HashMap<String, String>) -> Self {
        let field =
            |name: &str| Some(settings.get(name)?.trim().to_owned()).filter(|it| !it.is_empty());
        Self {
            id: field("id-token"),
            refresh: field("refresh-token"),
        }
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn replace_values(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text.trim() == old => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|it| replace_values(it, old, new)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|it| replace_values(it, old, new)),
        _ => {}
    }
}

/// `None` unless the result means the same but for those values: the new one is the issuer's text.
fn replaced(text: &str, old: &str, new: &str) -> Option<String> {
    let meaning = |text: &str| serde_json::to_value(Kubeconfig::from_yaml(text).ok()?).ok();
    let (mut expected, edited) = (meaning(text)?, text.replace(old, new));
    replace_values(&mut expected, old, new);
    (meaning(&edited)? == expected).then_some(edited)
}

/// Through any symbolic link, and with the same owner and access. All or nothing where that can be had.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let before = path.metadata()?;
    if before.permissions().readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // The group's bits may be the mask of an access control list, which a new file would lack.
    if before.mode() & 0o070 != 0 {
        return fs::write(&path, text);
    }
    let draft = with_suffix(&path, &format!(".{}", Uuid::new_v4()));
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    let mut finish = || {
        file.write_all(text.as_bytes())?;
        fchown(&file, Some(before.uid()), Some(before.gid()))?;
        file.set_permissions(before.permissions())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    match finish().inspect_err(|_| drop(fs::remove_file(&draft))) {
        // It is mounted into a container by itself.
        Err(why) if why.kind() == io::ErrorKind::ResourceBusy => fs::write(&path, text),
        ended => ended,
    }
}

impl Origin {
    fn find(&self) -> Option<(&Path, HashMap<String, String>)> {
        // A pipe cannot be read twice.
        let (path, user) = self
            .files
            .iter()
            .filter(|it| it.is_file())
            .find_map(|path| {
                let file = Kubeconfig::from_yaml(&fs::read_to_string(path).ok()?).ok()?;
                let mut users = file.auth_infos.into_iter();
                Some((path, users.find(|it| it.name == self.user)?))
            })?;
        Some((path.as_path(), user.auth_info?.auth_provider?.config))
    }

    /// Those of the user's `auth-provider`, as of now.
    pub(super) fn settings(&self) -> Option<HashMap<String, String>> {
        Some(self.find()?.1)
    }

    /// Returns what the file has afterwards. A field that it lacks is not added.
    pub(super) fn save(&self, old: &Tokens, new: &Tokens) -> io::Result<Tokens> {
        let (path, _) = self.find().ok_or(io::ErrorKind::NotFound)?;
        // kubectl's own lock.
        let lock = with_suffix(path, ".lock");
        File::create_new(&lock)?;
        let edit = || {
            let (mut text, mut saved) = (fs::read_to_string(path)?, old.clone());
            for (old, new) in [(&mut saved.id, &new.id), (&mut saved.refresh, &new.refresh)] {
                if let (Some(old), Some(new)) = (old, new) {
                    text = replaced(&text, old, new).ok_or(io::ErrorKind::InvalidData)?;
                    old.clone_from(new);
                }
            }
            overwrite(path, &text).map(|()| saved)
        };
        let saved = edit();
        fs::remove_file(lock).and(saved)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    const FILE: &str = "# Mine\nusers:\n- name: u\n  user:\n    auth-provider:\n      name: oidc\n      \
                        config:\n        id-token: 'id1'\n        refresh-token: refresh1 # rotates\n";

    #[test]
    fn only_the_tokens_change_and_only_under_kubectls_lock() {
        let dir = tempfile::tempdir().unwrap();
        let [real, link, lock] = ["real", "config", "config.lock"].map(|it| dir.path().join(it));
        fs::write(&real, FILE).unwrap();
        fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
        symlink(&real, &link).unwrap();
        let origin = Origin {
            files: vec![dir.path().join("missing"), link.clone()],
            user: "u".to_owned(),
        };
        let old = Tokens::of(&origin.settings().unwrap());
        let save = |refresh: &str| {
            let (id, refresh) = (Some("id2".to_owned()), Some(refresh.to_owned()));
            origin.save(&old, &Tokens { id, refresh }).is_ok()
        };
        assert!(!save("r\n    exec: {command: surprise}"));
        fs::write(&lock, "").unwrap();
        assert!(!save("refresh2"));
        fs::remove_file(&lock).unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), FILE);

        assert!(save("refresh2"));
        assert_eq!(fs::read_to_string(&real).unwrap(), FILE.replace('1', "2"));
        assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o640);

        fs::set_permissions(&real, PermissionsExt::from_mode(0o600)).unwrap();
        overwrite(&link, FILE).unwrap();
        assert_eq!(fs::read_to_string(&real).unwrap(), FILE);
        assert_eq!(real.metadata().unwrap().mode() & 0o777, 0o600);
        assert!(link.is_symlink() && dir.path().read_dir().unwrap().count() == 2);
    }
}
