//! When a wait ends: at a point in time, or when another thread cancels it.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Mutex, now};

/// `now + span`, where a span too long for the clock means "in thirty years".
pub(crate) fn after(now: Instant, span: Duration) -> Instant {
    now.checked_add(span.min(Duration::from_secs(30 * 365 * 86_400))).unwrap_or(now)
}

/// Cancels calls from another thread. Clones share one switch, which cannot be reset.
///
/// ```
/// use steadfast::{CallOptions, CancelToken};
///
/// let token = CancelToken::new();
/// let options = CallOptions::new().cancel_token(&token);
/// token.cancel(); // Every call made with `options` now ends with `ErrorKind::Cancelled`.
/// assert!(token.is_cancelled());
/// ```
#[derive(Clone, Default)]
pub struct CancelToken(Arc<Mutex<CancelState>>);

// parking_lot's mutex lacks these traits, which users may rely on. No panic can leave the state
// half changed.
impl UnwindSafe for CancelToken {}
impl RefUnwindSafe for CancelToken {}

#[derive(Default)]
struct CancelState {
    cancelled: bool,
    watchers: Vec<Weak<dyn Wake>>,
}

/// The owner of a condition variable, which a cancellation must notify.
pub(crate) trait Wake: Send + Sync {
    /// Makes every waiting thread look at its [`Deadline`] again.
    fn wake(&self);
}

/// A token is woken only by the cancellation of its parent.
impl Wake for Mutex<CancelState> {
    fn wake(&self) {
        let watchers = {
            let mut state = self.lock();
            state.cancelled = true;
            std::mem::take(&mut state.watchers)
        };
        watchers.iter().filter_map(Weak::upgrade).for_each(|watcher| watcher.wake());
    }
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the calls that use this token, now and in future.
    pub fn cancel(&self) {
        self.0.wake();
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.lock().cancelled
    }

    /// A token that is cancelled with this one, and can also be cancelled alone.
    pub(crate) fn child(&self) -> Self {
        let child = Self::new();
        self.watch(Arc::downgrade(&child.0) as Weak<dyn Wake>);
        if self.is_cancelled() {
            child.cancel();
        }
        child
    }

    pub(crate) fn watch(&self, watcher: Weak<dyn Wake>) {
        let watchers = &mut self.0.lock().watchers;
        watchers.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&watcher));
        watchers.push(watcher);
    }

    #[cfg(test)]
    pub(crate) fn watchers(&self) -> usize {
        self.0.lock().watchers.len()
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("cancelled", &self.is_cancelled()).finish()
    }
}

/// The end of a wait, which a cancellation brings forward.
#[derive(Clone)]
pub(crate) struct Deadline {
    pub(crate) at: Instant,
    pub(crate) cancel: Option<CancelToken>,
}

/// Why a [`Deadline`] has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Expired {
    Cancelled,
    TimedOut,
}

impl Deadline {
    pub(crate) fn at(at: Instant) -> Self {
        Self { at, cancel: None }
    }

    /// The same deadline, or `limit` if that comes first.
    pub(crate) fn no_later_than(&self, limit: Instant) -> Self {
        Self { at: self.at.min(limit), cancel: self.cancel.clone() }
    }

    /// Call this under the lock that you wait with, or a cancellation may be slept through.
    pub(crate) fn check(&self) -> Result<(), Expired> {
        self.check_at(now())
    }

    pub(crate) fn check_at(&self, now: Instant) -> Result<(), Expired> {
        if self.cancel.as_ref().is_some_and(CancelToken::is_cancelled) {
            Err(Expired::Cancelled)
        } else if now >= self.at {
            Err(Expired::TimedOut)
        } else {
            Ok(())
        }
    }
}
