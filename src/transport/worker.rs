//! A transport's thread, whose end can be awaited with a deadline.

use std::time::{Duration, Instant};

use super::{Fault, Inbox};
use crate::error::ErrorKind;
use crate::sync::{self, after, threads::Thread};

/// How long a reader that was told to finish may take over what it still has.
pub(crate) const READER_EXIT: Duration = Duration::from_secs(5);

pub(crate) struct Worker(Thread);

impl Worker {
    /// A panic in `work` fails the connection, since nobody would do the worker's job any more.
    pub(crate) fn spawn(
        role: &str,
        inbox: &Inbox,
        work: impl FnOnce(&Inbox) + Send + 'static,
    ) -> Result<Self, Fault> {
        let inbox = inbox.clone();
        let thread = Thread::spawn(role, move || {
            if let Err(panic) = sync::contain(|| work(&inbox)) {
                inbox.fail_connection(Fault::lost(format!("the transport panicked: {panic}")));
            }
        });
        thread.map(Self).map_err(|error| {
            Fault::new(ErrorKind::StartFailed, format!("cannot spawn a thread: {error}"))
                .with_source(error)
        })
    }

    /// Returns whether the thread has ended.
    pub(crate) fn join(&self, within: Duration) -> bool {
        self.0.join_until(after(Instant::now(), within))
    }
}

/// Gives `message` to a writing thread. `writer` has no buffer, so after an error the message is
/// certainly unsent, and stays so.
#[cfg(any(windows, feature = "executor"))]
pub(super) fn hand_over<T>(
    writer: &crossbeam_channel::Sender<T>,
    mut message: T,
    abandoned: &dyn Fn() -> bool,
) -> Result<(), super::SendError> {
    use crossbeam_channel::SendTimeoutError::{Disconnected, Timeout};

    while !abandoned() {
        match writer.send_timeout(message, super::fd::POLL_INTERVAL) {
            Ok(()) => return Ok(()),
            Err(Timeout(back)) => message = back,
            Err(Disconnected(_)) => {
                let fault = Fault::lost("cannot write to the server: its input has ended");
                return Err(super::SendError::Broken { written: Some(0), fault });
            }
        }
    }
    Err(super::SendError::Abandoned)
}
