//! Who is let in, and when the daemon exits. `loom-tests` checks this file as it ships.
//!
//! Admission and the decision to exit are transitions under one mutex. A client writes no call
//! until it is admitted, so it either keeps the daemon up or is turned away with nothing sent.

use std::time::{Duration, Instant};

use crate::sync::after;
use crate::sync::{self, Condvar, Mutex};

/// Nothing signals that the last server has stopped, so an empty daemon looks this many times in
/// each idle timeout, but no more often than the shortest glance allows.
const GLANCES: u32 = 60;
const SHORTEST_GLANCE: Duration = Duration::from_secs(1);

pub(crate) struct Door {
    capacity: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    guests: usize,
    /// All admissions so far, which shows a guest that has come and gone between two looks.
    admitted: u64,
    /// For good.
    is_closed: bool,
}

#[derive(Debug)]
pub(crate) enum Refusal {
    Closed,
    Full,
}

/// Keeps the daemon from exiting by itself.
#[must_use]
pub(crate) struct Pass<'a>(&'a Door);

impl Door {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::default(), changed: Condvar::default() }
    }

    pub(crate) fn admit(&self) -> Result<Pass<'_>, Refusal> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(Refusal::Closed);
        } else if state.guests == self.capacity {
            return Err(Refusal::Full);
        }
        state.guests += 1;
        state.admitted += 1;
        Ok(Pass(self))
    }

    /// Closes whoever is inside.
    pub(crate) fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Returns once the door is closed, with whether that was for `idle` with no guest or server.
    ///
    /// Only a guest starts a server, so "no servers" stays true until the next admission.
    pub(crate) fn close_when_idle(&self, idle: Duration, has_servers: impl Fn() -> bool) -> bool {
        let mut exit: Option<(u64, Instant)> = None;
        let mut state = self.state.lock();
        while !state.is_closed {
            if state.guests > 0 {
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
            let until = exit.map_or(after(now, SHORTEST_GLANCE.max(idle / GLANCES)), |(_, at)| at);
            if now >= until {
                state.is_closed = true;
                return true;
            }
            self.changed.wait_until(&mut state, until);
        }
        false
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.state.lock().guests -= 1;
        self.0.changed.notify_all();
    }
}
