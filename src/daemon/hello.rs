//! The first line each way. After `Admitted`, JSON-RPC follows, one message a line.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Status;
use super::recipe::Recipe;
use super::sessions::{Record, SessionStatus, gone};
use crate::error::secrets::Secrets;

/// In the names of the socket, the lock and the log. Raise it with any change to what is sent,
/// here and in the command's `--detach`. Only a new `ErrorKind`, a new hello, which an older release
/// refuses, or a new member that an older release may ignore and a newer can do without, needs none.
pub(super) const VERSION: u32 = 1;
/// The most bytes in either line.
pub(super) const MAX_HELLO: usize = 8 << 20;
/// What the daemon may add to a message, such as a verdict's stderr.
pub(super) const SLACK: usize = 128 << 10;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Hello {
    Status,
    Stop,
    Lsp(Caller),
    Mcp { name: String, server: Box<ServerSpec> },
    Sessions,
    Session { name: String, order: SessionOrder },
}

/// All that the daemon needs to act as the caller's own pool would. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Caller {
    pub(super) directory: OsString,
    pub(super) env: Vec<(OsString, OsString)>,
    pub(super) command: Vec<OsString>,
    pub(super) idle_timeout: Option<Duration>,
}

/// How to run a shared server. Clients get the same server only if theirs are equal.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ServerSpec {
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

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SessionOrder {
    Start(Box<SessionSpec>),
    Restart,
    Stop,
    Log,
    /// JSON-RPC follows.
    Use,
}

/// It holds secrets, and so stays in the daemon's memory.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SessionSpec {
    pub(super) server: ServerSpec,
    /// What a legacy server is told of its clients.
    pub(super) capabilities: Value,
    /// The tools that a config file hides.
    pub(super) filter: Option<Value>,
    pub(super) record: Record,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Welcome {
    Admitted,
    /// The connection closes once the daemon has stopped its servers and released its lock.
    Stopping,
    Status(Status),
    Full(String),
    Refused(String),
    Sessions(Vec<SessionStatus>),
    /// Like `Admitted`, with what a session's client is to mask.
    Joined(Secrets),
    /// An order about a session was carried out.
    Done(String),
    Failed(String),
    NoSession,
    SessionExists,
}

impl Welcome {
    /// For an answer that is not the one hoped for.
    pub(super) fn into_error(self, hello: &Hello) -> io::Error {
        use io::ErrorKind::{AlreadyExists, Other, ResourceBusy};
        let (kind, why) = match (self, hello) {
            (
                Self::NoSession | Self::Refused(_),
                Hello::Session { name, order: SessionOrder::Use },
            ) => (Other, gone(name, "daemon")),
            (Self::Refused(_), Hello::Session { .. }) => {
                (Other, "the daemon is of an earlier release; run `steadfast daemon stop`".into())
            }
            (Self::SessionExists, Hello::Session { name, .. }) => {
                (AlreadyExists, format!("session {name} is running already; stop or restart it"))
            }
            (Self::Full(why), _) => (ResourceBusy, why),
            (Self::Refused(why) | Self::Failed(why), _) => (Other, why),
            _ => (Other, "the daemon answered another question".into()),
        };
        io::Error::new(kind, why)
    }
}

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    fn is_kept<T: Serialize + DeserializeOwned>(line: Value) {
        assert_eq!(json!(serde_json::from_value::<T>(line.clone()).unwrap()), line);
    }

    /// Another release may be at the other end.
    #[test]
    fn the_lines_of_this_version_never_change() {
        assert_eq!(VERSION, 1);
        let (text, span) = (json!({ "Unix": [97] }), json!({ "secs": 1, "nanos": 0 }));
        let command = json!({
            "program": text, "args": [text], "env": [[text, text]], "inherit_env": false,
            "directory": text,
        });
        let mut recipes = vec![json!({ "Process": { "local": command, "remote": command } })];
        if cfg!(feature = "http") {
            recipes.push(json!({ "Http": { "url": "http://a", "headers": [["b", "c"]] } }));
        }
        for recipe in recipes {
            is_kept::<Hello>(json!({ "mcp": { "name": "a", "server": {
                "recipe": recipe, "roots": null, "is_modern": true, "start_timeout": span,
                "idle_timeout": null, "health_interval": span, "max_in_flight": 1,
                "max_message_size": 2,
            } } }));
        }
        is_kept::<Hello>(json!({ "lsp": {
            "directory": text, "env": [[text, text]], "command": [text], "idle_timeout": span,
        } }));
        is_kept::<Vec<Hello>>(json!(["status", "stop"]));
        is_kept::<Vec<Welcome>>(
            json!(["admitted", "stopping", { "full": "a" }, { "refused": "b" }]),
        );
        is_kept::<Welcome>(json!({ "status": { "pid": 1, "servers": [{
            "name": "a", "state": "Running", "pid": 2, "epoch": 3, "restarts": 2, "in_flight": 0,
        }] } }));
    }
}
