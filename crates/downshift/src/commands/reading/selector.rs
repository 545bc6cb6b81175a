//! Label selectors. A dump has no API server to apply them.

use downshift_core::model::Object;
use regex::Regex;

pub struct Selector(Vec<Requirement>);

struct Requirement {
    key: String,
    /// `None` asks only whether the label is there.
    values: Option<Vec<String>>,
    is_negated: bool,
}

const REQUIREMENT: &str = r"(?x) ^\s*
    (?: (?<absent>!) \s* (?<lone>[\w./-]+)
      | (?<key>[\w./-]+)
        (?: \s* (?<sign>==?|!=) \s* (?<value>[\w.-]*)
          | \s+ (?<word>in|notin) \s* \( (?<values>[\w.,\s-]*) \) )? )
    \s* (?:,|$)";

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let pattern = Regex::new(REQUIREMENT).map_err(|error| error.to_string())?;
        let (mut requirements, mut rest) = (Vec::new(), text);
        while !rest.trim().is_empty() {
            let found = pattern.captures(rest).ok_or_else(|| {
                format!("cannot read the selector at {rest:?}; write it as team=ci,tier!=gold")
            })?;
            let part = |name| found.name(name).map(|part| part.as_str());
            let split = |list: &str| list.split(',').map(|it| it.trim().to_owned()).collect();
            let operator = part("absent").or(part("sign")).or(part("word"));
            requirements.push(Requirement {
                key: part("lone").or(part("key")).unwrap_or_default().to_owned(),
                values: part("value").or(part("values")).map(split),
                is_negated: matches!(operator, Some("!" | "!=" | "notin")),
            });
            rest = &rest[found[0].len()..];
        }
        Ok(Self(requirements))
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.0.iter().all(|requirement| {
            let is_met = object.label(&requirement.key).is_some_and(|label| {
                let values = requirement.values.as_ref();
                values.is_none_or(|values| values.iter().any(|value| value == label))
            });
            is_met != requirement.is_negated
        })
    }
}

#[cfg(test)]
mod tests {
    use downshift_core::model::Kind;

    use super::*;

    #[test]
    fn selectors_mean_what_they_do_to_kubectl() {
        let cluster = serde_json::json!({"metadata": {"name": "a", "labels": {"x.io/team": "ci"}}});
        let cluster = Object::of_kind(Kind::HOSTED_CLUSTER, &cluster).unwrap();
        let matches = |text| Selector::parse(text).unwrap().matches(&cluster);
        for text in [
            "",
            "x.io/team==ci, tier!=gold",
            "x.io/team in (qa, ci),!tier",
            "x.io/team",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "x.io/team=",
            "x.io/team notin (ci)",
            "!x.io/team",
            "x.io/team,tier",
        ] {
            assert!(!matches(text), "{text}");
        }
        for text in ["=ci", "a in (b", "a b", "!a=b"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
