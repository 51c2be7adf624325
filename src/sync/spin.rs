//! Short busy waits before a thread sleeps. They change when things happen, and never what.
//!
//! Falling asleep and being woken takes longer than a fast server does to answer.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Mutex, MutexGuard};

const LIMIT: Duration = Duration::from_micros(60);
/// So a slow server, or a machine with no core to spare, costs one wasted spin in this many waits.
const LONGEST_BREAK: u32 = 255;
const LOCK_TRIES: u32 = 100;

#[derive(Default)]
pub(crate) struct Spinner {
    /// How many waits went without a spin after the last wasted one.
    last_break: AtomicU32,
    /// How many of those are still to come.
    break_left: AtomicU32,
}

impl Spinner {
    /// Returns when `done`, or sooner. Each wasted spin in a row doubles the break until the next.
    pub(crate) fn spin_until(&self, mut done: impl FnMut() -> bool) {
        if self.break_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            return;
        }
        let until = Instant::now() + LIMIT;
        while !done() {
            if Instant::now() >= until {
                let length = (self.last_break.load(Relaxed) * 2 + 1).min(LONGEST_BREAK);
                self.last_break.store(length, Relaxed);
                return self.break_left.store(length, Relaxed);
            }
            // `done` takes a lock, which the thread that we wait for needs too.
            (0..20).for_each(|_| std::hint::spin_loop());
        }
        self.last_break.store(0, Relaxed);
    }
}

/// `lock`, for the locks that every call takes. parking_lot alone yields the core after three
/// tries, and that context switch takes longer than these locks are held.
pub(crate) fn spin_then_lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for _ in 0..LOCK_TRIES {
        match mutex.try_lock() {
            Some(guard) => return guard,
            None => std::hint::spin_loop(),
        }
    }
    mutex.lock()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of the waits that spin.
    fn spins(spinner: &Spinner, waits: u32, done: bool) -> Vec<u32> {
        let spun = |_: &u32| {
            let mut looked = false;
            spinner.spin_until(|| {
                looked = true;
                done
            });
            looked
        };
        (0..waits).filter(spun).collect()
    }

    #[test]
    fn wasted_spins_become_rare_until_one_pays() {
        let spinner = Spinner::default();
        assert_eq!(spins(&spinner, 767, false), [0, 2, 6, 14, 30, 62, 126, 254, 510, 766]);
        assert_eq!(spins(&spinner, 258, true), [255, 256, 257]);
        assert_eq!(spins(&spinner, 4, false), [0, 2]);
    }
}
