//! Which actions an IAM policy document allows.

use anyhow::{Context, Result, bail};
use serde_json::Value;

/// Patterns of actions, in lower case.
#[derive(Default)]
pub(super) struct Policy {
    allowed: Vec<String>,
    denied: Vec<String>,
}

/// IAM takes one value wherever it takes a list.
fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// `*` stands for any text.
pub(super) fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else {
        return pattern == text;
    };
    text.strip_prefix(head).is_some_and(|rest| {
        (0..=rest.len()).any(|at| rest.get(at..).is_some_and(|it| matches(tail, it)))
    })
}

impl Policy {
    pub fn parse(json: &str) -> Result<Self> {
        let document: Value = serde_json::from_str(json)?;
        let mut policy = Self::default();
        for statement in one_or_many(&document["Statement"]) {
            let patterns = match statement["Effect"].as_str() {
                Some("Allow") => &mut policy.allowed,
                Some("Deny") => &mut policy.denied,
                _ => bail!("no Effect in {statement}"),
            };
            for action in one_or_many(&statement["Action"]) {
                let action = action
                    .as_str()
                    .with_context(|| format!("no Action in {statement}"))?;
                patterns.push(action.to_lowercase());
            }
        }
        Ok(policy)
    }

    pub fn allows(&self, action: &str) -> bool {
        let action = action.to_lowercase();
        let among = |patterns: &[String]| patterns.iter().any(|it| matches(it, &action));
        among(&self.allowed) && !among(&self.denied)
    }
}
