//! Reads the host's lines, and sorts what is in them.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Call, oversize, value_of};
use crate::sync::after;
use crate::wire::json::{member, raw};
use crate::{CancelToken, RpcError};

const PARSE_ERROR: i64 = -32700;
pub(super) const INVALID_REQUEST: i64 = -32600;
const MAX_BATCH: usize = 1024;

/// The `result` or the `error` of a response.
pub(crate) type Outcome = Result<Box<RawValue>, Box<RawValue>>;

/// What one line holds.
pub(super) struct Messages {
    pub(super) messages: Vec<Message>,
    /// Revision 2025-03-26 allows an array of messages.
    pub(super) is_batch: bool,
}

pub(super) enum Message {
    Request(Call),
    /// A request of which little more than the id was read.
    Oversize {
        call: Call,
        why: String,
    },
    Notification {
        method: String,
        params: Option<Box<RawValue>>,
    },
    Response {
        id: Box<RawValue>,
        outcome: Outcome,
    },
    Invalid {
        id: Option<Box<RawValue>>,
        error: RpcError,
    },
}

#[derive(Deserialize)]
struct RawMessage {
    #[serde(default, deserialize_with = "present")]
    id: Option<Box<RawValue>>,
    method: Option<Box<RawValue>>,
    params: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "present")]
    result: Option<Box<RawValue>>,
    error: Option<Box<RawValue>>,
    /// An extension of JSON-RPC: when the host stops waiting, in milliseconds since 1970.
    deadline: Option<Box<RawValue>>,
    /// Another: see [`Extras`](super::Extras).
    extras: Option<Box<RawValue>>,
}

fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

/// `None` at the end of the input. A line over `limit` is skipped without being stored.
pub(super) fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Messages>> {
    let mut bytes = Vec::new();
    if input.by_ref().take((limit as u64).saturating_add(1)).read_until(b'\n', &mut bytes)? == 0 {
        return Ok(None);
    }
    let single = |message| Messages { messages: vec![message], is_batch: false };
    if bytes.len() > limit && !bytes.ends_with(b"\n") {
        let mut members = oversize::first_members(&bytes);
        members.extend(oversize::last_members(&bytes, input)?);
        let why = format!("the message is over the limit of {limit} bytes");
        return Ok(Some(single(match classify(&raw(members)) {
            Message::Request(call) => {
                Message::Oversize { call: Call { is_oversize: true, ..call }, why }
            }
            Message::Response { id, .. } => {
                let error = RpcError::new(RpcError::INTERNAL_ERROR, why);
                Message::Response { id, outcome: Err(raw(error)) }
            }
            Message::Invalid { id, .. } => {
                Message::Invalid { id, error: RpcError::new(INVALID_REQUEST, why) }
            }
            _ => invalid(INVALID_REQUEST, why),
        })));
    }
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    Ok(Some(match serde_json::from_slice::<&RawValue>(json) {
        _ if json.is_empty() => Messages { messages: Vec::new(), is_batch: false },
        Err(error) => single(invalid(PARSE_ERROR, format!("this is not JSON: {error}"))),
        Ok(json) => match serde_json::from_str::<Vec<&RawValue>>(json.get()) {
            Ok(batch) if (1..=MAX_BATCH).contains(&batch.len()) => {
                Messages { messages: batch.into_iter().map(classify).collect(), is_batch: true }
            }
            Ok(_) => {
                single(invalid(INVALID_REQUEST, format!("a batch has 1 to {MAX_BATCH} parts")))
            }
            Err(_) => single(classify(json)),
        },
    }))
}

fn classify(json: &RawValue) -> Message {
    let object = Some(json.get()).filter(|json| json.starts_with('{'));
    let Some(RawMessage { id, method, params, result, error, deadline, extras }) =
        object.and_then(|json| serde_json::from_str(json).ok())
    else {
        return invalid(INVALID_REQUEST, "this is not a JSON-RPC message".to_owned());
    };
    let is_id =
        |id: &RawValue| id.get().starts_with(|c: char| c.is_ascii_digit() || "\"-".contains(c));
    match (id, method.and_then(|method| serde_json::from_str(method.get()).ok())) {
        (id, None) if result.is_some() || error.is_some() => Message::Response {
            id: id.unwrap_or_default(),
            outcome: error.map_or(Ok(result.unwrap_or_default()), Err),
        },
        (Some(id), _) if !is_id(&id) => {
            invalid(INVALID_REQUEST, "an id must be a string or a number".to_owned())
        }
        (Some(id), Some(method)) => {
            // Read alone, since the other parameters may be large, or hold what a `Value` cannot.
            let meta = value_of(params.as_deref().and_then(|params| member(params, &["_meta"])));
            let deadline = deadline.and_then(|it| it.get().parse().ok()).map(instant_of);
            Message::Request(Call {
                id,
                meta,
                method,
                params,
                is_oversize: false,
                received: Instant::now(),
                deadline,
                extras: extras.and_then(|it| serde_json::from_str(it.get()).ok()),
                is_deferred: Arc::default(),
                cancel: CancelToken::new(),
            })
        }
        (None, Some(method)) => Message::Notification { method, params },
        (id, None) => Message::Invalid { id, error: RpcError::new(INVALID_REQUEST, "no method") },
    }
}

fn instant_of(unix_millis: u64) -> Instant {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    after(Instant::now(), Duration::from_millis(unix_millis).saturating_sub(now))
}

fn invalid(code: i64, why: String) -> Message {
    Message::Invalid { id: None, error: RpcError::new(code, why) }
}
