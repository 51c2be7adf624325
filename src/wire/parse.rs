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
    Noise(Noise<'a>),
}

/// Something that is skipped. Its text is the server's, and may hold secrets.
#[derive(Debug)]
pub(crate) struct Noise<'a> {
    pub(crate) what: Cow<'static, str>,
    pub(crate) text: &'a [u8],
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
    let mut noise = frame;
    if let Some(start @ 1..) = scan::start_of_last_object(frame)
        && (parse_message(&frame[start..], each) || parse_damaged(&frame[start..], each))
    {
        noise = &frame[..start];
    }
    if !parse_damaged(noise, each) {
        each(no_message(noise));
    }
}

/// MCP's revision 2025-03-26 allows an array of messages. A bad one does not cost the others.
fn parse_batch(frame: &[u8], each: &mut dyn FnMut(Parsed<'_>)) -> bool {
    if !frame.starts_with(b"[") || !frame.ends_with(b"]") {
        return false;
    }
    let (mut found, mut noise) = (false, None);
    for (element, _) in scan::parts(frame) {
        if parse_message(element, each) || parse_damaged(element, each) {
            found = true;
        } else {
            noise.get_or_insert(element);
        }
    }
    if let Some(noise) = noise.filter(|_| found) {
        each(no_message(noise));
    }
    found
}

/// Recognises a reply or a request that is no valid JSON, so that nobody waits for it in vain. It
/// must have `jsonrpc` and one whole `id` among its own members, which a line of a log does not.
fn parse_damaged(bytes: &[u8], each: &mut dyn FnMut(Parsed<'_>)) -> bool {
    if !bytes.starts_with(b"{") {
        return false;
    }
    let members = |name: &'static str| {
        scan::parts(bytes).filter_map(move |(member, is_whole)| {
            let rest = member.strip_prefix(name.as_bytes())?.trim_ascii_start();
            Some((rest.strip_prefix(b":")?, is_whole))
        })
    };
    let has = |name| members(name).next().is_some();
    let mut ids = members("\"id\"");
    let (Some((id, true)), None) = (ids.next(), ids.next()) else { return false };
    let (Ok(id), Err(error)) =
        (serde_json::from_slice(id), serde_json::from_slice::<Envelope<'_>>(bytes))
    else {
        return false;
    };
    // Enough to show `NaN` or `Infinity`, and too little to give a secret away.
    let at_error = bytes.iter().skip(error.column().saturating_sub(1));
    let word = at_error.take_while(|byte| error.line() == 1 && byte.is_ascii_alphabetic()).take(8);
    let mut flaw = invalid(format!("the server's message cannot be parsed: {error}"));
    if let word @ [_, _, ..] = &*word.copied().collect::<Vec<_>>() {
        flaw = flaw.remark(format_args!("at {}", excerpt(word)));
    }
    match our_id(id) {
        _ if !has("\"jsonrpc\"") => return false,
        Some(id) if has("\"result\"") || has("\"error\"") => {
            each(Parsed::Reply { id, outcome: Err(flaw) });
        }
        _ if has("\"method\"") && id.get() != "null" => each(Parsed::BadRequest { id, flaw }),
        _ => return false,
    }
    true
}

fn no_message(text: &[u8]) -> Parsed<'_> {
    Parsed::Noise(Noise { what: "not a JSON-RPC message".into(), text })
}

/// Returns whether `bytes` are exactly one message.
pub(crate) fn parse_message(bytes: &[u8], each: &mut dyn FnMut(Parsed<'_>)) -> bool {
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
        (Some(_), None, Some(flaw)) => {
            Parsed::Noise(Noise { what: flaw.to_string().into(), text: &[] })
        }
        (None, id, flaw) => match id.and_then(our_id) {
            Some(id) => {
                Parsed::Reply { id, outcome: flaw.map_or_else(|| outcome(result, error), Err) }
            }
            None => {
                let text = error.or(id).or(result).map_or("", RawValue::get).as_bytes();
                Parsed::Noise(Noise { what: "a reply to no request of ours".into(), text })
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
