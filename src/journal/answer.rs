//! A call's answer, as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Delivery, Error, ErrorKind, Fault, RpcError};
use crate::wire::json::raw;

/// What a key that was resolved as having run answers with.
pub(super) const RESOLVED: &str = concat!(
    r#"{"result":{"content":[{"type":"text","text":"This call has run, and its answer was lost."}],"#,
    r#""_meta":{"steadfast/resolved":true}}}"#
);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer<'a> {
    #[serde(borrow)]
    Result(&'a RawValue),
    Error {
        server: String,
        kind: ErrorKind,
        message: String,
        rpc: Option<RpcError>,
    },
}

pub(super) fn encode(answer: Result<&RawValue, &Error>) -> String {
    let answer = answer.map_or_else(
        |error| Answer::Error {
            server: error.server().to_owned(),
            kind: error.kind(),
            message: error.fault.to_string(),
            rpc: error.rpc().cloned(),
        },
        Answer::Result,
    );
    Box::<str>::from(raw(answer)).into()
}

/// `failed` makes the error of the call that asks.
pub(super) fn decode(
    stored: &str,
    failed: impl FnOnce(Delivery, Fault) -> Error,
) -> Result<Box<RawValue>, Error> {
    let fault = match serde_json::from_str(stored) {
        Ok(Answer::Result(result)) => return Ok(result.to_owned()),
        Ok(Answer::Error { server, kind, message, rpc }) => {
            let fault = Fault::new(kind, message).with_server(Some(server.into()));
            rpc.into_iter().fold(fault, Fault::with_source)
        }
        Err(error) => {
            let why = "it has run, but the journal's copy of its answer cannot be read";
            Fault::new(ErrorKind::JournalFailed, why).with_source(error)
        }
    };
    Err(failed(Delivery::Answered, fault))
}
