//! Errors as one line for a person.

pub(crate) const MAX_MESSAGE_CHARS: usize = 400;

pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    one_line(&error.to_string())
}

pub(crate) fn one_line(text: &str) -> String {
    let is_gap = |c: char| {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        c.is_control() || c.is_whitespace() || reorders_text
    };
    let words: Vec<_> = text.split(is_gap).filter(|w| !w.is_empty()).collect();
    let mut line = words.join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MAX_MESSAGE_CHARS) {
        line.replace_range(cut.., "...");
    }
    line
}
