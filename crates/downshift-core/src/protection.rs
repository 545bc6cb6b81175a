//! The tags that keep a cloud resource, or a whole group, from every deletion.

const ANY_VALUE: &str = "DO-NOT-DELETE";
/// Upstream's. Where a tag's name may hold no `/`, it is written with `_`.
const WHEN_TRUE: [&str; 2] = [
    "hypershift.openshift.io/do-not-delete",
    "hypershift.openshift.io_do-not-delete",
];

/// The name of the protecting tag that a resource has. `tag` looks up its tags' values.
pub fn tag_on<'t>(tag: impl Fn(&str) -> Option<&'t str>) -> Option<&'static str> {
    let is_true = |key: &&str| tag(key).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (tag(ANY_VALUE).map(|_| ANY_VALUE)).or_else(|| WHEN_TRUE.into_iter().find(is_true))
}

/// Who deletes a cluster's resources besides downshift. None reads these tags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deleter {
    /// It takes the machines and their parts.
    Provider,
    /// They take the rest that goes in every deletion, such as a private link.
    Operators,
    /// It acts if the cluster has opted in.
    GuestCleanup,
    /// The part of that which takes DNS records. They cost a read each, so a dead guest's are not looked into.
    Ingress,
    /// The operator, as it takes down what it published for the cluster. Another's use protects that too.
    Publisher,
}

/// Whether a [`Deleter`] would take something that is protected. Of several answers, the greatest counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exposure {
    #[default]
    None,
    /// No credentials were given for its account, or the user chose to go on without an answer.
    Waived(String),
    /// The credentials may not read its tags, and waiting does not change that.
    Denied(String),
    Unknown(String),
    /// Such as `volume vol-1, which is tagged DO-NOT-DELETE`.
    Of(String),
}

impl Exposure {
    pub fn tagged(label: &str, tag: &str) -> Self {
        Self::Of(format!("{label}, which is tagged {tag}"))
    }

    pub fn waived(self) -> Self {
        match self {
            Self::Denied(why) | Self::Unknown(why) => Self::Waived(why),
            answer => answer,
        }
    }

    /// `Err` ends a sentence that begins with the deleter's name.
    pub(crate) fn lets_it_act(&self) -> Result<(), String> {
        match self {
            Self::None | Self::Waived(_) => Ok(()),
            Self::Denied(why) | Self::Unknown(why) => Err(format!(
                "may delete something that must stay, and the cloud has not said ({why})"
            )),
            Self::Of(what) => Err(format!("would delete {what}")),
        }
    }

    pub fn worst(all: impl IntoIterator<Item = Self>) -> Self {
        all.into_iter().max().unwrap_or_default()
    }
}
