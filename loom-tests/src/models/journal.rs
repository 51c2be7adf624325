//! Calls of one process that share a key. The lock stands for the journal's transaction.

use std::sync::Arc;

use super::*;
use crate::key::{Key, KeyState, Outcome};
use crate::sync::Mutex;

struct Shared {
    key: Mutex<Key>,
    /// How often the server has run the call.
    runs: Mutex<usize>,
}

impl Shared {
    fn new() -> Arc<Self> {
        Arc::new(Self { key: Mutex::new(Key::NEW), runs: Mutex::new(0) })
    }

    fn change(&self, change: impl FnOnce(Key) -> Option<Key>) -> bool {
        let mut key = self.key.lock();
        change(*key).map(|changed| *key = changed).is_some()
    }

    fn claim(&self, run: i64, is_harmless: bool) -> bool {
        self.change(|key| key.claim(run, is_harmless))
    }

    fn finish(&self, run: i64, outcome: Outcome) {
        self.change(|key| key.finish(run, &outcome));
    }

    /// A whole call, which ends with `outcome` if it is let through.
    fn call(&self, run: i64, is_harmless: bool, outcome: Outcome) -> &'static str {
        if !self.claim(run, is_harmless) {
            return "held back";
        }
        let earlier = {
            let mut runs = self.runs.lock();
            *runs += 1;
            *runs - 1
        };
        AtMostOnce.holds(earlier == 0 || is_harmless, "one key ran twice");
        self.finish(run, outcome);
        "ran"
    }

    fn state(&self) -> KeyState {
        let state = self.key.lock().state;
        let is_true = state != KeyState::NotSent || *self.runs.lock() == 0;
        AtMostOnce.holds(is_true, "a key that ran is stored as not sent");
        state
    }
}

fn answer() -> Outcome {
    Outcome::Answered(String::new())
}

#[test]
fn a_claim_against_another() {
    explore(Unbounded, &["ran, held back: Unknown", "held back, ran: Answered"], || {
        let shared = Shared::new();
        let other = shared.clone();
        let (first, second) = race(
            || shared.call(1, false, Outcome::Unknown(None)),
            move || other.call(2, false, answer()),
        );
        format!("{first}, {second}: {:?}", shared.state())
    });
}

/// The caller has left at its deadline, and the journal's thread still has its claim to make and undo.
#[test]
fn an_abandoned_claim_against_another_call() {
    let outcomes = ["NotSent, held back", "NotSent, ran", "Unknown, ran"];
    explore(Unbounded, &outcomes, || {
        let shared = Shared::new();
        let (writer, other) = (shared.clone(), shared.clone());
        let (verdict, second) = alone(|| {
            let writer = actor(move || {
                writer.claim(1, false);
                writer.finish(1, Outcome::NotSent);
            });
            let second = actor(move || other.call(2, false, answer()));
            let key = shared.key.lock();
            let is_unused = key.is_unused(1);
            AtMostOnce.holds(!is_unused || *shared.runs.lock() == 0, "NotSent for a key that ran");
            drop(key);
            writer.join().unwrap();
            (if is_unused { "NotSent" } else { "Unknown" }, second.join().unwrap())
        });
        EveryWaiterWakes.holds(shared.state() != KeyState::Running, "the key was never freed");
        format!("{verdict}, {second}")
    });
}

#[test]
fn an_abandoned_replay_against_a_call_that_must_not_repeat() {
    explore(Unbounded, &["held back: Unknown"], || {
        let shared = Shared::new();
        shared.call(1, false, Outcome::Unknown(None));
        let other = shared.clone();
        let replay = || {
            shared.claim(2, true);
            shared.finish(2, Outcome::NotSent);
        };
        let ((), third) = race(replay, move || other.call(3, false, answer()));
        format!("{third}: {:?}", shared.state())
    });
}

/// The first run was unknown, and its server's end proves that it never read the request.
#[test]
fn a_late_proof_against_the_next_call() {
    explore(Unbounded, &["held back: NotSent", "ran: Unknown"], || {
        let shared = Shared::new();
        shared.claim(1, false);
        shared.finish(1, Outcome::Unknown(None));
        let other = shared.clone();
        // The journal repeats a record whose commit it has not seen.
        let prove = || (0..2).for_each(|_| shared.finish(1, Outcome::NotSent));
        let ((), second) = race(prove, move || other.call(2, false, Outcome::Unknown(None)));
        format!("{second}: {:?}", shared.state())
    });
}

#[test]
fn a_late_reply_against_the_record_of_its_timeout() {
    explore(Unbounded, &["Answered"], || {
        let shared = Shared::new();
        shared.claim(1, false);
        let other = shared.clone();
        race(|| shared.finish(1, Outcome::Unknown(None)), move || other.finish(1, answer()));
        SettledOnce.holds(shared.state() == KeyState::Answered, "a doubt replaced the answer");
        format!("{:?}", shared.state())
    });
}
