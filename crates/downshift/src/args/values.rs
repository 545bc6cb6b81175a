//! The values of flags, as users write them.

use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction};
use downshift_core::azure::ArmId;
use jiff::{SignedDuration, Timestamp, Zoned};

/// Keeps sums of times and durations far from overflow.
const LONGEST: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

/// A Go duration that is not negative.
pub fn duration(text: &str) -> Result<SignedDuration, String> {
    let text = text.trim();
    let parsed = text.parse::<kube::core::Duration>().ok();
    parsed
        .filter(|parsed| !text.is_empty() && !parsed.is_negative())
        .and_then(|parsed| SignedDuration::try_from(std::time::Duration::from(parsed)).ok())
        .filter(|parsed| *parsed <= LONGEST)
        .ok_or_else(|| "write a duration such as 90s, 20m or 1h30m".to_owned())
}

/// A Go duration or a bare number of seconds, above zero.
pub fn budget(text: &str) -> Result<SignedDuration, String> {
    let budget = match text.trim().parse::<u32>() {
        Ok(seconds) => Some(SignedDuration::from_secs(seconds.into())),
        Err(_) => duration(text).ok(),
    };
    let budget = budget.filter(SignedDuration::is_positive);
    budget.ok_or_else(|| "write a time above zero, such as 4h, or 14400 for seconds".to_owned())
}

/// A Go duration, after or instead of whole weeks and days of 24 hours: `2w`, `1d12h`.
fn age(mut text: &str) -> Option<SignedDuration> {
    let mut hours = None;
    for (unit, length) in [('w', 7 * 24), ('d', 24)] {
        if let Some((count, rest)) = text.split_once(unit) {
            let count = i64::from(count.parse::<u16>().ok()?);
            (hours, text) = (Some(hours.unwrap_or(0) + count * length), rest);
        }
    }
    let rest = match text {
        "" if hours.is_some() => SignedDuration::ZERO,
        _ => duration(text).ok()?,
    };
    Some(SignedDuration::from_hours(hours.unwrap_or(0)) + rest)
}

/// The moment before which a thing is stale: `4h`, `1d`, or a GNU date expression such as `4 hours ago`.
pub fn cutoff(text: &str, now: &Zoned) -> Result<Timestamp, String> {
    const HOW: &str = "write an age such as \"4h\", \"1d\" or \"4 hours ago\"";
    let text = text.trim().to_lowercase();
    let cutoff = match age(text.strip_suffix(" ago").unwrap_or(&text)) {
        _ if text.is_empty() => return Err(format!("it is empty; {HOW}")),
        Some(age) => now.timestamp().checked_sub(age).ok(),
        None => {
            let parsed = parse_datetime::parse_datetime_at_date(now.clone(), &text).ok();
            let parsed = parsed
                .and_then(|parsed| parsed.into_zoned())
                .map(|zoned| zoned.timestamp());
            // GNU date reads `4` and `4z` as a time of day, which is in the past for most of it.
            let looks_back = ["ago", "yesterday", "last ", "-"]
                .iter()
                .any(|word| text.contains(word));
            parsed.filter(|parsed| looks_back || *parsed >= now.timestamp())
        }
    };
    match cutoff {
        None => Err(format!("it is not an age; {HOW}")),
        Some(cutoff) if cutoff.as_second() >= now.timestamp().as_second() => Err(format!(
            "it is zero or points into the future, so everything would be stale; {HOW}"
        )),
        Some(cutoff) => Ok(cutoff),
    }
}

/// A switch. An empty value is refused: `--preserve-resource-group=$UNSET` must not mean no.
pub fn switch(text: &str) -> Result<bool, String> {
    match text.trim().to_lowercase().as_str() {
        "true" | "t" | "1" | "yes" | "y" | "on" => Ok(true),
        "false" | "f" | "0" | "no" | "n" | "off" => Ok(false),
        _ => Err("write true or false".to_owned()),
    }
}

pub trait Switch {
    /// A flag in Go's manner: `--flag`, or `--flag=false`.
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .value_parser(switch)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
            .hide_default_value(!default)
    }
}

