//! What Resource Manager says about a resource.

use std::collections::BTreeMap;

use downshift_core::azure::ArmId;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// A definite answer. "Unknown" is an error, so that it cannot be taken for absence.
#[derive(Debug, Clone, PartialEq)]
pub enum Lookup {
    Found(ArmResource),
    NotFound,
    /// The group is gone, and so is everything in it.
    GroupNotFound,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct ArmResource {
    pub id: ArmId,
    pub tags: BTreeMap<String, String>,
    pub etag: Option<String>,
    pub managed_by: Option<String>,
    /// `None` is an unknown age. A group has one only when it comes from a list.
    pub created: Option<Timestamp>,
    /// Null in a list of a group's resources.
    pub properties: Value,
}

impl ArmResource {
    /// .NET writes an unset time as the year 1, which must not pass for a great age.
    pub(crate) fn time(text: &str) -> Option<Timestamp> {
        (text.parse().ok()).filter(|time| *time > Timestamp::UNIX_EPOCH)
    }

    /// Tag keys ignore case in Azure; their values do not.
    pub fn tag(&self, key: &str) -> Option<&str> {
        let mut tags = self.tags.iter();
        let (_, value) = tags.find(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(value)
    }

    /// The tag that keeps it from being deleted.
    pub fn protection(&self) -> Option<&'static str> {
        downshift_core::protection::tag_on(|key| self.tag(key))
    }

    pub fn provisioning_state(&self) -> Option<&str> {
        self.properties["provisioningState"].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        self.provisioning_state()
            .is_some_and(|state| state.eq_ignore_ascii_case("Deleting"))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    id: ArmId,
    tags: Option<BTreeMap<String, Option<String>>>,
    etag: Option<String>,
    managed_by: Option<String>,
    #[serde(default)]
    created_time: Value,
    #[serde(default)]
    properties: Value,
}

impl From<Wire> for ArmResource {
    fn from(wire: Wire) -> Self {
        let own = ["timeCreated", "creationTime", "createdOn"].map(|field| &wire.properties[field]);
        let created = [&wire.created_time]
            .into_iter()
            .chain(own)
            .find_map(Value::as_str);
        let tags = wire.tags.into_iter().flatten();
        Self {
            id: wire.id,
            tags: tags
                .map(|(key, value)| (key, value.unwrap_or_default()))
                .collect(),
            etag: wire.etag,
            managed_by: wire.managed_by.filter(|owner| !owner.is_empty()),
            created: created.and_then(Self::time),
            properties: wire.properties,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_real_time_is_an_age() {
        let created = |time: Value| {
            let group = json!({"id": "/subscriptions/s/resourceGroups/g", "createdTime": time});
            let group: ArmResource = serde_json::from_value(group).unwrap();
            group.created.map(|time| time.to_string())
        };
        for time in [
            "2024-05-01T10:00:00.1234567Z",
            "2024-05-01T10:00:00.1234567+00:00",
        ] {
            assert_eq!(
                created(json!(time)).unwrap(),
                "2024-05-01T10:00:00.1234567Z"
            );
        }
        for time in [
            json!(null),
            json!("Succeeded"),
            json!(0),
            json!("0001-01-01T00:00:00Z"),
        ] {
            assert_eq!(created(time), None);
        }
    }
}
