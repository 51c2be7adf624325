//! What both sides know of sessions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) const RECORD_VERSION: u32 = 1;

/// All that is on disk. It lets a session whose daemon is gone be told from one that never was.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) version: u32,
    pub(super) server: String,
    /// The time for a call that is given no other.
    pub(super) timeout: Option<Duration>,
    /// The directory and the arguments of the command that started it, if they hold no secret.
    pub(super) started_by: Option<(String, Vec<String>)>,
}

impl Record {
    pub(super) fn new(server: String, started_by: Option<(String, Vec<String>)>) -> Self {
        Self { version: RECORD_VERSION, server, timeout: None, started_by }
    }
}

/// One of the [sessions](super::Daemon::sessions).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionStatus {
    /// What it is reached by.
    pub name: String,
    /// Whether it takes calls.
    pub state: SessionState,
    /// What errors call its server.
    pub server: String,
    /// The server's process, while there is one.
    pub pid: Option<u32>,
}

/// Whether a session takes calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionState {
    /// It is being started or restarted.
    Starting,
    /// It has the server that it was last started with.
    Running,
    /// That server or its daemon has ended, and so every call is `NotSent`.
    Lost,
}

pub(super) fn gone(name: &str, what: &str) -> String {
    format!(
        "the session's {what} has ended, and its state is gone; run `steadfast session restart {name}` to begin anew"
    )
}
