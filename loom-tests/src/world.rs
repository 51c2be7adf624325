//! Virtual time, and the threads that sleep in it.
//!
//! loom has no clock, and its timed waits never time out. Here time moves only when a model moves
//! it, so a lost wake-up cannot hide behind a timeout.
//!
//! loom runs all of a model's threads on one OS thread, and switches only at its own primitives.
//! Plain cells are therefore safe here, and a [`Touch`] marks each access whose order matters.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use loom::thread::{self, Thread};

use crate::invariant::Invariant;

/// A point where loom may switch threads, and whose order it explores.
#[derive(Default)]
pub struct Touch(loom::sync::Condvar);

impl Touch {
    pub fn touch(&self) {
        self.0.notify_one();
    }
}

/// What a sleeping thread waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// The address of a condition variable, or of a thread's result.
    At(usize),
    AllAsleep,
}

struct Sleeper {
    thread: Thread,
    signal: Signal,
    until: Option<Instant>,
}

#[derive(Default)]
struct World {
    elapsed: Duration,
    /// Set once a model lets time race with other threads. Until then, reading it is no event.
    clock: Option<Rc<Touch>>,
    sleepers: Vec<Sleeper>,
    threads: usize,
    refused_role: Option<&'static str>,
}

thread_local!(static WORLD: RefCell<World> = RefCell::default());
static DAWN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn reset() {
    WORLD.set(World { threads: 1, ..World::default() });
}

/// Call this before a race in which a thread calls [`advance`].
pub fn let_time_race() {
    WORLD.with_borrow_mut(|world| world.clock = Some(Rc::default()));
}

pub fn now() -> Instant {
    if let Some(clock) = WORLD.with_borrow(|world| world.clock.clone()) {
        clock.touch();
    }
    *DAWN + WORLD.with_borrow(|world| world.elapsed)
}

pub fn advance(span: Duration) {
    let now = now() + span;
    WORLD.with_borrow_mut(|world| world.elapsed = now - *DAWN);
    wake_if(|sleeper| sleeper.until.is_some_and(|until| until <= now));
}

/// Waits until every other thread sleeps or has ended.
pub fn settle() {
    if WORLD.with_borrow(|world| world.threads - world.sleepers.len() > 1) {
        sleep(Signal::AllAsleep, None);
    }
}

/// Moves time on from a state of rest, to the next state of rest.
pub fn pass(span: Duration) {
    settle();
    advance(span);
    settle();
}

pub fn sleep(signal: Signal, until: Option<Instant>) {
    let sleeper = Sleeper { thread: thread::current(), signal, until };
    WORLD.with_borrow_mut(|world| world.sleepers.push(sleeper));
    notice_rest();
    thread::park();
}

pub fn wake(signal: Signal) {
    wake_if(|sleeper| sleeper.signal == signal);
}

/// Wakes the one that has slept the longest.
pub fn wake_one(signal: Signal) {
    let mut found = false;
    wake_if(|sleeper| sleeper.signal == signal && !std::mem::replace(&mut found, true));
}

pub fn threads() -> usize {
    WORLD.with_borrow(|world| world.threads)
}

/// Makes the next spawn of such a thread fail.
pub fn refuse_thread(role: &'static str) {
    WORLD.with_borrow_mut(|world| world.refused_role = Some(role));
}

pub fn refuses_thread(role: &str) -> bool {
    WORLD.with_borrow_mut(|world| world.refused_role.take_if(|it| *it == role).is_some())
}

pub fn thread_began() {
    WORLD.with_borrow_mut(|world| world.threads += 1);
}

pub fn thread_ended() {
    WORLD.with_borrow_mut(|world| world.threads -= 1);
    notice_rest();
}

fn notice_rest() {
    if WORLD.with_borrow(|world| world.threads == world.sleepers.len()) {
        let woken = wake_if(|sleeper| sleeper.signal == Signal::AllAsleep);
        Invariant::EveryWaiterWakes
            .holds(woken > 0, "deadlock: only a timeout could wake a thread");
    }
}

fn wake_if(mut due: impl FnMut(&Sleeper) -> bool) -> usize {
    let woken: Vec<_> =
        WORLD.with_borrow_mut(|world| world.sleepers.extract_if(.., |it| due(it)).collect());
    woken.iter().for_each(|sleeper| sleeper.thread.unpark());
    woken.len()
}
