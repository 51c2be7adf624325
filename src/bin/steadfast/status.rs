//! Exit codes, and the failures that lead to them.

use std::process::ExitCode;

use steadfast::{Delivery, Error, ErrorKind};

pub const HELP: &str = "\
Exit codes:
  0  Success
  1  The server answered with an error, or the tool's result has isError
  2  Bad usage or configuration
  3  Not sent: safe to run again
  4  Outcome unknown: it may have run";

pub const RESOLVE: &str = "to settle a key: steadfast journal resolve FILE KEY ran|not-run";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Failed = 1,
    Usage = 2,
    NotSent = 3,
    Unknown = 4,
}

impl Status {
    /// The status of two calls together. It is safe to run both again only if neither was sent.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ => Self::Failed,
        }
    }
}

impl From<Delivery> for Status {
    fn from(delivery: Delivery) -> Self {
        match delivery {
            Delivery::NotSent => Self::NotSent,
            Delivery::Unknown => Self::Unknown,
            Delivery::Answered => Self::Failed,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}

/// How a command ends.
pub type Outcome = Result<Status, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

impl Failure {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Status::Usage, message)
    }

    /// Without the journal nothing is known of the keys, so this must not pass for "not sent".
    pub fn of_opening(error: Error) -> Self {
        Self::usage(error.to_string())
    }

    /// A key or a file that is wrong stays so, and trying again does not help.
    pub fn of_journal(error: Error) -> Self {
        match (error.kind(), error.delivery()) {
            (ErrorKind::InvalidInput, Delivery::NotSent) => Self::usage(error.to_string()),
            (ErrorKind::Unresolved, _) => {
                Self::new(Status::Unknown, format!("{error}\n  {RESOLVE}"))
            }
            _ => error.into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = match error.rpc().and_then(|rpc| rpc.data.as_ref()) {
            Some(data) => format!("{error}\n  data: {data}"),
            None => error.to_string(),
        };
        Self::new(error.delivery().into(), message)
    }
}
