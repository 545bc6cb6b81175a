//! Reading the common fields of an object.

use jiff::Timestamp;
use serde_json::Value;

/// Unlike `from_slice`, this is compiled with serde_json, which a debug build optimises.
pub fn parse(json: &[u8]) -> anyhow::Result<Value> {
    Ok(str::from_utf8(json)?.parse()?)
}

/// Accessors for a Kubernetes object in JSON. A missing field reads as empty.
pub trait Object {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The array at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];
    fn annotation(&self, key: &str) -> Option<&str>;
    fn label(&self, key: &str) -> Option<&str>;

    fn time(&self, pointer: &str) -> Option<Timestamp> {
        self.text(pointer).parse().ok()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    fn finalizers(&self) -> Vec<&str> {
        self.items("/metadata/finalizers")
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().contains(&finalizer)
    }

    fn is_owned_by(&self, owner: &Value) -> bool {
        self.items("/metadata/ownerReferences")
            .iter()
            .any(|reference| reference["uid"] == owner.uid())
    }

    /// The entry of `status.conditions` with this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        let found = self
            .items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind);
        found.unwrap_or(&Value::Null)
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer)
            .and_then(Value::as_array)
            .map_or(&[], Vec::as_slice)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
}
