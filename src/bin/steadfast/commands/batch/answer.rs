//! The line of stdout that answers a line of stdin.

use std::fmt::Display;

use serde_json::json;
use serde_json::value::RawValue;
use steadfast::{Delivery, Error, ErrorKind};

use crate::commands::call::status_of;
use crate::json;
use crate::status::Status;

pub struct Answer {
    pub text: String,
    pub status: Status,
}

impl Answer {
    pub fn result(id: &RawValue, result: &RawValue) -> Self {
        Self::new(id, "result", result, status_of(result))
    }

    pub fn error(id: &RawValue, error: &Error) -> Self {
        let mut details = json!({ "delivery": error.delivery(), "kind": error.kind(), "message": error.to_string() });
        if let Some(rpc) = error.rpc() {
            details["rpc"] = json!(rpc);
        }
        if error.delivery() == Delivery::Unknown {
            details["may_still_take_effect"] = error.may_still_take_effect().into();
        }
        // A key that was used for something else stays so.
        let is_misuse =
            (error.kind(), error.delivery()) == (ErrorKind::InvalidInput, Delivery::NotSent);
        Self::new(
            id,
            "error",
            details,
            if is_misuse { Status::Usage } else { error.delivery().into() },
        )
    }

    /// For a line that is not run. Its key may have, in an earlier batch.
    pub fn refusal(id: &RawValue, message: &str, may_have_run: bool) -> Self {
        let delivery = if may_have_run { Delivery::Unknown } else { Delivery::NotSent };
        let details =
            json!({ "delivery": delivery, "kind": ErrorKind::InvalidRequest, "message": message });
        Self::new(id, "error", details, delivery.into())
    }

    fn new(id: &RawValue, member: &str, value: impl Display, status: Status) -> Self {
        Self { text: json::line(&format!(r#"{{"id":{id},"{member}":{value}}}"#)), status }
    }

    /// What must still be said if the answer cannot be printed.
    pub fn verdict(&self) -> &'static str {
        match self.status {
            Status::Success => "the call succeeded",
            Status::Failed => "the server answered with an error",
            Status::NotSent | Status::Usage => "not sent",
            Status::Unknown => "outcome unknown",
        }
    }
}
