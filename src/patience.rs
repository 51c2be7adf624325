//! How long a caller is willing to wait: a deadline, and a way to cancel.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::error::{ErrorKind, Fault};
use crate::sync::{self, Mutex};

/// `now + span`, where a span too long for the clock means "in thirty years".
pub(crate) fn after(now: Instant, span: Duration) -> Instant {
    now + span.min(Duration::from_secs(30 * 365 * 86_400))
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
pub struct CancelToken(Arc<Mutex<Switch>>);

#[derive(Default)]
struct Switch {
    cancelled: bool,
    clients: Vec<Weak<dyn Rouse>>,
}

/// Something that threads wait inside of.
pub(crate) trait Rouse: Send + Sync {
    /// Makes every waiting thread look at its [`Patience`] again.
    fn rouse(&self);
}

impl CancelToken {
    /// A token that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the calls that use this token, now and in future.
    pub fn cancel(&self) {
        let clients = {
            let mut switch = self.0.lock();
            switch.cancelled = true;
            std::mem::take(&mut switch.clients)
        };
        clients.iter().filter_map(Weak::upgrade).for_each(|client| client.rouse());
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.lock().cancelled
    }

    pub(crate) fn watch(&self, client: Weak<dyn Rouse>) {
        let clients = &mut self.0.lock().clients;
        clients.retain(|known| known.strong_count() > 0 && !known.ptr_eq(&client));
        clients.push(client);
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").field("cancelled", &self.is_cancelled()).finish()
    }
}

#[derive(Clone)]
pub(crate) struct Patience {
    pub(crate) deadline: Instant,
    pub(crate) cancel: Option<CancelToken>,
}

impl Patience {
    pub(crate) fn until(deadline: Instant) -> Self {
        Self { deadline, cancel: None }
    }

    /// Call this under the lock that you wait with, or a cancellation may be slept through.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        self.check_at(sync::now())
    }

    pub(crate) fn check_at(&self, now: Instant) -> Result<(), Fault> {
        if self.cancel.as_ref().is_some_and(CancelToken::is_cancelled) {
            Err(Fault::new(ErrorKind::Cancelled, "cancelled"))
        } else if now >= self.deadline {
            Err(Fault::new(ErrorKind::Timeout, "timed out"))
        } else {
            Ok(())
        }
    }
}
