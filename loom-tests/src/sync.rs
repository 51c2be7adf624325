//! Stands in for `src/sync/mod.rs`, item for item. Its `deadline` and `threads` are the shipped files.

#[allow(dead_code)]
#[path = "../../src/sync/deadline.rs"]
mod deadline;
#[allow(dead_code)]
#[path = "../../src/sync/threads.rs"]
pub mod threads;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Instant;

pub use deadline::CancelToken;
pub(crate) use deadline::{Deadline, Expired, Wake, after};

pub use crate::world::now;
use crate::world::{self, Signal, Touch};

/// In words. loom's default is too small for a panic's message to be printed.
const STACK: usize = 16 * 1024;

#[derive(Default)]
pub struct Mutex<T>(loom::sync::Mutex<T>);

pub struct MutexGuard<'a, T> {
    /// `None` while a condition variable has unlocked it.
    guard: Option<loom::sync::MutexGuard<'a, T>>,
    mutex: &'a Mutex<T>,
}

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { guard: Some(self.0.lock().unwrap()), mutex: self }
    }
}

impl<T> std::ops::Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.as_ref().unwrap()
    }
}

impl<T> std::ops::DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.guard.as_mut().unwrap()
    }
}

#[derive(Default)]
pub struct Condvar(Touch);

impl Condvar {
    pub fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
        self.sleep(guard, None);
    }

    pub fn wait_until<T>(&self, guard: &mut MutexGuard<'_, T>, until: Instant) -> bool {
        self.sleep(guard, Some(until));
        now() >= until
    }

    fn sleep<T>(&self, guard: &mut MutexGuard<'_, T>, until: Option<Instant>) {
        self.0.touch();
        if until.is_some_and(|until| now() >= until) {
            return;
        }
        // loom does not switch threads at an unlock, so unlocking and sleeping are one step.
        guard.guard = None;
        world::sleep(Signal::At(std::ptr::from_ref(self).addr()), until);
        *guard = guard.mutex.lock();
    }

    pub fn notify_one(&self) {
        self.0.touch();
        world::wake_one(Signal::At(std::ptr::from_ref(self).addr()));
    }

    pub fn notify_all(&self) {
        self.0.touch();
        world::wake(Signal::At(std::ptr::from_ref(self).addr()));
    }
}

/// A spin only reads, and may end at any time. It is the same as a thread that is not scheduled.
#[derive(Default)]
pub struct Spinner(());

impl Spinner {
    pub fn spin_until(&self, _: impl FnMut() -> bool) {}
}

pub fn spin_then_lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

pub struct JoinHandle<T> {
    id: loom::thread::ThreadId,
    result: Arc<parking_lot::Mutex<Option<T>>>,
}

impl<T> JoinHandle<T> {
    pub fn join(self) -> std::thread::Result<T> {
        loop {
            if let Some(value) = self.result.lock().take() {
                return Ok(value);
            }
            world::sleep(Signal::At(Arc::as_ptr(&self.result).addr()), None);
        }
    }
}

pub fn spawn<T: Send + 'static>(
    role: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    if world::refuses_thread(role) {
        return Err(io::Error::other("no thread"));
    }
    let result = Arc::new(parking_lot::Mutex::new(None));
    let slot = result.clone();
    world::thread_began();
    let thread = loom::thread::Builder::new().stack_size(STACK).spawn(move || {
        let value = work();
        *slot.lock() = Some(value);
        world::wake(Signal::At(Arc::as_ptr(&slot).addr()));
        world::thread_ended();
    })?;
    Ok(JoinHandle { id: thread.thread().id(), result })
}

pub fn is_current(thread: &JoinHandle<()>) -> bool {
    thread.id == loom::thread::current().id()
}

/// The payload of a panic that a model causes on purpose.
pub struct Staged;

/// Contains staged panics only. The core must not swallow a failed assertion.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match payload.is::<Staged>() {
        true => "staged".to_owned(),
        false => resume_unwind(payload),
    })
}

pub fn jitter_percent() -> u8 {
    0
}
