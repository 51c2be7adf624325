//! The one mutex and the one condition variable around the [`Machine`].

use std::sync::Arc;
use std::time::Instant;

use super::Core;
use crate::connection::Connection;
use crate::error::Fault;
use crate::lifecycle::{Effects, Machine, Mismatch};
use crate::sync::{self, MutexGuard, Wake};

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
    /// Runs one operation under the lock, and then its effects.
    pub(super) fn update<T>(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut Guarded, Instant) -> (T, Effects),
    ) -> T {
        let mut guarded = sync::spin_then_lock(&self.guarded);
        let (value, effects) = operation(&mut guarded, sync::now());
        self.carry_out(guarded, effects);
        value
    }

    /// Like `update`, for an operation that can lose a race. The loser has nothing left to do.
    pub(super) fn report(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut Guarded, Instant) -> Result<Effects, Mismatch>,
    ) {
        self.update(|guarded, now| ((), operation(guarded, now).unwrap_or_default()));
    }

    /// Repeats an operation until it is ready. The lock is held from each try until the sleep that
    /// follows it, so no wake-up is lost.
    pub(super) fn poll<T>(
        self: &Arc<Self>,
        mut operation: impl FnMut(&mut Guarded, Instant) -> (Poll<T>, Effects),
    ) -> T {
        let mut guarded = sync::spin_then_lock(&self.guarded);
        loop {
            let (poll, effects) = operation(&mut guarded, sync::now());
            let is_empty =
                effects.transitions.is_empty() && !effects.abort_start && !effects.spawn_supervisor;
            debug_assert!(effects.wake || is_empty, "an effect came without a wake-up");
            match poll {
                Poll::Ready(value) => {
                    self.carry_out(guarded, effects);
                    return value;
                }
                // The machine sets `wake` with every effect, so without it there are none.
                Poll::Pending(_) if effects.wake => {
                    self.carry_out(guarded, effects);
                    guarded = self.guarded.lock();
                }
                Poll::Pending(Some(until)) => _ = self.changed.wait_until(&mut guarded, until),
                Poll::Pending(None) => self.changed.wait(&mut guarded),
            }
        }
    }

    /// Like `poll`, for a condition that changes nothing.
    pub(super) fn wait_for<T>(
        self: &Arc<Self>,
        mut condition: impl FnMut(&Guarded, Instant) -> Poll<T>,
    ) -> T {
        self.poll(|guarded, now| (condition(guarded, now), Effects::default()))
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
        if effects.spawn_supervisor {
            self.spawn_supervisor();
        }
        effects.transitions.iter().for_each(|transition| self.events.log_transition(transition));
    }
}

impl Wake for Core {
    fn wake(&self) {
        // Lock first: a thread that has checked its deadline holds the lock until it is asleep, and
        // would miss an earlier notification.
        let connection = self.guarded.lock().connection.clone();
        self.changed.notify_all();
        if let Some(connection) = connection {
            connection.wake();
        }
    }
}
