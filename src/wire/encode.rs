//! The shapes of outgoing messages, to a server or to a host.

use serde::Serialize;
use serde_json::value::RawValue;

use super::{MAX_DEPTH, RequestId, scan};
use crate::error::{ErrorKind, Fault, RpcError};

#[derive(Serialize)]
struct Call<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<RequestId>,
    method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<P>,
}

#[derive(Serialize)]
struct Response<'a, E> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a E>,
}

/// A request, or without an id a notification.
pub(crate) fn call(
    id: Option<RequestId>,
    method: &str,
    params: Option<impl Serialize>,
) -> impl Serialize {
    Call { jsonrpc: "2.0", id, method, params }
}

pub(crate) fn response<'a, E: Serialize>(
    id: &'a RawValue,
    outcome: Result<&'a RawValue, &'a E>,
) -> impl Serialize {
    Response { jsonrpc: "2.0", id, result: outcome.ok(), error: outcome.err() }
}

/// The JSON text of our answer to a server's request.
pub(crate) fn encode_response(
    id: &RawValue,
    outcome: Result<&RawValue, &RpcError>,
) -> Result<Vec<u8>, Fault> {
    within_depth(&response(id, outcome), 0)
}

/// The JSON text of a message to a server, of which `payload` bytes are known beforehand.
pub(super) fn within_depth(message: &impl Serialize, payload: usize) -> Result<Vec<u8>, Fault> {
    let mut json = Vec::with_capacity(payload + 256);
    serde_json::to_writer(&mut json, message)
        .map_err(|error| Fault::new(ErrorKind::InvalidRequest, error.to_string()))?;
    if scan::is_too_deep(&json) {
        let message = format!("the message is nested deeper than the limit of {MAX_DEPTH}");
        return Err(Fault::new(ErrorKind::TooLarge, message));
    }
    Ok(json)
}
