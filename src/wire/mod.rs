//! JSON-RPC messages as bytes. Payloads stay as text, so that no number or escape is altered.

pub(crate) mod encode;
mod framing;
// The MCP client, the proxy and the code tools' server each use a part of these two.
#[cfg_attr(not(feature = "proxy"), allow(dead_code))]
pub(crate) mod json;
#[cfg_attr(not(feature = "proxy"), allow(dead_code))]
pub(crate) mod mcp;
pub(crate) mod number;
mod parse;
mod request;
mod scan;

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::error::{ErrorKind, Fault};
pub(crate) use encode::encode_response;
pub use framing::Framing;
pub(crate) use framing::{Frame, Piece, Splitter};
pub(crate) use parse::{Noise, Parsed, parse, parse_message};
pub use request::Request;

/// The number that pairs a request with its reply. A client never uses one twice.
pub type RequestId = u64;

/// An object whose values are still text. Each type of map adds some 15 kB to a program, so this
/// one serves for all objects.
pub(crate) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// The deepest nesting of arrays and objects that a message may have.
pub(crate) const MAX_DEPTH: usize = 128;

/// The start of `text`, fit for a one-line report.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN)]);
    format!("{shown:?}{}", if text.len() > SHOWN { "..." } else { "" })
}

/// Some servers echo a numeric id as a string, or as a float.
pub(crate) fn our_id(id: &RawValue) -> Option<RequestId> {
    id.get().trim_matches('"').trim_end_matches(".0").parse().ok()
}

pub(crate) fn too_large(what: &str, limit: usize) -> Fault {
    let limit = match limit {
        1.. if limit.is_multiple_of(1 << 20) => format!("{} MiB", limit >> 20),
        _ => format!("{limit} bytes"),
    };
    Fault::new(ErrorKind::TooLarge, format!("{what} is over the size limit of {limit}"))
}
