//! Property tests and examples for the core. They live apart because `loom-tests` compiles the
//! core's files too.
//!
//! Runs are seeded. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` change the seed and the length, and a
//! failing case is saved in `proptest-regressions`.

mod client;
#[cfg(feature = "journal")]
mod journal;
mod machine;
mod queue;
mod record;
mod secrets;
mod threads;
mod wire;

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};
use proptest::strategy::Strategy;
use proptest::test_runner::{
    Config, FileFailurePersistence, RngSeed, TestRunner, contextualize_config,
};

const SEED: u64 = 1;
/// No passing check comes near this.
const HANG: Duration = Duration::from_secs(15);

/// After one hang the rest fail at once, so that a broken core costs one wait.
static HUNG: AtomicBool = AtomicBool::new(false);

/// Runs `test` on generated cases, after those saved in the file `regressions`.
fn check<S: Strategy<Value: Send + 'static>>(
    regressions: &'static str,
    cases: u32,
    strategy: S,
    test: impl Fn(S::Value) + Send + Sync + 'static,
) {
    let config = contextualize_config(Config {
        cases,
        rng_seed: RngSeed::Fixed(SEED),
        failure_persistence: Some(Box::new(FileFailurePersistence::Direct(regressions))),
        max_shrink_time: 1000,
        ..Config::default()
    });
    let test = Arc::new(test);
    let outcome = TestRunner::new(config).run(&strategy, |case| {
        // Another case's hang is no reason to save this one's seed.
        if !HUNG.load(Ordering::Relaxed) {
            let test = test.clone();
            watch(move || test(case));
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(!HUNG.load(Ordering::Relaxed), "another check hung");
}

/// Runs `test`, and fails if it hangs.
fn promptly(test: impl FnOnce() + Send + 'static) {
    assert!(!HUNG.load(Ordering::Relaxed), "another check hung");
    watch(test);
}

fn watch(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = bounded::<()>(0);
    let thread = thread::Builder::new().name("check".into()).spawn(move || {
        let _alive = alive;
        test();
    });
    if ended.recv_timeout(HANG) == Err(RecvTimeoutError::Timeout) {
        HUNG.store(true, Ordering::Relaxed);
        panic!("no end after {HANG:?}");
    }
    thread.unwrap().join().unwrap_or_else(|panic| resume_unwind(panic));
}
