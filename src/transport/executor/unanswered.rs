//! The requests that an executor has yet to answer, on a connection that may be replaced.
//!
//! A request is marked before it is written, under the lock that its withdrawal takes. So its sender
//! learns how many copies may have left, and none leaves afterwards. loom checks this file.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::sync::Mutex;

/// How often a request may have reached the executor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Copies {
    None,
    One,
    /// An answer then says nothing about what an earlier copy did.
    Several,
}

struct Request {
    text: Arc<str>,
    copies: Copies,
    /// Whether the current connection has yet to carry it.
    is_due: bool,
}

/// By id, which is also the order in which they were made.
#[derive(Default)]
pub(crate) struct Unanswered(Mutex<BTreeMap<u64, Request>>);

impl Unanswered {
    pub(crate) fn add(&self, id: u64, text: Arc<str>) {
        self.0.lock().insert(id, Request { text, copies: Copies::None, is_due: true });
    }

    /// The next request to write, which from now on counts as written.
    pub(crate) fn take_due(&self) -> Option<Arc<str>> {
        let mut all = self.0.lock();
        let request = all.values_mut().find(|request| request.is_due)?;
        request.is_due = false;
        request.copies = if request.copies == Copies::None { Copies::One } else { Copies::Several };
        Some(request.text.clone())
    }

    /// A new connection has taken the place of the one that carried them.
    pub(crate) fn repeat_all(&self) {
        self.0.lock().values_mut().for_each(|request| request.is_due = true);
    }

    pub(crate) fn withdraw(&self, id: u64) -> Copies {
        self.0.lock().remove(&id).map_or(Copies::None, |request| request.copies)
    }
}
