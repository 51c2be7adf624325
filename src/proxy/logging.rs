//! Which log messages the host gets: a legacy one sets a level, a modern one names it in a call.

use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Relay;
use crate::mcp::{Era, LogLevel, is_later_round};
use crate::serve::Call;
use crate::wire::json::Object;
use crate::wire::mcp::LOG_LEVEL;
use crate::{Error, Request};

#[derive(Default)]
pub(super) struct Logging {
    /// From `logging/setLevel`.
    level: Mutex<Option<LogLevel>>,
    calls: Mutex<Vec<Weak<OpenCall>>>,
}

/// The call counts as open until this is dropped.
pub(super) struct OpenCall {
    level: Option<LogLevel>,
    since: Instant,
}

impl Logging {
    pub(super) fn open(&self, level: Option<LogLevel>) -> Arc<OpenCall> {
        let entry = Arc::new(OpenCall { level, since: Instant::now() });
        let mut calls = self.calls.lock();
        calls.retain(|call| call.strong_count() > 0);
        calls.push(Arc::downgrade(&entry));
        entry
    }

    fn open_calls(&self) -> Vec<Arc<OpenCall>> {
        self.calls.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// When the oldest open call began.
    pub(super) fn busy_since(&self) -> Option<Instant> {
        self.open_calls().iter().map(|call| call.since).min()
    }
}

impl Relay<'_> {
    pub(super) fn set_level(&self, call: &Call) -> Result<(), Error> {
        let level = self.parse_level(call, &Object::of(call.params.as_deref()).value("level"))?;
        if self.upstream.is_shared() {
            self.lower_level(call, level)?;
        } else if !self.upstream.is_merged() {
            self.client().set_log_level_with(level, &call.options())?;
        }
        *self.logging.level.lock() = Some(level);
        Ok(())
    }

    pub(super) fn level_of(&self, call: &Call) -> Result<Option<LogLevel>, Error> {
        let level = call.meta.get(LOG_LEVEL).filter(|it| !it.is_null());
        level.map(|level| self.parse_level(call, level)).transpose()
    }

    /// Readies the server for a call that asks for log messages of this level.
    pub(super) fn open_call(
        &self,
        call: &Call,
        request: &Request,
        level: Option<LogLevel>,
    ) -> Result<Arc<OpenCall>, Error> {
        // Both steps wait under `max_in_flight`, where a later round's own call may be in the way.
        let is_first_round = !is_later_round(request);
        if is_first_round {
            self.await_notifications(call)?;
        }
        // A merged server is given the host's level only now, so that setting it starts none.
        let set = self.logging.level.lock().filter(|_| is_first_round && self.upstream.is_merged());
        if let Some(level) = set.filter(|_| self.may_log()) {
            _ = self.lower_level(call, level);
        }
        if let Some(level) = level.filter(|_| is_first_round)
            && (self.server(call)?.era == Era::Legacy || self.client().log_level().is_some())
        {
            // A server that will not log can still serve the call.
            _ = self.lower_level(call, level);
        }
        Ok(self.logging.open(level))
    }

    fn may_log(&self) -> bool {
        self.client().server_info().is_none_or(|server| server.capabilities.contains_key("logging"))
    }

    /// A message does not say which call it belongs to, so any open one may want it.
    pub(super) fn wants_log(&self, message: &Object) -> bool {
        let level = LogLevel::deserialize(message.value("level")).unwrap_or(LogLevel::Emergency);
        let set = *self.logging.level.lock();
        (self.host_is_legacy() && set.is_none_or(|least| level >= least))
            || self.logging.open_calls().iter().any(|call| call.level.is_some_and(|it| level >= it))
    }

    /// The server has one level for all calls. What is too much for one is dropped here.
    fn lower_level(&self, call: &Call, level: LogLevel) -> Result<(), Error> {
        // Another host may want more, even one that never names a level.
        let level = if self.upstream.is_shared() { LogLevel::Debug } else { level };
        if self.client().log_level().is_some_and(|now| now <= level) {
            return Ok(());
        }
        self.client().set_log_level_with(level, &call.options())
    }

    fn parse_level(&self, call: &Call, level: &Value) -> Result<LogLevel, Error> {
        LogLevel::deserialize(level)
            .map_err(|why| self.invalid(call, format!("invalid log level: {why}")))
    }
}
