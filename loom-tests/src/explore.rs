//! Runs a model over its interleavings, and checks that it was not vacuous.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::invariant::Invariant;
use crate::{sync, world};

/// How many times a thread may be interrupted while it could have gone on.
#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Unbounded,
    /// `STEADFAST_LOOM_DEEPER=N` adds N.
    Preemptions(usize),
}

/// Each run of `model` names its outcome. Over all runs, these must be exactly `expected`:
/// otherwise a client that refused every call would pass.
pub fn explore(
    bound: Bound,
    expected: &[&str],
    model: impl Fn() -> String + Send + Sync + 'static,
) {
    let deeper =
        std::env::var("STEADFAST_LOOM_DEEPER").map_or(0, |extra| extra.parse().expect("a number"));
    let mut loom = loom::model::Builder::new();
    loom.preemption_bound = match bound {
        Bound::Unbounded => None,
        Bound::Preemptions(bound) => Some(bound + deeper),
    };
    // Reaching either of these would pass silently, and the environment can set them.
    (loom.max_duration, loom.max_permutations) = (None, None);
    loom.max_branches = 5_000;
    loom.expect_explicit_explore = true;

    let allowed: BTreeSet<String> = expected.iter().map(ToString::to_string).collect();
    let tally = Arc::new(Mutex::new((0, BTreeSet::new())));
    let (shared, known) = (tally.clone(), allowed.clone());
    loom.check(move || {
        world::reset();
        let outcome = model();
        Invariant::OneOpenEpoch.holds(world::threads() == 1, "a thread outlived the client");
        assert!(known.contains(&outcome), "unexpected outcome: {outcome}");
        let (runs, seen) = &mut *shared.lock();
        *runs += 1;
        seen.insert(outcome);
    });

    let (runs, seen) = &*tally.lock();
    assert_eq!(*seen, allowed, "an expected outcome never occurred");
    let bound = loom.preemption_bound.map_or("none".to_owned(), |bound| bound.to_string());
    println!(
        "| `{}` | {bound} | {runs} |",
        std::thread::current().name().unwrap_or_default().trim_start_matches("models::")
    );
}

/// Runs `here` and `there` on two threads, in every order, along with the client's own threads.
///
/// What a model does before and after its race runs in one order only.
pub fn race<A, B: Send + 'static>(
    here: impl FnOnce() -> A,
    there: impl FnOnce() -> B + Send + 'static,
) -> (A, B) {
    alone(|| {
        let there = actor(there);
        (here(), there.join().unwrap())
    })
}

/// Races `here` against the client's own threads, and any [`actor`].
pub fn alone<A>(here: impl FnOnce() -> A) -> A {
    world::settle();
    loom::explore();
    let value = here();
    world::settle();
    loom::stop_exploring();
    value
}

pub fn actor<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> sync::JoinHandle<T> {
    sync::spawn("actor", work).unwrap()
}
