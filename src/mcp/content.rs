//! The blocks that a result is made of.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One block of a result: text, an image, audio, a resource, or a kind that MCP adds later.
///
/// It keeps every member that the server sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Content(Map<String, Value>);

impl Content {
    /// Its `type`, such as `text`, `image`, `audio`, `resource` or `resource_link`.
    pub fn kind(&self) -> &str {
        self.get("type").and_then(Value::as_str).unwrap_or_default()
    }

    /// The text of a text block.
    pub fn text(&self) -> Option<&str> {
        self.get("text").filter(|_| self.kind() == "text")?.as_str()
    }

    /// Any member, by its name in the protocol.
    pub fn get(&self, member: &str) -> Option<&Value> {
        self.0.get(member)
    }
}
