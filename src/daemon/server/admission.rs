//! Which clients are admitted, and when the daemon exits. `loom-tests` checks this file as it ships.
//!
//! Admission and the decision to exit are transitions under one mutex. A client writes no call
//! until it is admitted, so it either keeps the daemon up or is turned away with nothing sent.

use std::time::{Duration, Instant};

use crate::sync::after;
use crate::sync::{self, Condvar, Mutex};

/// Nothing signals that the last server has stopped, so an empty daemon looks this many times in
/// each idle timeout, but at most once a second.
const POLLS_PER_TIMEOUT: u32 = 60;
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Admission {
    capacity: usize,
    state: Mutex<Counts>,
    changed: Condvar,
}

#[derive(Default)]
struct Counts {
    clients: usize,
    /// All admissions so far, which shows a client that has come and gone between two looks.
    admitted: u64,
    /// It is never opened again.
    is_closed: bool,
}

#[derive(Debug)]
pub(crate) enum Rejection {
    Closed,
    Full,
}

/// Keeps the daemon from exiting by itself.
#[must_use]
pub(crate) struct Permit<'a>(&'a Admission);

impl Admission {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), changed: Condvar::default() }
    }

    pub(crate) fn admit(&self) -> Result<Permit<'_>, Rejection> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(Rejection::Closed);
        } else if state.clients == self.capacity {
            return Err(Rejection::Full);
        }
        state.clients += 1;
        state.admitted += 1;
        Ok(Permit(self))
    }

    /// Admits nobody from now on, even while clients are still connected.
    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Returns once admission is closed: true if that was after `idle` with no client and no server.
    ///
    /// Only a client starts a server, so "no servers" stays true until the next admission.
    pub(crate) fn close_when_idle(&self, idle: Duration, has_servers: impl Fn() -> bool) -> bool {
        let interval = MIN_POLL_INTERVAL.max(idle / POLLS_PER_TIMEOUT);
        let mut exit: Option<(u64, Instant)> = None;
        let mut state = self.state.lock();
        while !state.is_closed {
            if state.clients > 0 {
                self.changed.wait(&mut state);
                continue;
            }
            let admitted = state.admitted;
            drop(state);
            let is_empty = !has_servers();
            state = self.state.lock();
            if state.admitted != admitted || state.is_closed {
                continue;
            }
            let now = sync::now();
            let planned = exit.filter(|(as_of, _)| *as_of == admitted);
            exit = is_empty.then(|| planned.unwrap_or((admitted, after(now, idle))));
            let until = exit.map_or(after(now, interval), |(_, at)| at);
            if now >= until {
                state.is_closed = true;
                return true;
            }
            self.changed.wait_until(&mut state, until);
        }
        false
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().clients -= 1;
        self.0.changed.notify_all();
    }
}
