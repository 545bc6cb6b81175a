//! Text for people.

use std::borrow::Cow;
use std::path::Path;

use jiff::SignedDuration;

/// Makes text from a cluster or a cloud safe for one line of a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let unsafe_char = |c: char| c.is_control() || reorders(c);
    if !text.contains(unsafe_char) {
        return text.into();
    }
    let shown = |c: char| match c {
        '\n' | '\r' | '\t' => ' ',
        _ if unsafe_char(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(shown).collect::<String>().into()
}

/// Cuts to at most `limit` bytes, the last three being `...`, on a character boundary.
pub fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!(
        "{}...",
        &text[..text.floor_char_boundary(limit.saturating_sub(3))]
    )
    .into()
}

/// Whether this looks like a file's content, given in place of its path as by `VAR=$(cat file)`.
pub fn is_content(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.len() > 256 || text.trim().contains(['\n', '{'])
}

/// Names a file of secrets in an error, without showing content that was given in its place.
pub fn secret_file(path: &Path) -> String {
    match is_content(path) {
        true => "(not shown: it looks like a file's content, not a path)".to_owned(),
        false => format!("{path:?}"),
    }
}

/// A duration in its two largest units, as kubectl shows an age.
pub fn age(duration: SignedDuration) -> String {
    let seconds = duration.as_secs().max(0);
    let (major, minor) = match seconds {
        ..60 => return format!("{seconds}s"),
        60..3600 => ((seconds / 60, 'm'), (seconds % 60, 's')),
        3600..86400 => ((seconds / 3600, 'h'), (seconds % 3600 / 60, 'm')),
        _ => ((seconds / 86400, 'd'), (seconds % 86400 / 3600, 'h')),
    };
    match minor {
        (0, _) => format!("{}{}", major.0, major.1),
        _ => format!("{}{}{}{}", major.0, major.1, minor.0, minor.1),
    }
}

/// `1 cluster`, `2 clusters`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_do_not_reach_the_terminal() {
        assert_eq!(
            printable("a\x1b[2Jb\nc\u{9b}\u{202e}"),
            "a\u{fffd}[2Jb c\u{fffd}\u{fffd}"
        );
    }

    #[test]
    fn a_cut_falls_on_a_character_boundary() {
        assert_eq!(cut("ééééé", 8), "éé...");
        assert_eq!(cut("éééé", 8), "éééé");
    }

    #[test]
    fn ages_have_two_units_at_most() {
        let ages = [-5, 59, 60, 125, 3660, 90_000].map(|s| age(SignedDuration::from_secs(s)));
        assert_eq!(ages, ["0s", "59s", "1m", "2m5s", "1h1m", "1d1h"]);
    }
}
