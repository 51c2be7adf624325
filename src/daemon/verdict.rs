//! How the daemon reports a failed call to its client.
//!
//! It is the `data` of an error reply. The daemon writes every error on the socket itself, and a
//! server's own goes inside as `verbatim`, so no server can pass its words off as a verdict.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::error::{Fault, Note};
use crate::serve::{Call, ErrorObject};
use crate::wire::json::raw;
use crate::{Delivery, Error, ErrorKind, RpcError};

#[derive(Serialize, Deserialize)]
pub(super) struct Verdict {
    message: String,
    data: VerdictData,
}

#[derive(Serialize, Deserialize)]
struct VerdictData {
    delivery: Delivery,
    #[serde(deserialize_with = "kind_or_invalid")]
    kind: ErrorKind,
    /// The server could not be greeted, so the client's own start has failed.
    #[serde(default)]
    ends_start: bool,
    server: Option<Box<str>>,
    retry: Option<Duration>,
    /// The server's error. It may be as large as a message can be, so it is sent only once.
    verbatim: Option<Box<RawValue>>,
    /// The rest of `message`, if that breaks off where it quotes the server's error.
    after_quote: Option<String>,
    exit_status: Option<i32>,
    stderr: Option<String>,
    /// The call may have run, but can no longer take effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_over: bool,
}

/// A daemon of a later release may know more kinds.
fn kind_or_invalid<'de, D: Deserializer<'de>>(kind: D) -> Result<ErrorKind, D::Error> {
    let kind = serde_json::Value::deserialize(kind)?;
    Ok(ErrorKind::deserialize(kind).unwrap_or(ErrorKind::InvalidReply))
}

impl Verdict {
    /// `server` is for a client that does not know which server its call went to.
    pub(super) fn encode(call: &Call, error: &Error, server: Option<&str>) -> ErrorObject {
        let (fault, kind) = (&error.fault, error.kind());
        // `server/discover` is also the health probe, which the limit on open requests may refuse.
        let ends_start = ["initialize", "server/discover"].contains(&call.method.as_str())
            && kind != ErrorKind::TooLarge;
        // The client's lifecycle adds these notes again, with its own limit.
        let is_repeated = |note: &mut Note| match note {
            Note::Limit(_) => kind == ErrorKind::Timeout,
            Note::DuringStart => ends_start,
            _ => false,
        };
        let message = match kind {
            ErrorKind::ShutDown => "the daemon was stopped".to_owned(),
            _ => fault.clone().without_last_note(is_repeated).message(),
        };
        // The text usually repeats the server's message, which is cut out here and put back later.
        let around_quote = error.rpc().and_then(|rpc| message.split_once(&rpc.message));
        // After the deadline no retry is invited: the client would stop waiting before that
        // attempt's verdict, and so turn `NotSent` into `Unknown`.
        let has_time = call.deadline.is_none_or(|deadline| Instant::now() < deadline);
        let data = VerdictData {
            delivery: error.delivery(),
            kind,
            ends_start,
            server: server.map(Into::into),
            retry: fault.retry().filter(|_| has_time),
            verbatim: error.verbatim().map(ToOwned::to_owned).or_else(|| error.rpc().map(raw)),
            after_quote: around_quote.map(|(_, after)| after.to_owned()),
            exit_status: error.exit_status().map(ExitStatus::into_raw),
            stderr: error.stderr().map(str::to_owned),
            is_over: error.delivery() == Delivery::Unknown && !error.may_still_take_effect(),
        };
        let message = around_quote.map_or(&*message, |(before, _)| before).to_owned();
        ErrorObject(raw(Self { message, data }))
    }

    pub(super) fn ends_start(&self) -> bool {
        self.data.ends_start
    }

    pub(super) fn decode(self) -> (Delivery, Fault) {
        let Self { mut message, data } = self;
        let rpc = data.verbatim.as_deref().and_then(|it| RpcError::deserialize(it).ok());
        if let (Some(rpc), Some(after)) = (&rpc, &data.after_quote) {
            message.extend([rpc.message.as_str(), after]);
        }
        let (status, stderr) =
            (data.exit_status.map(ExitStatus::from_raw), data.stderr.map(Into::into));
        let fault = Fault::new(data.kind, message).with_server(data.server).reaped(data.is_over);
        let mut fault = match data.retry {
            Some(pause) => fault.retry_after(pause),
            None => fault.permanent(),
        };
        if let Some(rpc) = rpc {
            fault = fault.with_source(rpc);
        }
        if let Some(verbatim) = &data.verbatim {
            fault = fault.with_verbatim(verbatim);
        }
        (data.delivery, fault.with_exit_info(status, stderr))
    }
}
