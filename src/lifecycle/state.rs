//! The five states, and the record of a change between them.

use std::fmt;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::health::Health;
use crate::error::Fault;

/// Counts the spawns of a client's server. An event that names an old epoch changes nothing.
pub(crate) type Epoch = u64;

/// The lifecycle's one enum. Users see its variants, without their data, as [`State`].
#[derive(Debug)]
pub(super) enum Phase {
    /// No server. A hold fails calls at once until it expires.
    Idle {
        hold: Option<Hold>,
    },
    /// Spawn, handshake and state replay.
    Starting {
        deadline: Instant,
    },
    Running {
        since: Instant,
        last_used: Instant,
        health: Health,
    },
    Recovering {
        cause: Fault,
        step: RecoveryStep,
    },
    ShuttingDown {
        reason: StopReason,
        step: StopStep,
    },
}

#[derive(Debug)]
pub(super) struct Hold {
    pub(super) until: Instant,
    pub(super) cause: Fault,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum RecoveryStep {
    /// The failed server is being ended.
    Reaping,
    /// It is gone, and the next may start at this time.
    Backoff { until: Instant },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StopReason {
    /// The server was unused. The next call starts a new one.
    Idle,
    /// A fresh server was asked for.
    Restart,
    /// For good.
    Shutdown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StopStep {
    /// Calls in flight may finish until this time.
    Draining {
        until: Instant,
    },
    Stopping,
    Done,
}

impl Phase {
    pub(super) fn public_state(&self) -> State {
        match self {
            Self::Idle { .. } => State::Idle,
            Self::Starting { .. } => State::Starting,
            Self::Running { .. } => State::Running,
            Self::Recovering { .. } => State::Recovering,
            Self::ShuttingDown { .. } => State::ShuttingDown,
        }
    }
}

/// Where a client is in its lifecycle. There will never be more states than these five.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    /// A server is being spawned, or is in its handshake. Calls wait.
    Starting,
    /// The server takes calls.
    Running,
    /// The server failed, and is being reaped before a pause. Calls wait.
    Recovering,
    /// There is no server. The next call starts one, unless repeated failures have set a hold.
    Idle,
    /// The server is being stopped because it was idle or for a restart, or the client was shut
    /// down for good.
    ShuttingDown,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One change of [`State`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transition {
    /// The state that was left.
    pub from: State,
    /// The state that was entered.
    pub to: State,
    /// How many times a server has been spawned, this change included.
    pub epoch: u64,
    /// Why, in words.
    pub cause: String,
    #[serde(skip)]
    pub(crate) is_idle_stop: bool,
}
