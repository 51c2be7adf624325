//! The line at the bottom of a terminal that says what is taking so long.

use std::env;
use std::io::{self, IsTerminal, StderrLock, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::escape;

const ERASE_LINE: &str = "\r\x1b[2K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// Changed only under the lock of stderr.
static SHOWN: AtomicBool = AtomicBool::new(false);

pub fn is_possible() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The terminal cuts off what does not fit, since a wrapped line could not be erased.
pub fn show(text: &str) {
    let line = format!("{ERASE_LINE}{WRAP_OFF}{}{WRAP_ON}", escape::inline(text));
    let mut stderr = io::stderr().lock();
    SHOWN.store(true, Relaxed);
    _ = stderr.write_all(line.as_bytes());
}

/// The line stays away for as long as the returned lock is held.
pub fn erase() -> StderrLock<'static> {
    let mut stderr = io::stderr().lock();
    if SHOWN.swap(false, Relaxed) {
        _ = stderr.write_all(ERASE_LINE.as_bytes());
    }
    stderr
}
