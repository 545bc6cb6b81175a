//! Errors in controllers' logs: zap's and other JSON, klog's text and logrus's.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use regex::Regex;
use serde_json::Value;

use super::Quote;
use crate::catalog::json::{some_text, text, time};
use crate::model::ObjectRef;

/// A longer line is a dumped object, and no error.
const LONGEST_LINE: usize = 64 << 10;
const MOST_SUBJECTS: usize = 4;
/// Every controller loses a race now and then, and wins the next.
const CONFLICT: &str = "the object has been modified";

struct Entry {
    error: String,
    message: String,
    time: Option<Timestamp>,
    /// As its fields name it. Without one, the text is searched.
    subject: Option<ObjectRef>,
}

fn of_json(line: &str) -> Option<Entry> {
    // Nearly every line ends here, unparsed.
    if !["\"err", "\"reason\""].iter().any(|it| line.contains(it)) {
        return None;
    }
    let entry: Value = serde_json::from_str(line).ok()?;
    let field = |names: &[&str]| names.iter().find_map(|it| some_text(&entry[it]));
    let message = field(&["msg", "message"]).unwrap_or_default();
    // Some controllers give a failure's text as the reason for a retry, at level info.
    let retry = field(&["reason"]).filter(|it| it.contains(' '));
    let error = field(&["error", "err"]).or(retry);
    let kind = field(&["controllerKind", "kind"]).unwrap_or_default();
    // The operator repeats `name` with other values, and never the key that is the kind.
    let named = |it: &Value| {
        Some(ObjectRef::named(
            &kind,
            &text(&it["namespace"]),
            it["name"].as_str()?,
        ))
    };
    let seconds = entry["ts"].as_f64().map(|it| it as i64);
    Some(Entry {
        error: error.or((entry["level"] == "error").then(String::new))?,
        subject: named(&entry[&kind]).or_else(|| named(&entry)),
        time: (["ts", "timestamp", "time"]
            .iter()
            .find_map(|it| time(&entry[it])))
        .or(seconds.and_then(|it| Timestamp::from_second(it).ok())),
        message,
    })
}

/// The value of ` key="value"` or ` key=value`.
fn value_of(line: &str, key: &str) -> Option<String> {
    let (_, rest) = line.split_once(&format!(" {key}="))?;
    let quoted = serde_json::Deserializer::from_str(rest).into_iter().next();
    (quoted.and_then(Result::ok)).or_else(|| Some(rest.split(' ').next()?.to_owned()))
}

fn of_text(line: &str) -> Option<Entry> {
    let date = line.strip_prefix(['E', 'W']).and_then(|it| it.get(..4));
    let is_klog = date.is_some_and(|it| it.bytes().all(|digit| digit.is_ascii_digit()));
    if !is_klog && !line.contains(" level=error ") {
        return None;
    }
    let line = &format!(" {line}");
    let field = |key: &str| value_of(line, key);
    let error = field("err").or(field("error"));
    let header = line.split_once("] ").map(|(_, rest)| match error {
        Some(_) => rest.split('"').nth(1).unwrap_or_default(),
        None => rest,
    });
    let kind = field("controllerKind").unwrap_or_default();
    let place = field("namespace").zip(field("name"));
    Some(Entry {
        message: field("msg").or(header.map(str::to_owned))?,
        error: error.unwrap_or_default(),
        time: field("time").and_then(|it| it.parse().ok()),
        subject: place.map(|(namespace, name)| ObjectRef::named(&kind, &namespace, &name)),
    })
}

/// Each `Kind namespace/name` or `Kind="namespace/name"`. The kind may be missing.
fn mentions(text: &str) -> BTreeSet<ObjectRef> {
    const MENTION: &str = r#"(?:\b([A-Z][A-Za-z]+)(?: |=\\?")|[ "'(\[=]|^)([a-z0-9][a-z0-9-]*)/([a-z0-9](?:[a-z0-9.-]*[a-z0-9])?)"#;
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(MENTION).ok());
    let all = PATTERN.iter().flat_map(|it| it.captures_iter(text));
    let read = |found: regex::Captures| {
        let [kind, namespace, name] =
            [1, 2, 3].map(|at| found.get(at).map_or("", |it| it.as_str()));
        ObjectRef::named(kind, namespace, name)
    };
    all.take(MOST_SUBJECTS).map(read).collect()
}

/// The time of any line, found without parsing it.
pub fn time_of(line: &str) -> Option<Timestamp> {
    let keys = [r#""ts":""#, r#""timestamp":""#, r#""time":""#];
    let rest = match line.starts_with('{') {
        true => keys.iter().find_map(|it| line.split_once(it))?.1,
        false => line.strip_prefix("time=\"").unwrap_or(line),
    };
    let word = rest.split([' ', '"', '\t']).next()?;
    word.starts_with('2').then(|| word.parse().ok())?
}

/// One quote for each object that an error is about, and none for any other line.
pub fn errors(pod: &str, line: &str) -> Vec<Quote> {
    // `kubectl logs --timestamps` and `oc adm inspect` put the time first.
    let first = line.split_once(' ').filter(|_| line.starts_with('2'));
    let stamped = first.and_then(|(first, rest)| Some((first.parse::<Timestamp>().ok()?, rest)));
    let line = stamped.map_or(line, |(_, rest)| rest);
    let entry = match line.starts_with('{') {
        _ if line.len() > LONGEST_LINE => None,
        true => of_json(line),
        false => of_text(line),
    };
    let Some(entry) = entry.filter(|it| !it.error.contains(CONFLICT)) else {
        return Vec::new();
    };
    let time = entry.time.or(stamped.map(|(time, _)| time));
    // klog's header has no year or zone, so it is shown as it stands.
    let header = (line.get(1..14)).filter(|_| time.is_none() && line.starts_with(['E', 'W']));
    let source = match header {
        Some(header) => format!("log of {pod} at {header}"),
        None => format!("log of {pod}"),
    };
    // A leap year has every date.
    let read = |it| DateTime::strptime("%Y %m%d %H:%M:%S", format!("2000 {it}")).ok();
    let yearless = header.and_then(read);
    let message = Some(&*entry.message).filter(|it| *it != "Reconciler error");
    let words = [message.unwrap_or_default(), &entry.error];
    let subjects = match entry.subject {
        Some(subject) => BTreeSet::from([subject]),
        None if line.starts_with('{') => mentions(&words.join(" ")),
        None => mentions(line),
    };
    let quote = |it: &ObjectRef| Quote::new(it, source.clone(), words, time).hearsay(yearless);
    subjects.iter().map(quote).collect()
}
