//! The threads on which users' handlers and spawned calls run.
//!
//! Each job has its own, since one handler may wait minutes for a person. This is outside the
//! checked core: it touches no state of the lifecycle or of a call.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{ErrorKind, Fault};
use crate::sync::threads::Thread;

/// A handler cannot be interrupted. One that outlasts this is left to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Dispatcher(Mutex<Jobs>);

#[derive(Default)]
struct Jobs {
    running: Vec<(JobKind, Thread)>,
    /// Nobody would join a thread that began after this.
    finished: bool,
}

/// What a thread is for. Each purpose has a limit of its own, so that one cannot starve another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum JobKind {
    /// Answering a request of the server's.
    Answer,
    /// A call's question to the user's code. These pile up only if handlers outlive their calls.
    Question,
    /// The protocol's own work.
    Protocol,
    /// A call with a handle.
    Call,
}

impl Dispatcher {
    pub(super) fn run(&self, kind: JobKind, job: Box<dyn FnOnce() + Send>) -> Result<(), Fault> {
        let Jobs { running, finished: false } = &mut *self.0.lock() else {
            return Err(Fault::shut_down());
        };
        let limit = if kind == JobKind::Answer { 16 } else { 1024 };
        let role = if kind == JobKind::Call { "call" } else { "handler" };
        running.retain(|(_, thread)| !thread.try_join());
        if running.iter().filter(|(other, _)| *other == kind).count() >= limit {
            let message = format!("{limit} {role}s are already running");
            return Err(Fault::new(ErrorKind::TooLarge, message));
        }
        let thread = Thread::spawn(role, job)
            .map_err(|error| Fault::lost(format!("cannot spawn a thread: {error}")))?;
        running.push((kind, thread));
        Ok(())
    }

    /// Waits for the handlers, except for one that is itself shutting the client down.
    pub(super) fn finish(&self) {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let finished = Jobs { running: Vec::new(), finished: true };
        let Jobs { running, .. } = std::mem::replace(&mut *self.0.lock(), finished);
        for (_, thread) in running.iter().filter(|(_, thread)| !thread.is_current()) {
            thread.join_until(deadline);
        }
    }
}
