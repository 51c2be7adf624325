//! The standard library's locks, without poisoning.
//!
//! No user code runs under a lock of ours, and a thread that panics must not strand the others.

pub(crate) use std::sync::MutexGuard;
use std::sync::PoisonError;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Notify it under its mutex, or after having held that, as with any condition variable.
#[derive(Default)]
pub(crate) struct Condvar {
    inner: std::sync::Condvar,
    /// Saves the system call when nobody waits. It changes only under the mutex, which orders it.
    sleepers: AtomicUsize,
}

impl Condvar {
    /// It may return early, so wait in a loop.
    pub(crate) fn wait<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        until: Option<Instant>,
    ) -> MutexGuard<'a, T> {
        self.sleepers.fetch_add(1, Relaxed);
        let guard = match until.map(|until| until.saturating_duration_since(Instant::now())) {
            Some(left) => {
                self.inner.wait_timeout(guard, left).unwrap_or_else(PoisonError::into_inner).0
            }
            None => self.inner.wait(guard).unwrap_or_else(PoisonError::into_inner),
        };
        self.sleepers.fetch_sub(1, Relaxed);
        guard
    }

    pub(crate) fn notify_one(&self) {
        if self.sleepers.load(Relaxed) > 0 {
            self.inner.notify_one();
        }
    }

    pub(crate) fn notify_all(&self) {
        if self.sleepers.load(Relaxed) > 0 {
            self.inner.notify_all();
        }
    }
}
