//! The first line each way. After `Admitted`, JSON-RPC follows, one message a line.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Status;
use crate::lsp::Caller;
use crate::transport::recipe::Recipe;

/// In the names of the socket, the lock and the log. Raise it with any change to what is sent,
/// here and in the command's `--detach`. Only a new `ErrorKind`, or a new member that an older
/// release may ignore and a newer can do without, needs none.
pub(super) const VERSION: u32 = 1;
/// The most bytes in either line.
pub(super) const MAX_HELLO: usize = 8 << 20;
/// What the hop may add to a message, such as a verdict's stderr.
pub(super) const SLACK: usize = 128 << 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Hello {
    Status,
    Stop,
    Lsp(Caller),
    Mcp { name: String, server: Box<Server> },
}

/// Most of a shared server's key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Server {
    pub(super) recipe: Recipe,
    /// The answer to `roots/list`, if the client can give it beforehand.
    pub(super) roots: Option<Value>,
    /// `None` leaves the era open.
    pub(super) is_modern: Option<bool>,
    pub(super) start_timeout: Duration,
    pub(super) idle_timeout: Option<Duration>,
    pub(super) health_interval: Option<Duration>,
    pub(super) max_in_flight: usize,
    pub(super) max_message_size: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Welcome {
    Admitted,
    /// The connection closes once the daemon has let go of everything.
    Stopping,
    Status(Status),
    Full(String),
    Refused(String),
}

pub(super) fn line(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
