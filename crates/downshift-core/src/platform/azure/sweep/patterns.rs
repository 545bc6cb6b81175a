//! The names that make candidates, and the keys that tie a cluster to its groups and records.

use std::str::FromStr;

use regex::{Regex, RegexBuilder};

/// Management, old guest and new guest groups. A new guest's infraID is its name, or else its name
/// cut to 21 characters and a random suffix; the cut can fall in the hash or before it.
const CI_GROUPS: [&str; 5] = [
    "[0-9a-f]{10}-mgmt-(vnet-|nsg-)?[0-9a-f]{10}-mgmt",
    "[0-9a-f]{20}-(vnet-|nsg-)?[0-9a-f]{5,20}",
    "[a-z]+(-[a-z]+)*-[0-9a-f]{10}-[a-z]+(-[a-z]+)*-[0-9a-f]{9,10}(-[a-z0-9]+)?",
    "[a-z][a-z-]{11,18}-[0-9a-f]{10}-(vnet-|nsg-)?[a-z][a-z-]{11,18}-[0-9a-f]{1,8}-[a-z0-9]{5}",
    "[a-z][a-z-]{19,}-[0-9a-f]{10}-(vnet-|nsg-)?[a-z][a-z-]{19,20}-[a-z0-9]{5}",
];
/// A job's hash, standing alone. Old guests use twenty digits of it, all others ten.
const CI_KEY: &str = r"(?-u:\b)([0-9a-f]{10})(?:[0-9a-f]{10})?(?-u:\b)";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preset {
    HypershiftCi,
}

impl FromStr for Preset {
    type Err = BadPattern;

    fn from_str(name: &str) -> Result<Self, BadPattern> {
        match name {
            "hypershift-ci" => Ok(Self::HypershiftCi),
            _ => Err(BadPattern::UnknownPreset(name.into())),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BadPattern {
    #[error("there is no preset {0:?}; use hypershift-ci")]
    UnknownPreset(String),
    #[error("{flag} {pattern:?} is not a regular expression ({cause}); correct it")]
    Syntax {
        flag: &'static str,
        pattern: String,
        cause: String,
    },
    #[error("{flag} {pattern:?} matches even an empty name; make it more specific")]
    MatchesAnything { flag: &'static str, pattern: String },
}

#[derive(Debug, Clone, Default)]
pub struct Patterns {
    groups: Vec<Regex>,
    own_key: Option<Regex>,
    preset_key: Option<Regex>,
}

impl Patterns {
    /// The user's patterns add to the preset's, and all ignore case. A group pattern must match the
    /// whole name, unless it has a `^` or `$` of its own. A key is the key pattern's first capture
    /// group, or else its whole match.
    pub fn new(
        preset: Option<Preset>,
        groups: &[String],
        key: Option<&str>,
    ) -> Result<Self, BadPattern> {
        let preset_groups = preset
            .into_iter()
            .flat_map(|Preset::HypershiftCi| CI_GROUPS);
        let key_pattern = |pattern| compile("--key-pattern", pattern);
        Ok(Self {
            groups: preset_groups
                .chain(groups.iter().map(String::as_str))
                .map(group_pattern)
                .collect::<Result<_, _>>()?,
            own_key: key.map(key_pattern).transpose()?,
            preset_key: preset.map(|_| key_pattern(CI_KEY)).transpose()?,
        })
    }

    pub fn sweeps_groups(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn sweeps_records(&self) -> bool {
        self.own_key.is_some() || self.preset_key.is_some()
    }

    pub(super) fn matches_group(&self, name: &str) -> bool {
        self.groups.iter().any(|pattern| pattern.is_match(name))
    }

    pub(super) fn keys<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        keys(&self.own_key, name).chain(keys(&self.preset_key, name))
    }

    /// Whether the DNS sweep would find the records named after this cluster.
    pub fn has_key(&self, name: &str) -> bool {
        self.keys(name).next().is_some()
    }

    /// The groups whose names follow from a cluster's: its management cluster's, and its main one.
    pub fn likely_groups<'a>(&'a self, cluster: &'a str) -> impl Iterator<Item = String> {
        (self.management_groups(cluster)).chain([format!("{cluster}-{cluster}")])
    }

    pub(super) fn has_own_key(&self, name: &str) -> bool {
        keys(&self.own_key, name).next().is_some()
    }

    /// What the management cluster of this name's job would call its main group.
    pub(super) fn management_groups<'a>(&'a self, name: &'a str) -> impl Iterator<Item = String> {
        keys(&self.preset_key, name).map(|key| format!("{key}-mgmt-{key}-mgmt"))
    }
}

fn keys<'a>(pattern: &'a Option<Regex>, name: &'a str) -> impl Iterator<Item = &'a str> {
    pattern
        .iter()
        .flat_map(move |pattern| pattern.captures_iter(name))
        .filter_map(|found| found.iter().skip(1).flatten().next().or(found.get(0)))
        .map(|key| key.as_str())
        .filter(|key| !key.is_empty())
}

fn group_pattern(pattern: &str) -> Result<Regex, BadPattern> {
    // Compiled alone first, so that a stray parenthesis cannot break out of the anchors.
    let as_written = compile("--group-pattern", pattern)?;
    if pattern.starts_with('^') || pattern.ends_with('$') {
        return Ok(as_written);
    }
    compile("--group-pattern", &format!("^(?:{pattern})$"))
}

fn compile(flag: &'static str, pattern: &str) -> Result<Regex, BadPattern> {
    let compiled = RegexBuilder::new(pattern).case_insensitive(true).build();
    let pattern = pattern.to_owned();
    match compiled {
        // An unset shell variable, most likely.
        Ok(regex) if regex.is_match("") => Err(BadPattern::MatchesAnything { flag, pattern }),
        Ok(regex) => Ok(regex),
        Err(error) => {
            let text = error.to_string();
            let last_line = text.lines().last().unwrap_or_default();
            let cause = last_line.trim_start_matches("error: ").to_owned();
            Err(BadPattern::Syntax {
                flag,
                pattern,
                cause,
            })
        }
    }
}
