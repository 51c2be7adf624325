//! The threads on which users' handlers run.
//!
//! Each job has its own, since one handler may wait minutes for a person. This is outside the
//! checked core: it touches no state of the lifecycle or of a call.

use std::time::{Duration, Instant};

use crate::lock::Mutex;
use crossbeam_channel::{Receiver, TryRecvError, bounded};

use crate::error::{ErrorKind, Fault};
use crate::sync::{self, JoinHandle};

/// A handler cannot be interrupted. One that outlasts this is left to end by itself.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Dispatcher(Mutex<Crew>);

#[derive(Default)]
struct Crew {
    handlers: Vec<Handler>,
    /// Nobody would join a thread that began after this.
    finished: bool,
}

/// What a thread is for. Each purpose has a limit of its own, so that one cannot starve another.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Errand {
    /// Answering a request of the server's.
    Answer,
    /// A call's question to the user's code. These pile up only if handlers outlive their calls.
    Consultation,
    /// The protocol's own work.
    Upkeep,
}

struct Handler {
    errand: Errand,
    thread: JoinHandle<()>,
    /// Disconnects when the job has ended.
    running: Receiver<()>,
}

impl Dispatcher {
    pub(super) fn run(&self, errand: Errand, job: Box<dyn FnOnce() + Send>) -> Result<(), Fault> {
        let Crew { handlers, finished: false } = &mut *self.0.lock() else {
            return Err(Fault::shut_down());
        };
        let limit = if errand == Errand::Answer { 16 } else { 1024 };
        let ended = handlers.extract_if(.., |handler| {
            handler.running.try_recv() == Err(TryRecvError::Disconnected)
        });
        ended.for_each(|handler| _ = handler.thread.join());
        if handlers.iter().filter(|handler| handler.errand == errand).count() >= limit {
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
        handlers.push(Handler { errand, thread, running });
        Ok(())
    }

    /// Waits for the handlers, except for one that is itself shutting the client down.
    pub(super) fn finish(&self) {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let Crew { handlers, .. } =
            std::mem::replace(&mut *self.0.lock(), Crew { handlers: Vec::new(), finished: true });
        for Handler { thread, running, .. } in
            handlers.into_iter().filter(|handler| !sync::is_current(&handler.thread))
        {
            if running.recv_deadline(deadline).is_err_and(|error| error.is_disconnected()) {
                _ = thread.join();
            }
        }
    }
}
