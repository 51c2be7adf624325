//! The threads on which users' handlers answer a server's requests.
//!
//! Each request has its own, since one handler may wait minutes for a person. This is outside the
//! checked core: it touches no state of the lifecycle or of a call.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError, bounded};
use parking_lot::Mutex;

use crate::error::{ErrorKind, Fault};
use crate::sync::{self, JoinHandle};

const MAX_RUNNING: usize = 16;
/// A handler cannot be interrupted. One that outlasts this is left to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Dispatcher(Mutex<Vec<Handler>>);

struct Handler {
    thread: JoinHandle<()>,
    /// Disconnects when the job has ended.
    running: Receiver<()>,
}

impl Dispatcher {
    pub(super) fn run(&self, job: impl FnOnce() + Send + 'static) -> Result<(), Fault> {
        self.run_within(MAX_RUNNING, job)
    }

    pub(super) fn run_within(
        &self,
        limit: usize,
        job: impl FnOnce() + Send + 'static,
    ) -> Result<(), Fault> {
        let mut handlers = self.0.lock();
        let ended = handlers.extract_if(.., |handler| {
            handler.running.try_recv() == Err(TryRecvError::Disconnected)
        });
        ended.for_each(|handler| _ = handler.thread.join());
        if handlers.len() >= limit {
            return Err(Fault::new(
                ErrorKind::TooLarge,
                format!("{limit} handlers are already running"),
            ));
        }
        let (alive, running) = bounded(0);
        let thread = sync::spawn("handler", move || {
            job();
            drop(alive);
        });
        let thread =
            thread.map_err(|error| Fault::lost(format!("cannot spawn a thread: {error}")))?;
        handlers.push(Handler { thread, running });
        Ok(())
    }

    /// Waits for the handlers, except for one that is itself shutting the client down.
    pub(super) fn finish(&self) {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let handlers = std::mem::take(&mut *self.0.lock());
        for Handler { thread, running } in
            handlers.into_iter().filter(|handler| !sync::is_current(&handler.thread))
        {
            if running.recv_deadline(deadline).is_err_and(|error| error.is_disconnected()) {
                _ = thread.join();
            }
        }
    }
}
