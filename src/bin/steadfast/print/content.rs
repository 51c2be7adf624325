//! Content blocks as plain text. What is not text gets a summary in brackets.

use std::path::PathBuf;
use std::ptr;

use serde_json::value::RawValue;

use super::escape;
use crate::json::{self, Object};

/// The file of each block that was saved.
#[derive(Default)]
pub struct Saved<'a>(pub Vec<(&'a RawValue, PathBuf)>);

impl Saved<'_> {
    fn line(&self, block: &RawValue) -> Option<String> {
        self.0
            .iter()
            .find(|(saved, _)| ptr::eq(*saved, block))
            .map(|(_, path)| format!("{}\n", path.display()))
    }
}

/// One block, ending in a line break.
pub fn block(block: &RawValue, saved: &Saved) -> String {
    let Some(members) = Object::of(block) else { return json::line(block.get()) };
    let Some(kind) = members.text("type") else { return json::line(block.get()) };
    match (kind.as_str(), members.get("resource")) {
        ("text", _) => members.text("text").map_or_else(|| json::line(block.get()), ended),
        ("resource", Some(contents)) => resource(contents, saved),
        _ => saved.line(block).unwrap_or_else(|| summary(&kind, &members)),
    }
}

/// What one resource holds: a summary, then its text if it has any.
pub fn resource(contents: &RawValue, saved: &Saved) -> String {
    let Some(members) = Object::of(contents) else { return json::line(contents.get()) };
    saved.line(contents).unwrap_or_else(|| summary("resource", &members))
        + &members.text("text").map(ended).unwrap_or_default()
}

/// Such as `[image: image/png, 5120 bytes]`.
fn summary(kind: &str, members: &Object<'_>) -> String {
    let encoded = members.text("data").or_else(|| members.text("blob"));
    let size = encoded.map(|base64| {
        let digits = base64.bytes().filter(|byte| *byte != b'=' && byte.is_ascii_graphic()).count();
        format!("{} bytes", digits * 3 / 4)
    });
    let facts: Vec<_> =
        [members.text("uri"), members.text("mimeType"), size].into_iter().flatten().collect();
    let colon = if facts.is_empty() { "" } else { ": " };
    ended(escape::inline(&format!("[{kind}{colon}{}]", facts.join(", "))))
}

pub(super) fn ended(text: String) -> String {
    if text.ends_with('\n') { text } else { text + "\n" }
}
