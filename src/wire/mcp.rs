//! MCP's revisions, error codes and `_meta` keys, for its clients and its servers alike.

use serde_json::{Value, json};

pub(crate) const MODERN: &str = "2026-07-28";
/// The newest first.
pub(crate) const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];

pub(crate) const HEADER_MISMATCH: i64 = -32020;
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

pub(crate) const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub(crate) const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub(crate) const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The legacy revision that `version` names, if it is one.
pub(crate) fn legacy(version: &Value) -> Option<&'static str> {
    LEGACY.into_iter().find(|known| version == known)
}

/// This crate's `clientInfo` or `serverInfo`.
pub(crate) fn identity() -> Value {
    json!({ "name": "steadfast", "version": env!("CARGO_PKG_VERSION") })
}
