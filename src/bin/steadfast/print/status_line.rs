//! The line at the bottom of a terminal that says what is taking so long.

use std::env;
use std::io::{self, IsTerminal};

use parking_lot::{Mutex, MutexGuard};

use super::{escape, stderr};

const ERASE_LINE: &str = "\r\x1b[2K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

static SHOWN: Mutex<bool> = Mutex::new(false);
/// Held while the user is being asked something.
pub static PAUSED: Mutex<()> = Mutex::new(());

pub fn is_possible() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The terminal cuts off what does not fit, since a wrapped line could not be erased.
pub fn show(text: &str) {
    let line = format!("{ERASE_LINE}{WRAP_OFF}{}{WRAP_ON}", escape::inline(text));
    let Some(_unpaused) = PAUSED.try_lock() else { return };
    let mut shown = SHOWN.lock();
    *shown = true;
    stderr::write(&line);
}

/// The line stays away for as long as the returned lock is held.
pub fn erase() -> MutexGuard<'static, bool> {
    let mut shown = SHOWN.lock();
    if std::mem::take(&mut *shown) {
        stderr::write(ERASE_LINE);
    }
    shown
}
