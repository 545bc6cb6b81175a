//! Label selectors, matched here rather than by the API server: a shard still has to see every cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use kube::core::{Expression, SelectorExt};

const NAME_LIMIT: usize = 63;
const PREFIX_LIMIT: usize = 253;

/// Prints the same whatever the order and spacing of its terms.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct LabelSelector(BTreeSet<Expression>);

#[derive(Debug, thiserror::Error)]
#[error("cannot read {0:?}; write a selector such as `team=ci,tier notin (gold,silver),!legacy`")]
pub struct BadSelector(String);

impl LabelSelector {
    pub fn matches(&self, labels: &[(String, String)]) -> bool {
        self.0.is_empty() || {
            let labels: BTreeMap<_, _> = labels.iter().cloned().collect();
            self.0.iter().all(|term| term.matches(&labels))
        }
    }
}

/// Whether it can be a label's name, or a value that is not empty.
pub(crate) fn is_name(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= NAME_LIMIT
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || "-_.".contains(c))
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_name(text)).then(|| text.to_owned())
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    let is_domain = |prefix: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        (1..=PREFIX_LIMIT).contains(&prefix.len()) && prefix.chars().all(is_allowed)
    };
    let name = match text.split_once('/') {
        Some((prefix, name)) => is_domain(prefix).then_some(name)?,
        None => text,
    };
    is_name(name).then(|| text.to_owned())
}

fn term(text: &str) -> Option<Expression> {
    let text = text.trim();
    if let Some((head, values)) = text.split_once('(') {
        let (name, operator) = head.trim_end().rsplit_once(char::is_whitespace)?;
        let values = values.strip_suffix(')')?.split(',').map(value);
        let values = values.collect::<Option<_>>()?;
        return match operator {
            "in" => Some(Expression::In(key(name)?, values)),
            "notin" => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, unwanted)) = text.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(unwanted)?));
    }
    if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(wanted)?));
    }
    match text.strip_prefix('!') {
        Some(name) => key(name).map(Expression::DoesNotExist),
        None => key(text).map(Expression::Exists),
    }
}

impl FromStr for LabelSelector {
    type Err = BadSelector;

    fn from_str(text: &str) -> Result<Self, BadSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let ends_term = |c: char| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        };
        let read = |text: &str| term(text).ok_or_else(|| BadSelector(text.to_owned()));
        let terms: Result<_, _> = text.split(ends_term).map(read).collect();
        terms.map(Self)
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms: Vec<_> = self.0.iter().map(ToString::to_string).collect();
        f.write_str(&terms.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(selector: &str) -> bool {
        let labels = [("team", "ci"), ("example.com/tier", "gold"), ("empty", "")];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned()));
        selector.parse::<LabelSelector>().unwrap().matches(&labels)
    }

    #[test]
    fn every_operator_means_what_it_does_to_kubectl() {
        for selector in [
            "",
            "team",
            "!other",
            "team=ci",
            "team == ci",
            "team!=qa",
            "other!=x",
            "empty=",
            "other notin (x)",
            "example.com/tier in (silver, gold),team in(ci)",
        ] {
            assert!(selects(selector), "{selector}");
        }
        for selector in [
            "!team",
            "other",
            "other=",
            "team=ci,other",
            "team notin (ci,qa)",
        ] {
            assert!(!selects(selector), "{selector}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for selector in [
            ",", "a,", "=b", "a=b=c", "a b", "a in b", "a in (b", "a on (b)", "!a=b", "a=é", "/a",
            "a/ b", "a>1",
        ] {
            assert!(selector.parse::<LabelSelector>().is_err(), "{selector}");
        }
    }

    #[test]
    fn spelling_does_not_change_how_it_prints() {
        let printed = |text: &str| text.parse::<LabelSelector>().unwrap().to_string();
        assert_eq!(printed("a==1, b in (y,x)"), printed("b in (x, y),a=1"));
    }
}
