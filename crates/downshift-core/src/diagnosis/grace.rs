//! Whether the operator can read a HostedCluster's `destroy-grace-period`.

use crate::model::{Object, names};

/// The operator parses it with Go's `time.ParseDuration` before anything else, unless it is empty.
pub fn has_unreadable_grace_period(hosted_cluster: &Object) -> bool {
    let period = hosted_cluster.annotation(names::DESTROY_GRACE_PERIOD);
    period.is_some_and(|text| !text.is_empty() && nanoseconds(text).is_none())
}

/// jiff takes spellings that Go refuses, such as `1 hour`, and kube is no dependency of this crate.
fn nanoseconds(text: &str) -> Option<f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0.0);
    }
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" => 1e9,
            "m" => 60e9,
            "h" => 3600e9,
            _ => return None,
        };
        total += number.parse::<f64>().ok()? * unit;
        rest = tail;
        if rest.is_empty() {
            return (total <= i64::MAX as f64).then_some(total);
        }
    }
}
