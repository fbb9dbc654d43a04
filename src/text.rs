//! Small pieces of English, and keeping users' text harmless inside it.

use std::borrow::Cow;

/// `text` in quotes, escaped and cut short.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, 48))
}

/// At most `most` bytes, with an ellipsis if something was cut.
pub fn shortened(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(most - 3)]).into()
}

/// Control characters, and those that turn text round, break its line or hide in it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}')
        || matches!(c, '\u{e0000}'..='\u{e007f}')
}

/// One line, with unprintable characters written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unprintable(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect::<String>()
        .into()
}

/// The API server cuts warnings at this length once they total 4096, and drops one with a control character.
pub const WARNING_BYTES: usize = 256;

pub fn warning_line(text: &str) -> String {
    shortened(&printable(text), WARNING_BYTES).into_owned()
}

/// A long text goes on in a second line, since its remedy comes last.
pub fn warning_lines(text: &str) -> Vec<String> {
    let text = printable(text);
    let last_space = || text[..text.floor_char_boundary(WARNING_BYTES - 3)].rfind(' ');
    match (text.len() > WARNING_BYTES).then(last_space).flatten() {
        Some(at) => vec![format!("{}...", &text[..at]), warning_line(&format!("...{}", &text[at + 1..]))],
        None => vec![warning_line(&text)],
    }
}

/// "1 node", "2 nodes".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = shortened(typed, 320).to_ascii_lowercase();
    let distance = |candidate: &str| strsim::osa_distance(&typed, &candidate.to_ascii_lowercase());
    let (distance, best) = candidates.into_iter().map(|candidate| (distance(candidate), candidate)).min()?;
    (distance <= (typed.len() / 3).clamp(1, 4)).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_warning_keeps_its_end() {
        let lines = warning_lines(&format!("{}Do this.", "éé ".repeat(60)));
        assert!(lines.len() == 2 && lines.iter().all(|line| line.len() <= WARNING_BYTES), "{lines:?}");
        assert!(lines[1].starts_with("...éé") && lines[1].ends_with("Do this."), "{lines:?}");
    }

    #[test]
    fn users_text_cannot_act_on_a_terminal() {
        assert_eq!(printable("a\n\u{1b}[2J\u{202e}é"), "a\\n\\u{1b}[2J\\u{202e}é");
        assert_eq!(shortened("ééééé", 8), "éé...");
    }
}
