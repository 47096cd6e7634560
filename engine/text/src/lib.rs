//! Showing text that came from a user's program.

use std::borrow::Cow;

/// Beside the controls, those that turn a line round, and those that XML forbids.
fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Escapes control characters, which would break a table's rows or command a terminal.
///
/// ```
/// assert_eq!(rocsys_text::printable("a\n\u{1b}[0m\\"), r"a\n\u{1b}[0m\");
/// assert_eq!(rocsys_text::printable("\u{202e}\u{ffff}"), r"\u{202e}\u{ffff}");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        match is_unprintable(character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped.into()
}

/// As [`printable`], and with a quote in front if a spreadsheet would take it for a formula.
///
/// ```
/// assert_eq!(rocsys_text::spreadsheet_text(" =1+1"), "' =1+1");
/// ```
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

/// Shortens `text` to `width` characters by replacing its middle with `...`. A function's name
/// starts with its namespace and ends with what it does, so both ends matter.
///
/// ```
/// assert_eq!(rocsys_text::shortened("solver::detail::run", 11), "solv...:run");
/// ```
pub fn shortened(text: &str, width: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= width {
        return text.into();
    }
    let kept = width.saturating_sub(3);
    let (head, tail) = (text.chars().take(kept - kept / 2), text.chars().skip(length - kept / 2));
    head.chain("...".chars()).chain(tail).collect()
}

/// Up to three of the `known` names, with the one that is most like `name` first.
///
/// ```
/// let nearest = rocsys_text::nearest("PEEK_RSS", ["wall_clock", "page_rss", "peak_rss"]);
/// assert_eq!(nearest[0], "peak_rss");
/// ```
pub fn nearest(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    const COMPARED_CHARACTERS: usize = 200;
    let name = shortened(name, COMPARED_CHARACTERS).to_lowercase();
    let rank = |known: &str| {
        let lower = known.to_lowercase();
        let likeness = strsim::normalized_damerau_levenshtein(&name, &lower)
            + strsim::sorensen_dice(&name, &lower);
        (likeness, known.to_owned())
    };
    let mut ranked: Vec<_> = known.into_iter().map(|known| rank(known.as_ref())).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut seen = std::collections::HashSet::new();
    ranked.retain(|it| seen.insert(it.1.clone()));
    ranked.into_iter().take(3).map(|(_, known)| known).collect()
}
