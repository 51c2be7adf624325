//! The error that a host gets: the server's own, or one that says what became of the call.

use serde::Serialize;
use serde_json::value::RawValue;

use super::relay::Relay;
use crate::error::Fault;
use crate::mcp::is_later_round;
use crate::serve::{Call, MAY_HAVE_RUN};
use crate::wire::json::{Object, raw};
use crate::{Delivery, Error, ErrorKind, Request, RpcError};

const DID_NOT_RUN: &str = "The server did not run this call.";

/// A JSON-RPC error object, as text.
#[derive(Serialize)]
pub(crate) struct Refusal(pub(crate) Box<RawValue>);

/// Writes the error object for a client of the daemon.
pub(super) type Judge<'a> = &'a (dyn Fn(&Call, &Error) -> Box<RawValue> + Sync);

impl From<RpcError> for Refusal {
    fn from(error: RpcError) -> Self {
        Self(raw(error))
    }
}

impl Relay<'_> {
    /// `request` is the last that was made for `call`, or was to be.
    pub(super) fn refusal(&self, call: &Call, request: &Request, error: Error) -> Refusal {
        match self.judge {
            // The daemon's client keeps its own record of the rounds that it made itself.
            Some(judge) => Refusal(judge(call, &error)),
            None if is_later_round(request) => error.after_earlier_request().into(),
            None => error.into(),
        }
    }

    /// The error of a request that is malformed, and goes no further.
    pub(super) fn invalid(&self, operation: &str, why: impl Into<String>) -> Error {
        self.client.refuse(operation, Fault::new(ErrorKind::InvalidRequest, why))
    }

    /// The error of a call that had begun on the server, and cannot go on.
    pub(super) fn broken_off(&self, operation: &str, fault: Fault) -> Error {
        Error::new(self.client.name(), operation, Delivery::Unknown, fault)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        if let Some(own) = servers_own(&error) {
            return Self(own);
        }
        let mut data = Object::default();
        data.set("delivery", error.delivery());
        data.set("kind", error.kind());
        let code = match error.kind() {
            ErrorKind::Unsupported => RpcError::METHOD_NOT_FOUND,
            ErrorKind::InvalidRequest => RpcError::INVALID_PARAMS,
            _ => RpcError::INTERNAL_ERROR,
        };
        let advice = if error.delivery() == Delivery::NotSent { DID_NOT_RUN } else { MAY_HAVE_RUN };
        let mut ours = Object::default();
        ours.set("code", code);
        ours.set("message", format!("{error}\n{advice}"));
        ours.set("data", data);
        Self(raw(ours))
    }
}

/// Only an answer to the call itself counts: not one to the handshake, and not one that leaves the
/// outcome in doubt. A malformed error would never reach the host's caller.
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
