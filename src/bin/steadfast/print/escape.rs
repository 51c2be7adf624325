//! Spells out the characters with which a server could steer a terminal.

/// Keeps line breaks and tabs.
pub fn lines(text: &str) -> String {
    spell_out(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// Keeps the text on one line.
pub fn inline(text: &str) -> String {
    spell_out(text, &[])
}

fn spell_out(text: &str, kept: &[char]) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (character.is_control() || reorders) && !kept.contains(&character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}
