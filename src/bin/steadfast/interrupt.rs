//! Ctrl-C and TERM.

use std::time::{Duration, Instant};
use std::{io, process, thread};

use crossbeam_channel::{Receiver, bounded};
use steadfast::CancelToken;

use crate::platform;
use crate::status::Status;

/// Wrappers such as `timeout` deliver one signal twice: to the process, and to its group.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);

pub struct Interrupt {
    /// Cancelled by the first signal.
    pub token: CancelToken,
    /// Disconnected by the first signal, before the token is cancelled.
    pub happened: Receiver<()>,
}

impl Interrupt {
    /// Catches both signals for the rest of the process's life. A second one exits at once, which
    /// is the way out when stdout is blocked. The library's watchdog then stops the server.
    pub fn catch() -> io::Result<Self> {
        let mut signals = platform::interrupts()?;
        let (token, (stop, happened)) = (CancelToken::new(), bounded(0));
        let calls = token.clone();
        thread::Builder::new().name("signals".into()).spawn(move || {
            signals.next();
            let first = Instant::now();
            drop(stop);
            calls.cancel();
            if signals.any(|_| first.elapsed() > DUPLICATE_WINDOW) {
                process::exit(Status::Unknown as i32);
            }
        })?;
        Ok(Self { token, happened })
    }
}
