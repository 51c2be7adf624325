//! Content blocks as plain text. What is not text gets a summary in brackets.

use serde_json::value::RawValue;

use super::escape;
use crate::json::{self, Object};
use crate::status::{Failure, Status};

/// One block, ending in a line break.
pub fn block(block: &RawValue) -> String {
    let Some(members) = Object::of(block) else { return json::line(block.get()) };
    let Some(kind) = members.text("type") else { return json::line(block.get()) };
    match (kind.as_str(), members.get("resource").and_then(Object::of)) {
        ("text", _) => members.text("text").map_or_else(|| json::line(block.get()), ended),
        ("resource", Some(resource)) => {
            summary(&kind, &resource) + &resource.text("text").map(ended).unwrap_or_default()
        }
        _ => summary(&kind, &members),
    }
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

fn ended(text: String) -> String {
    if text.ends_with('\n') { text } else { text + "\n" }
}

/// Prints a result that has no plain form as it is, since asking again might repeat its effect.
pub fn unreadable(result: &RawValue) -> Failure {
    let message = "the server answered, but its result does not have the shape that MCP promises";
    let printed = super::result(&json::line(result.get()));
    printed.err().unwrap_or_else(|| Failure::new(Status::Failed, message))
}
