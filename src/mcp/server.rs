//! What a server says about itself.

use serde::Serialize;
use serde_json::{Map, Value};

use super::Era;
use crate::wire::mcp::SERVER_INFO;

/// What a server said in its handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ServerInfo {
    /// Its name, or empty if it gave none.
    pub name: String,
    /// Its version, or empty if it gave none.
    pub version: String,
    /// The revision of MCP in use, such as `2025-11-25`.
    pub protocol_version: String,
    /// The era of that revision.
    pub era: Era,
    /// What it offers.
    pub capabilities: Map<String, Value>,
    /// Its advice to a model on how to use it.
    pub instructions: Option<String>,
    /// Its name and version with all that came beside them, such as a title and icons.
    #[serde(skip)]
    pub(crate) identity: Value,
}

impl ServerInfo {
    /// Reads the result of `initialize` or `server/discover`. None of these members is vital.
    pub(super) fn from_result(era: Era, protocol_version: &str, result: &Value) -> Self {
        let identity = match era {
            Era::Legacy => &result["serverInfo"],
            Era::Modern => &result["_meta"][SERVER_INFO],
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        Self {
            name: text(&identity["name"]).unwrap_or_default(),
            version: text(&identity["version"]).unwrap_or_default(),
            protocol_version: protocol_version.to_owned(),
            era,
            capabilities: result["capabilities"].as_object().cloned().unwrap_or_default(),
            instructions: text(&result["instructions"]),
            identity: identity.clone(),
        }
    }
}
