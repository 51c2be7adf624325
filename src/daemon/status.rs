//! What the daemon says about itself.

use serde::{Deserialize, Serialize};

use crate::protocol::Protocol;
use crate::{Client, State};

/// A running daemon.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Its process.
    pub pid: u32,
    /// The servers that it runs, and those that it has stopped and still remembers.
    pub servers: Vec<ServerStatus>,
}

/// One of the daemon's servers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ServerStatus {
    /// What its first client called it.
    pub name: String,
    /// Where it is in its lifecycle.
    pub state: State,
    /// Its process, while there is one.
    pub pid: Option<u32>,
    /// How many times it has been started.
    pub epoch: u64,
    /// How many of those starts followed a failure. One after an idle stop does not count.
    pub restarts: u64,
    /// How many calls it is working on.
    pub in_flight: usize,
    /// The session that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// How it differs from the other servers of its name, in words, with secrets masked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<String>,
}

impl ServerStatus {
    pub(crate) fn of<P: Protocol>(client: &Client<P>) -> Self {
        Self {
            name: client.name().to_owned(),
            state: client.state(),
            pid: client.pid(),
            epoch: client.epoch(),
            restarts: client.counters().restarts,
            in_flight: client.in_flight(),
            session: None,
            differences: Vec::new(),
        }
    }
}
