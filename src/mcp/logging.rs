//! A server's log messages, and the level that it is asked for.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::negotiated::{Negotiated, request_if_possible};
use super::{Builder, Client, Era};
use crate::client::CallOptions;
use crate::error::{Error, Fault};
use crate::protocol::{Attempt, Mirror};
use crate::wire::Request;

const SET_LEVEL: &str = "logging/setLevel";

/// The severities of syslog, from least to most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    /// Detail for a developer.
    Debug,
    /// Normal work.
    Info,
    /// Normal, but worth noting.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The server is unusable.
    Emergency,
}

/// One entry of a server's log, from [`Notification::Log`](super::Notification::Log).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogMessage {
    /// How severe it is.
    pub level: LogLevel,
    /// Which part of the server wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logger: Option<String>,
    /// A text, or any other JSON.
    #[serde(default)]
    pub data: Value,
}

/// A modern server is told the level in each request, and a legacy one when it changes.
#[derive(Default)]
pub(super) struct Logging {
    level: Mutex<Option<LogLevel>>,
    mirror: Mirror<(), LogLevel>,
}

impl Logging {
    pub(super) fn level(&self) -> Option<LogLevel> {
        *self.level.lock()
    }

    /// Returns the level from before.
    fn update(
        &self,
        change: impl FnOnce(Option<LogLevel>) -> Option<LogLevel>,
    ) -> Option<LogLevel> {
        let mut level = self.level.lock();
        let before = *level;
        *level = change(before);
        self.mirror.set((), *level);
        before
    }

    /// A server that will not take the level is still of use, so that fails no start.
    pub(super) fn restore(
        &self,
        attempt: &mut Attempt<'_>,
        server: &Negotiated,
    ) -> Result<(), Fault> {
        if self.level().is_none() || server.require("logging").is_err() {
            return Ok(());
        }
        self.sync(attempt, server, request_if_possible)
    }

    fn sync(
        &self,
        attempt: &mut Attempt<'_>,
        server: &Negotiated,
        send: impl Fn(&mut Attempt<'_>, &Request) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if server.info.era == Era::Modern {
            return Ok(());
        }
        self.mirror.sync(attempt, |attempt, (), _, wanted| match wanted {
            Some(level) => send(attempt, &server.metadata.request(SET_LEVEL).param("level", level)),
            None => Ok(()),
        })
    }
}

impl Builder {
    /// Asks every server that can log for messages of this level and above. Without it, a modern
    /// server sends none and a legacy one sends what it likes.
    pub fn log_level(self, level: LogLevel) -> Self {
        self.protocol.logging.update(|_| Some(level));
        self
    }
}

impl Client {
    /// Changes the [`log_level`](Builder::log_level), for this server and all that follow it.
    /// A level that the server refuses is not kept.
    pub fn set_log_level(&self, level: LogLevel) -> Result<(), Error> {
        self.set_log_level_with(level, &CallOptions::new())
    }

    /// Like [`set_log_level`](Self::set_log_level), with options.
    pub fn set_log_level_with(&self, level: LogLevel, options: &CallOptions) -> Result<(), Error> {
        let (mcp, logging) = (self.protocol(), &self.protocol().logging);
        self.run(SET_LEVEL, options, |attempt| {
            let server = mcp.server()?;
            // Modern servers are not checked: Python's log without declaring the capability, and the
            // level is only a `_meta` key, which they are free to ignore.
            if server.info.era == Era::Legacy {
                server.require("logging")?;
            }
            // From here on, another call or the next start may carry it to a server.
            attempt.assume_effect();
            let before = logging.update(|_| Some(level));
            let sent =
                logging.sync(attempt, &server, |attempt, set| attempt.request(set).map(drop));
            if sent.as_ref().is_err_and(|fault| fault.rpc().is_some()) {
                attempt.answered_through_mirror();
                logging.update(|now| if now == Some(level) { before } else { now });
            }
            sent
        })
    }
}
