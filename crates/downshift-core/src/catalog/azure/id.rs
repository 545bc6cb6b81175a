//! Azure resource ids.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use derive_more::{Debug, Display};
use serde::{Deserialize, Serialize};

/// The id of a resource group or of something inside one.
///
/// Names come from specs that others can edit, so an id is checked segment by segment: no name can
/// smuggle a `/`, `..` or `?` into a request. Ids compare without regard to case, as in Azure.
#[derive(Debug, Clone, Display, Serialize, Deserialize)]
#[debug("{text:?}")]
#[display("{text}")]
#[serde(try_from = "String", into = "String")]
pub struct ArmId {
    text: Arc<str>,
    folded: Arc<str>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a valid Azure name or resource id")]
pub struct BadArmId(String);

const GROUP_SEGMENTS: usize = 4;

fn checked(segment: &str) -> Result<&str, BadArmId> {
    let reshapes_url = |c: char| c.is_control() || matches!(c, '/' | '\\' | '?' | '#' | '%');
    let bad = segment.is_empty()
        || segment.ends_with('.')
        || segment.trim() != segment
        || segment.contains(reshapes_url);
    if bad {
        return Err(BadArmId(segment.to_owned()));
    }
    Ok(segment)
}

fn group_part(id: &str) -> &str {
    let end = id.match_indices('/').nth(GROUP_SEGMENTS);
    end.map_or(id, |(end, _)| &id[..end])
}

impl ArmId {
    pub(crate) fn unchecked(text: String) -> Self {
        Self {
            folded: text.to_lowercase().into(),
            text: text.into(),
        }
    }

    pub fn group(subscription: &str, name: &str) -> Result<Self, BadArmId> {
        let (subscription, name) = (checked(subscription)?, checked(name)?);
        Ok(Self::unchecked(format!(
            "/subscriptions/{subscription}/resourceGroups/{name}"
        )))
    }

    /// A resource under this id, of a type such as `Microsoft.Compute/disks`.
    pub fn resource(&self, resource_type: &str, name: &str) -> Result<Self, BadArmId> {
        let name = checked(name)?;
        let text = [&self.text, "/providers/", resource_type, "/", name].concat();
        // This id has been checked already.
        let mut types = resource_type.split('/');
        match types.clone().count() == 2 && types.all(|part| checked(part).is_ok()) {
            true => Ok(Self::unchecked(text)),
            false => text.parse(),
        }
    }

    /// A nested resource, such as a zone's `virtualNetworkLinks`.
    pub fn child(&self, collection: &str, name: &str) -> Result<Self, BadArmId> {
        format!("{self}/{}/{}", checked(collection)?, checked(name)?).parse()
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn segments(&self) -> impl Iterator<Item = &str> {
        self.text.split('/').skip(1)
    }

    pub fn subscription(&self) -> &str {
        self.segments().nth(1).unwrap_or_default()
    }

    pub fn group_name(&self) -> &str {
        self.segments().nth(3).unwrap_or_default()
    }

    /// The group that holds this resource, or the group itself.
    pub fn group_id(&self) -> Self {
        Self {
            text: group_part(&self.text).into(),
            folded: group_part(&self.folded).into(),
        }
    }

    pub fn is_group(&self) -> bool {
        group_part(&self.text).len() == self.text.len()
    }

    pub fn name(&self) -> &str {
        self.text.rsplit('/').next().unwrap_or_default()
    }

    /// The type in lower case, such as `microsoft.network/privatednszones/virtualnetworklinks`.
    /// Empty for a group.
    pub fn resource_type(&self) -> String {
        let segments: Vec<_> = self.folded.split('/').skip(1 + GROUP_SEGMENTS).collect();
        let mut parts = Vec::new();
        for [key, value] in segments.as_chunks::<2>().0 {
            if *key == "providers" {
                parts = vec![*value];
            } else {
                parts.push(*key);
            }
        }
        parts.join("/")
    }

    pub fn is_a(&self, resource_type: &str) -> bool {
        // Most questions are answered by the last part of the type alone.
        let last = resource_type
            .rsplit('/')
            .next()
            .zip(self.folded.rsplit('/').nth(1));
        (self.is_group() || last.is_some_and(|(asked, own)| asked.eq_ignore_ascii_case(own)))
            && self.resource_type().eq_ignore_ascii_case(resource_type)
    }

    /// Whether this is `ancestor` or lies anywhere under it.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        self.folded
            .strip_prefix(&*ancestor.folded)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for ArmId {
    type Err = BadArmId;

    fn from_str(text: &str) -> Result<Self, BadArmId> {
        let segments: Vec<_> = text.split('/').collect();
        let is = |segment: &str, word| segment.eq_ignore_ascii_case(word);
        let shaped = match segments.as_slice() {
            ["", subscriptions, _, groups, _, rest @ ..] => {
                is(subscriptions, "subscriptions")
                    && is(groups, "resourceGroups")
                    && match rest {
                        [] => true,
                        [providers, _, _, _, nested @ ..] => {
                            is(providers, "providers") && nested.len() % 2 == 0
                        }
                        _ => false,
                    }
            }
            _ => false,
        };
        if shaped && segments.iter().skip(1).all(|s| checked(s).is_ok()) {
            Ok(Self::unchecked(text.to_owned()))
        } else {
            Err(BadArmId(text.to_owned()))
        }
    }
}

impl TryFrom<String> for ArmId {
    type Error = BadArmId;

    fn try_from(text: String) -> Result<Self, BadArmId> {
        text.parse()
    }
}

impl From<ArmId> for String {
    fn from(id: ArmId) -> Self {
        id.text.to_string()
    }
}

impl PartialEq for ArmId {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for ArmId {}

impl Hash for ArmId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The rest is long, and mostly the same for all.
        self.folded.rsplit('/').next().hash(state);
    }
}

impl PartialOrd for ArmId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ArmId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.folded.cmp(&other.folded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group() -> ArmId {
        ArmId::group("s", "Demo").unwrap()
    }

    #[test]
    fn ids_compare_without_regard_to_case() {
        assert_eq!(
            group(),
            "/subscriptions/S/resourcegroups/DEMO".parse().unwrap()
        );
    }

    #[test]
    fn a_name_cannot_reshape_the_request() {
        for name in [
            "", "..", "a/b", "a/b/c", "a?x=1", "a#", "%2e%2e", "a\\b", "a\n", " a",
        ] {
            assert!(
                group().resource("Microsoft.Compute/disks", name).is_err(),
                "{name:?}"
            );
            assert!(ArmId::group("s", name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn a_collection_is_not_a_resource() {
        for tail in [
            "/",
            "/providers",
            "/providers/Microsoft.Compute",
            "/providers/Microsoft.Compute/disks",
        ] {
            assert!(
                format!("{}{tail}", group()).parse::<ArmId>().is_err(),
                "{tail}"
            );
        }
    }

    #[test]
    fn nested_types_name_every_level() {
        let zone = group()
            .resource("Microsoft.Network/privateDnsZones", "z")
            .unwrap();
        let link = zone.child("virtualNetworkLinks", "l").unwrap();
        assert!(link.is_a("Microsoft.Network/privateDnsZones/virtualNetworkLinks"));
        assert_eq!((link.name(), link.group_id()), ("l", group()));
        assert!(link.is_within(&zone) && !zone.is_within(&link));
    }

    #[test]
    fn a_longer_name_is_not_within_a_shorter_one() {
        assert!(!ArmId::group("s", "demo2").unwrap().is_within(&group()));
    }
}
