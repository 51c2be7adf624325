//! All that waits for the host, and the one way to wait for it.

use std::collections::BTreeMap;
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

pub(super) type Answer = Result<Box<RawValue>, RpcError>;

#[derive(Default)]
pub(super) struct Desk {
    papers: Mutex<Papers>,
    changed: Condvar,
}

/// Both maps are keyed by the ids that the host sees.
#[derive(Default)]
pub(super) struct Papers {
    /// Whether the host's input has ended, so that no answer can come.
    pub(super) is_closed: bool,
    last_id: u64,
    pub(super) questions: BTreeMap<u64, Question>,
    /// What calls to a modern server wait for.
    pub(super) answers: BTreeMap<u64, Option<Answer>>,
}

/// A legacy server's request.
pub(super) struct Question {
    pub(super) asker: Peer,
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

impl Question {
    pub(super) fn answer(self, answer: Answer) {
        self.asker.respond(&self.id, answer);
    }

    pub(super) fn refuse(self, why: &str) {
        self.answer(Err(RpcError::new(RpcError::INTERNAL_ERROR, why)));
    }
}

impl Papers {
    pub(super) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(super) fn take(&mut self, which: impl Fn(&Question) -> bool) -> Vec<(u64, Question)> {
        let ids = self.questions.iter().filter(|(_, it)| which(it)).map(|(id, _)| *id);
        ids.collect::<Vec<_>>().iter().filter_map(|id| self.questions.remove_entry(id)).collect()
    }
}

impl Desk {
    /// For a change that no waiter is waiting for.
    pub(super) fn lock(&self) -> MutexGuard<'_, Papers> {
        self.papers.lock()
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Papers) -> T) -> T {
        let value = change(&mut self.papers.lock());
        self.changed.notify_all();
        value
    }

    pub(super) fn close(&self) {
        let unanswered = self.update(|papers| {
            papers.is_closed = true;
            papers.take(|_| true)
        });
        unanswered.into_iter().for_each(|(_, question)| question.refuse("the host has left"));
    }

    /// Without a timeout, `ready` must depend on something that has one, or on the host's leaving.
    pub(super) fn wait<T>(
        self: &Arc<Self>,
        cancel: &CancelToken,
        timeout: Option<Duration>,
        mut ready: impl FnMut(&mut Papers) -> Option<T>,
    ) -> Result<T, Fault> {
        cancel.watch(Arc::downgrade(self) as Weak<dyn Wake>);
        let deadline = after(Instant::now(), timeout.unwrap_or(Duration::MAX));
        let deadline = Deadline { at: deadline, cancel: Some(cancel.clone()) };
        let mut papers = self.papers.lock();
        loop {
            if let Some(value) = ready(&mut papers) {
                return Ok(value);
            }
            deadline.check()?;
            self.changed.wait_until(&mut papers, deadline.at);
        }
    }
}

impl Wake for Desk {
    fn wake(&self) {
        self.update(|_| ());
    }
}
