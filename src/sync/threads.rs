//! Threads whose end is awaited: one with a deadline, or many at once.

use std::time::Instant;
use std::{io, panic, thread};

use crossbeam_channel::{Receiver, TryRecvError, bounded};
use parking_lot::Mutex;

use super::JoinHandle;

pub(crate) fn named(role: &str) -> thread::Builder {
    thread::Builder::new().name(format!("steadfast-{role}"))
}

/// A named thread that can be joined with a deadline.
pub(crate) struct Thread {
    handle: Mutex<Option<JoinHandle<()>>>,
    /// Disconnects when the work has ended.
    running: Receiver<()>,
}

impl Thread {
    pub(crate) fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let (alive, running) = bounded(0);
        let handle = super::spawn(role, move || {
            work();
            drop(alive);
        })?;
        Ok(Self { handle: Mutex::new(Some(handle)), running })
    }

    pub(crate) fn is_current(&self) -> bool {
        self.handle.lock().as_ref().is_some_and(super::is_current)
    }

    /// Joins the thread if its work has ended, and returns whether it has.
    pub(crate) fn try_join(&self) -> bool {
        let ended = self.running.try_recv() == Err(TryRecvError::Disconnected);
        if ended {
            self.handle.lock().take().map(JoinHandle::join);
        }
        ended
    }

    /// Returns whether the thread has ended.
    pub(crate) fn join_until(&self, deadline: Instant) -> bool {
        _ = self.running.recv_deadline(deadline);
        self.try_join()
    }
}

/// Gives each item a thread, so that none waits for another, and returns the results in order.
/// Work that gets no thread is done on this one.
#[cfg_attr(not(any(feature = "config", feature = "lsp")), allow(dead_code))]
pub(crate) fn each<T: Sync, R: Send>(
    role: &str,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    thread::scope(|scope| {
        let spawn = |item| {
            let (thread, work) = (named(role), &work);
            (item, thread.spawn_scoped(scope, move || work(item)))
        };
        let threads: Vec<_> = items.iter().map(spawn).collect();
        let results = threads.into_iter().map(|(item, thread)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
            Err(_) => work(item),
        });
        results.collect()
    })
}