pub fn kubernetes_name(text: &str) -> Result<String, String> {
    const LIMIT: usize = 253;
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_name = text.len() <= LIMIT
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || c == '-' || c == '.');
    is_name
        .then(|| text.to_owned())
        .ok_or_else(|| "a name has only lower-case letters, digits, '-' and '.'".to_owned())
}

/// A HostedCluster's name, or anything else that it is known by.
pub fn cluster_word(text: &str) -> Result<String, String> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c));
    is_word.then(|| text.to_owned()).ok_or_else(|| {
        "a name has only letters, digits, '-', '.' and '_'; give NAME, NAMESPACE/NAME or an id"
            .to_owned()
    })
}

#[cfg(feature = "aws")]
pub fn region(text: &str) -> Result<String, String> {
    let name = kubernetes_name(text)
        .ok()
        .filter(|it| it.contains('-') && !it.contains('.'));
    name.ok_or_else(|| "a region looks like us-east-1".to_owned())
}

#[cfg(feature = "aws")]
pub fn domain(text: &str) -> Result<String, String> {
    kubernetes_name(&text.trim().trim_end_matches('.').to_lowercase())
}

pub fn group_name(text: &str) -> Result<String, String> {
    ArmId::group("any", text)
        .map(|_| text.to_owned())
        .map_err(|error| error.to_string())
}

type Parsed = Result<String, String>;

/// Upstream takes an empty value for none, and scripts pass unset variables.
pub fn or_empty(parse: fn(&str) -> Parsed) -> impl Fn(&str) -> Parsed + Clone {
    move |text| match text {
        "" => Ok(String::new()),
        _ => parse(text),
    }
}

/// As [`or_empty`], for a path.
pub fn path_or_empty() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn age(text: &str) -> Result<i64, String> {
        let now: Zoned = "2026-06-15T12:00:00.5+00:00[UTC]".parse().unwrap();
        cutoff(text, &now).map(|cutoff| (now.timestamp().as_second() - cutoff.as_second()) / 60)
    }

    #[test]
    fn every_spelling_of_an_age_means_the_same() {
        for text in [
            "4h",
            "240m",
            "3h60m",
            "4 hours ago",
            "4 Hours Ago",
            " 4h\r\n",
            "4h ago",
            "-4 hours",
            "240 minutes ago",
        ] {
            assert_eq!(age(text), Ok(240), "{text:?}");
        }
        for (text, hours) in [
            ("1d", 24),
            ("4D ago", 96),
            ("1d12h", 36),
            ("2w", 336),
            ("1w1d1h", 193),
        ] {
            assert_eq!(age(text), Ok(hours * 60), "{text:?}");
        }
        assert_eq!(age("2 days ago"), Ok(48 * 60));
        assert_eq!(age("yesterday"), Ok(24 * 60));
        assert_eq!(age("2026-06-15 10:00"), Ok(120));
    }

    #[test]
    fn an_age_that_would_make_everything_stale_is_refused() {
        let refused = [
            "",
            " ",
            "0",
            "0s",
            "0 hours ago",
            "now",
            "4 hours",
            "tomorrow",
            "-4h",
            "1 day 4 hours ago",
            "4",
            "4z",
            "0d",
            "d",
            "1d12",
            "12h1d",
            "1.5d",
            "-1d",
            "1d-5h",
            "99999999999w",
            "0400",
            "soon",
            "-",
        ];
        for text in refused {
            assert!(age(text).is_err(), "{text:?} gave {:?}", age(text));
        }
    }

    #[test]
    fn a_bare_budget_is_seconds() {
        assert_eq!(budget("14400"), budget("4h"));
        assert!(budget("0").is_err() && budget("-1").is_err() && budget("").is_err());
    }

    #[test]
    fn absurd_durations_are_refused() {
        for text in [
            "",
            "10",
            "-1s",
            "1d",
            "99999999999999999999999h",
            "NaNs",
            "1e400s",
        ] {
            assert!(duration(text).is_err(), "{text:?}");
        }
    }
}
