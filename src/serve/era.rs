//! What differs between hosts that begin with `initialize` and those whose every request names its
//! version. Each request shows its era, so nothing is remembered.

use serde_json::{Value, json};

use super::{Answer, Call};
use crate::wire::json::raw;
use crate::wire::mcp::{
    CLIENT_CAPABILITIES, LEGACY, MODERN, PROTOCOL_VERSION, SERVER_INFO, UNSUPPORTED_VERSION,
    identity, legacy,
};
use crate::{Delivery, Error, RpcError};

/// What a model is told when an outcome is unknown.
pub(crate) const MAY_HAVE_RUN: &str =
    "This call may have taken effect. Do not repeat it blindly: check first.";

impl Call {
    /// Refuses a version that is not served. Ask this before doing anything for the call.
    pub(crate) fn is_modern(&self) -> Result<bool, RpcError> {
        let meta = &self.meta;
        let asked = &meta[PROTOCOL_VERSION];
        if asked.is_null() || legacy(asked).is_some() {
            Ok(false)
        } else if asked != MODERN {
            let data = Some(json!({ "supported": versions(), "requested": asked }));
            Err(RpcError {
                data,
                ..RpcError::new(UNSUPPORTED_VERSION, "Unsupported protocol version")
            })
        } else if meta[CLIENT_CAPABILITIES].is_object() {
            Ok(true)
        } else {
            let why = format!("_meta lacks {CLIENT_CAPABILITIES}");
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
    legacy(asked).unwrap_or(LEGACY[0])
}

/// Answers the greeting of either era, and a ping. Any other method is unknown.
pub(crate) fn answer_basics(call: &Call, capabilities: Value, instructions: &str) -> Answer {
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
            return Err(
                RpcError::new(RpcError::METHOD_NOT_FOUND, format!("no method {other:?}")).into()
            );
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
pub(crate) fn complete(call: &Call, mut result: Value) -> Answer {
    if call.is_modern()? {
        result["resultType"] = "complete".into();
        result["_meta"][SERVER_INFO] = identity();
    }
    Ok(raw(result))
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
