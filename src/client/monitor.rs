//! The one mutex and the one condition variable around the [`Machine`].

use std::sync::Arc;
use std::time::Instant;

use super::Core;
use crate::connection::Connection;
use crate::error::Fault;
use crate::lifecycle::{Effects, Machine};
use crate::sync::Wake;
use crate::sync::{self, MutexGuard};

/// All that the state lock guards.
pub(super) struct Guarded {
    pub(super) machine: Machine,
    /// The current epoch's, from before its spawn until it is reaped.
    pub(super) connection: Option<Arc<Connection>>,
}

pub(super) enum Poll<T> {
    Ready(T),
    /// Look again when woken, or at this time.
    Pending(Option<Instant>),
}

impl Core {
    /// Runs one step under the lock, and then what it asks for.
    pub(super) fn update<T>(self: &Arc<Self>, step: impl FnOnce(&mut Guarded, Instant) -> T) -> T {
        let mut guarded = self.guarded.lock();
        let value = step(&mut guarded, sync::now());
        let effects = guarded.machine.take_effects();
        self.carry_out(guarded, effects);
        value
    }

    /// Repeats a step until it is ready. Looking and sleeping are one atom, so no wake-up is lost.
    pub(super) fn wait_for<T>(
        self: &Arc<Self>,
        mut step: impl FnMut(&mut Guarded, Instant) -> Poll<T>,
    ) -> T {
        let mut guarded = self.guarded.lock();
        loop {
            let poll = step(&mut guarded, sync::now());
            let effects = guarded.machine.take_effects();
            match poll {
                Poll::Ready(value) => {
                    self.carry_out(guarded, effects);
                    return value;
                }
                // Every effect comes with a wake-up.
                Poll::Pending(_) if effects.wake => {
                    self.carry_out(guarded, effects);
                    guarded = self.guarded.lock();
                }
                Poll::Pending(Some(until)) => _ = self.changed.wait_until(&mut guarded, until),
                Poll::Pending(None) => self.changed.wait(&mut guarded),
            }
        }
    }

    fn carry_out(self: &Arc<Self>, guarded: MutexGuard<'_, Guarded>, effects: Effects) {
        // Queued before unlocking, so that subscribers see transitions in their true order.
        effects.transitions.iter().for_each(|transition| self.events.transition(transition));
        let starting = effects.abort_start.then(|| guarded.connection.clone()).flatten();
        drop(guarded);

        if effects.wake {
            self.changed.notify_all();
        }
        if let Some(connection) = starting {
            connection.fail(Fault::shut_down());
        }
        if effects.hire {
            self.spawn_supervisor();
        }
        effects.transitions.iter().for_each(|transition| self.events.log_transition(transition));
    }
}

impl Wake for Core {
    fn wake(&self) {
        // Taking the lock waits out a thread that has checked its deadline but is not yet asleep.
        let connection = self.guarded.lock().connection.clone();
        self.changed.notify_all();
        if let Some(connection) = connection {
            connection.wake();
        }
    }
}
