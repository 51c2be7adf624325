//! The daemon's word on a call that failed.
//!
//! It is the `data` of an error reply. The daemon writes every error on the socket itself, and a
//! server's own goes inside as `verbatim`, so no server can pass its words off as a verdict.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::{Fault, Note};
use crate::serve::Call;
use crate::{Delivery, Error, ErrorKind, RpcError};

#[derive(Serialize, Deserialize)]
pub(super) struct Verdict {
    message: String,
    data: Details,
}

#[derive(Serialize, Deserialize)]
struct Details {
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
}

/// A daemon of a later release may know more kinds.
fn kind_or_invalid<'de, D: Deserializer<'de>>(kind: D) -> Result<ErrorKind, D::Error> {
    let kind = serde_json::Value::deserialize(kind)?;
    Ok(ErrorKind::deserialize(kind).unwrap_or(ErrorKind::InvalidReply))
}

impl Verdict {
    pub(super) fn new(call: &Call, error: &Error) -> Self {
        let (fault, kind) = (&error.fault, error.kind());
        // A probe that meets the limit on open requests is no greeting.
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
        let around_quote = error.rpc().and_then(|rpc| message.split_once(&rpc.message));
        // Another attempt would end with no verdict, and so turn `NotSent` into `Unknown`.
        let has_time = call.deadline.is_none_or(|deadline| Instant::now() < deadline);
        let data = Details {
            delivery: error.delivery(),
            kind,
            ends_start,
            server: None,
            retry: fault.retry().filter(|_| has_time),
            verbatim: error
                .verbatim()
                .map(ToOwned::to_owned)
                .or_else(|| to_raw_value(error.rpc()?).ok()),
            after_quote: around_quote.map(|(_, after)| after.to_owned()),
            exit_status: error.exit_status().map(ExitStatus::into_raw),
            stderr: error.stderr().map(str::to_owned),
        };
        Self { message: around_quote.map_or(&*message, |(before, _)| before).to_owned(), data }
    }

    /// For a client that does not know which server its call went to.
    pub(super) fn naming(mut self, server: &str) -> Self {
        self.data.server = Some(server.into());
        self
    }

    pub(super) fn ends_start(&self) -> bool {
        self.data.ends_start
    }

    pub(super) fn open(self) -> (Delivery, Fault) {
        let Details {
            delivery,
            kind,
            server,
            retry,
            verbatim,
            after_quote,
            exit_status,
            stderr,
            ..
        } = self.data;
        let rpc = verbatim.as_ref().and_then(|it| serde_json::from_str::<RpcError>(it.get()).ok());
        let mut message = self.message;
        if let (Some(rpc), Some(after)) = (&rpc, &after_quote) {
            message.extend([rpc.message.as_str(), after]);
        }
        let fault = Fault::new(kind, message).permanent().with_server(server);
        let fault = retry.into_iter().fold(fault, Fault::retry_after);
        let fault = rpc.into_iter().fold(fault, Fault::with_source);
        let fault = verbatim.as_deref().into_iter().fold(fault, Fault::with_verbatim);
        (
            delivery,
            fault.with_exit_info(exit_status.map(ExitStatus::from_raw), stderr.map(Into::into)),
        )
    }
}
