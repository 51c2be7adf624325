//! The requests that await the host's answer, and the one way for a call to wait for anything.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::value::RawValue;

use crate::error::Fault;
use crate::protocol::Peer;
use crate::sync::{Deadline, Wake, after};
use crate::{CancelToken, RpcError};

/// How long a host has for an answer, which may be a person's.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(30 * 60);

type ServerRequests = BTreeMap<u64, ServerRequest>;
pub(super) type Answer = Result<Box<RawValue>, RpcError>;

pub(super) struct HostRequests {
    open: Mutex<Outstanding>,
    changed: Condvar,
}

/// Both maps are keyed by the ids that the host sees.
#[derive(Default)]
pub(super) struct Outstanding {
    /// Whether the host's input has ended, so that no answer can come.
    pub(super) is_closed: bool,
    last_id: Arc<AtomicU64>,
    pub(super) server_requests: ServerRequests,
    /// The answers that calls to a modern server wait for, `None` until they come.
    pub(super) answers: BTreeMap<u64, Option<Answer>>,
}

/// A legacy server's request.
pub(super) struct ServerRequest {
    pub(super) server: Peer,
    pub(super) id: Box<RawValue>,
    pub(super) method: String,
    pub(super) params: Option<Box<RawValue>>,
    pub(super) since: Instant,
    pub(super) stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    /// A legacy host has it as a request.
    Sent,
    /// It waits for a call of a modern host's that can carry it.
    Held,
    /// A modern host has it in an `input_required`.
    Carried,
}

impl ServerRequest {
    pub(super) fn answer(self, answer: Answer) {
        self.server.respond(&self.id, answer);
    }

    pub(super) fn refuse(self, why: &str) {
        self.answer(Err(RpcError::new(RpcError::INTERNAL_ERROR, why)));
    }
}

impl Outstanding {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn take(&mut self, which: impl Fn(&ServerRequest) -> bool) -> ServerRequests {
        let all = std::mem::take(&mut self.server_requests);
        let (taken, kept) = all.into_iter().partition(|(_, request)| which(request));
        self.server_requests = kept;
        taken
    }
}

impl HostRequests {
    pub(super) fn new(last_id: Arc<AtomicU64>) -> Self {
        Self {
            open: Mutex::new(Outstanding { last_id, ..Outstanding::default() }),
            changed: Condvar::new(),
        }
    }

    /// Unlike [`update`](Self::update), this wakes no waiting call.
    pub(super) fn lock(&self) -> MutexGuard<'_, Outstanding> {
        self.open.lock()
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Outstanding) -> T) -> T {
        let value = change(&mut self.open.lock());
        self.changed.notify_all();
        value
    }

    pub(super) fn close(&self) {
        let unanswered = self.update(|open| {
            open.is_closed = true;
            open.take(|_| true)
        });
        unanswered.into_values().for_each(|request| request.refuse("the host has left"));
    }

    /// Without a timeout, `ready` must depend on something that has one, or on the host's leaving.
    pub(super) fn wait<T>(
        self: &Arc<Self>,
        cancel: &CancelToken,
        timeout: Option<Duration>,
        mut ready: impl FnMut(&mut Outstanding) -> Option<T>,
    ) -> Result<T, Fault> {
        cancel.watch(Arc::downgrade(self) as Weak<dyn Wake>);
        let deadline = after(Instant::now(), timeout.unwrap_or(Duration::MAX));
        let deadline = Deadline { at: deadline, cancel: Some(cancel.clone()) };
        let mut open = self.open.lock();
        loop {
            if let Some(value) = ready(&mut open) {
                return Ok(value);
            }
            deadline.check()?;
            self.changed.wait_until(&mut open, deadline.at);
        }
    }
}

impl Wake for HostRequests {
    fn wake(&self) {
        self.update(|_| ());
    }
}
