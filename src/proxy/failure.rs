//! The error that a host gets: the server's own, or one that says what became of the call.

use serde_json::json;
use serde_json::value::RawValue;

use crate::serve::{ErrorObject, MAY_HAVE_RUN};
use crate::wire::json::{Object, raw};
use crate::{Delivery, Error, ErrorKind, RpcError};

const DID_NOT_RUN: &str = "The server did not run this call.";

pub(super) fn encode(error: &Error) -> ErrorObject {
    let code = match error.kind() {
        ErrorKind::Unsupported => RpcError::METHOD_NOT_FOUND,
        ErrorKind::InvalidRequest => RpcError::INVALID_PARAMS,
        _ => RpcError::INTERNAL_ERROR,
    };
    let advice = if error.delivery() == Delivery::NotSent { DID_NOT_RUN } else { MAY_HAVE_RUN };
    let data = json!({ "delivery": error.delivery(), "kind": error.kind() });
    let ours =
        || raw(json!({ "code": code, "data": data, "message": format!("{error}\n{advice}") }));
    ErrorObject(servers_own(error).unwrap_or_else(ours))
}

/// Only an answer to the call itself counts: not one to the handshake, and not one that leaves the
/// outcome in doubt. A malformed error is not passed on, since the host's SDK would drop it.
fn servers_own(error: &Error) -> Option<Box<RawValue>> {
    if error.delivery() != Delivery::Answered {
        return None;
    }
    let is_sound = |verbatim: &&RawValue| {
        let members = Object::of(Some(verbatim));
        members.value("code").is_i64() && members.value("message").is_string()
    };
    error.verbatim().filter(is_sound).map(ToOwned::to_owned).or_else(|| error.rpc().map(raw))
}
