//! The checked core's only source of locks, threads, time and chance.
//!
//! `loom-tests` compiles the core against its own version of this module. Whatever the core took
//! from elsewhere would be invisible to the model checker.

mod deadline;
mod spin;
pub(crate) mod threads;

use std::any::Any;
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
pub(crate) use std::thread::JoinHandle;
use std::time::Instant;
use std::{io, thread};

pub use deadline::CancelToken;
pub(crate) use deadline::{Deadline, Expired, Wake, after};
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard};
pub(crate) use spin::{Spinner, spin_then_lock};

pub(crate) fn now() -> Instant {
    Instant::now()
}

pub(crate) fn spawn(
    role: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // Boxed, so that the code to start a thread is compiled once.
    let work: Box<dyn FnOnce() + Send> = Box::new(work);
    threads::named(role).spawn(work)
}

pub(crate) fn is_current(thread: &JoinHandle<()>) -> bool {
    thread.thread().id() == thread::current().id()
}

/// Runs code that is not ours, and turns its panic into the panic's message.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(message)
}

fn message(panic: Box<dyn Any + Send>) -> String {
    let literal = panic.downcast_ref::<&str>().copied();
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    literal.or(formatted).unwrap_or("no message").to_owned()
}

/// A random number from 0 to 25.
pub(crate) fn jitter_percent() -> u8 {
    (RandomState::new().hash_one(()) % 26) as u8
}
