//! What differs between hosts that begin with `initialize` and those whose every request names its
//! version. Each request shows its era, so nothing is remembered.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Call;
use crate::{Delivery, Error, RpcError};

const MODERN: &str = "2026-07-28";
/// The newest first.
const LEGACY: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const UNSUPPORTED_VERSION: i64 = -32022;
/// What a model is told when an outcome is unknown.
pub(crate) const MAY_HAVE_RUN: &str =
    "This call may have taken effect. Do not repeat it blindly: check first.";

impl Call {
    /// Refuses a version that is not served. Ask this before doing anything for the call.
    pub(crate) fn is_modern(&self) -> Result<bool, RpcError> {
        let meta = &self.meta;
        let asked = &meta["io.modelcontextprotocol/protocolVersion"];
        if asked.is_null() || LEGACY.iter().any(|version| asked == version) {
            Ok(false)
        } else if asked != MODERN {
            let data = Some(json!({ "supported": versions(), "requested": asked }));
            Err(RpcError {
                data,
                ..RpcError::new(UNSUPPORTED_VERSION, "Unsupported protocol version")
            })
        } else if meta["io.modelcontextprotocol/clientCapabilities"].is_object() {
            Ok(true)
        } else {
            let why = "_meta lacks io.modelcontextprotocol/clientCapabilities";
            Err(RpcError::new(RpcError::INVALID_PARAMS, why))
        }
    }
}

/// All that are served, the newest first.
pub(crate) fn versions() -> Vec<&'static str> {
    [&[MODERN][..], &LEGACY].concat()
}

/// The version for a host whose `initialize` asked for this one.
pub(crate) fn legacy_version(asked: &Value) -> &'static str {
    LEGACY.into_iter().find(|version| asked == version).unwrap_or(LEGACY[0])
}

pub(crate) fn identity() -> Value {
    json!({ "name": "steadfast", "version": env!("CARGO_PKG_VERSION") })
}

/// Answers the greeting of either era, and a ping. Any other method is unknown.
pub(crate) fn answer_basics(
    call: &Call,
    capabilities: Value,
    instructions: &str,
) -> Result<Box<RawValue>, RpcError> {
    let mut result = json!({ "capabilities": capabilities, "instructions": instructions });
    match call.method.as_str() {
        "initialize" => {
            result["protocolVersion"] =
                legacy_version(&call.params_value()["protocolVersion"]).into();
            result["serverInfo"] = identity();
        }
        "server/discover" if call.is_modern()? => {
            result["supportedVersions"] = versions().into();
            result = cacheable(call, result);
        }
        "ping" => result = json!({}),
        other => {
            return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, format!("no method {other:?}")));
        }
    }
    complete(call, result)
}

/// Marks a result as one that does not change while the server runs.
pub(crate) fn cacheable(call: &Call, mut result: Value) -> Value {
    if call.is_modern() == Ok(true) {
        result["ttlMs"] = 3_600_000.into();
        result["cacheScope"] = "public".into();
    }
    result
}

/// Adds what the host's era demands of every result, which must be an object.
pub(crate) fn complete(call: &Call, mut result: Value) -> Result<Box<RawValue>, RpcError> {
    if call.is_modern()? {
        result["resultType"] = "complete".into();
        result["_meta"]["io.modelcontextprotocol/serverInfo"] = identity();
    }
    to_raw_value(&result).map_err(|why| RpcError::new(RpcError::INTERNAL_ERROR, why.to_string()))
}

/// A failed tool call as a result, since a model gets to read those.
pub(crate) fn tool_error(error: &Error, read_only: bool) -> Value {
    let mut text = error.to_string();
    if error.delivery() == Delivery::Unknown && !read_only {
        text = format!("{text}\n{MAY_HAVE_RUN}");
    }
    json!({
        "content": [{ "type": "text", "text": text }],
        "structuredContent": { "kind": error.kind(), "delivery": error.delivery() },
        "isError": true,
    })
}
