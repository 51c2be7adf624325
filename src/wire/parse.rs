//! Sorts what a server sent into replies, requests, notifications and noise.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{MAX_DEPTH, RequestId, excerpt, our_id, scan};
use crate::error::{ErrorKind, Fault, RpcError};

#[derive(Debug)]
pub(crate) enum Parsed<'a> {
    Reply {
        id: RequestId,
        outcome: Result<&'a RawValue, Fault>,
    },
    /// A request if it has an id, else a notification.
    Call {
        id: Option<&'a RawValue>,
        method: Cow<'a, str>,
        params: Option<&'a RawValue>,
    },
    /// A request that cannot be served, but must not be left waiting.
    BadRequest {
        id: &'a RawValue,
        flaw: Fault,
    },
    Noise(String),
}

#[derive(Deserialize)]
struct Envelope<'a> {
    /// Required, since servers also log JSON objects to stdout, with `id` and `error` in them.
    #[serde(borrow, rename = "jsonrpc")]
    _version: &'a RawValue,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "null_counts")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn null_counts<'de, D: Deserializer<'de>>(from: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// Hands each thing found in one frame to `each`, in order.
pub(crate) fn parse(frame: &[u8], each: &mut dyn FnMut(Parsed<'_>)) {
    let frame = frame.trim_ascii();
    if frame.is_empty() || parse_message(frame, each) || parse_batch(frame, each) {
        return;
    }
    // A stray `print` with no newline lands in front of the next message.
    let start = scan::start_of_last_object(frame).filter(|start| *start > 0);
    let noise = match start {
        Some(start) if parse_message(&frame[start..], each) => &frame[..start],
        _ => frame,
    };
    each(Parsed::Noise(format!("not a JSON-RPC message: {}", excerpt(noise))));
}

/// MCP's revision 2025-03-26 allows an array of messages.
fn parse_batch(frame: &[u8], each: &mut dyn FnMut(Parsed<'_>)) -> bool {
    // serde would also read an envelope from an array, such as a row of a printed table.
    if !frame.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{")) {
        return false;
    }
    // Only messages are kept, so a long array of something else costs no memory.
    let batch = str::from_utf8(frame).map(serde_json::from_str::<Vec<Envelope<'_>>>);
    let Ok(Ok(batch)) = batch else { return false };
    let flaw = scan::is_too_deep(frame).then(too_deep);
    batch.into_iter().for_each(|envelope| each(classify(envelope, flaw.clone())));
    true
}

fn parse_message(bytes: &[u8], each: &mut dyn FnMut(Parsed<'_>)) -> bool {
    if bytes.first() != Some(&b'{') {
        return false;
    }
    // Damaged text is read only to learn whose call it was, which then need not wait in vain.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let Ok(envelope) = serde_json::from_str(&text) else { return false };
    let flaw = match text {
        Cow::Owned(_) => Some(invalid("the server's message is not valid UTF-8")),
        Cow::Borrowed(_) => scan::is_too_deep(bytes).then(too_deep),
    };
    each(classify(envelope, flaw));
    true
}

fn classify(envelope: Envelope<'_>, flaw: Option<Fault>) -> Parsed<'_> {
    let Envelope { id, method, params, result, error, .. } = envelope;
    match (method, id, flaw) {
        (Some(method), id, None) => Parsed::Call { id, method, params },
        (Some(_), Some(id), Some(flaw)) => Parsed::BadRequest { id, flaw },
        (Some(_), None, Some(flaw)) => Parsed::Noise(flaw.to_string()),
        (None, id, flaw) => match id.and_then(our_id) {
            Some(id) => {
                Parsed::Reply { id, outcome: flaw.map_or_else(|| outcome(result, error), Err) }
            }
            None => {
                let said = error.or(id).map_or("", RawValue::get);
                Parsed::Noise(format!(
                    "a reply to no request of ours: {}",
                    excerpt(said.as_bytes())
                ))
            }
        },
    }
}

fn outcome<'a>(
    result: Option<&'a RawValue>,
    error: Option<&RawValue>,
) -> Result<&'a RawValue, Fault> {
    let Some(error) = error else {
        return result
            .ok_or_else(|| invalid("the server's reply has neither a result nor an error"));
    };
    let fault = match serde_json::from_str::<RpcError>(error.get()) {
        Ok(error) => error.into(),
        Err(_) => {
            invalid(format!("the server's error is malformed: {}", excerpt(error.get().as_bytes())))
        }
    };
    Err(fault.with_verbatim(error))
}

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::InvalidReply, message)
}

fn too_deep() -> Fault {
    let message = format!("the server's message is nested deeper than the limit of {MAX_DEPTH}");
    Fault::new(ErrorKind::TooLarge, message)
}
