//! Cancelling a call from another thread, at each place where it can wait.

use std::thread::JoinHandle;

use serde_json::json;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::Cancelled;
use steadfast::{CallOptions, CancelToken, State};

use super::bench::{Bench, NEVER, Outcome, briefly, failure};
use crate::support::{Kind, eventually};

/// The call has no deadline, so only the cancellation can wake it.
fn cancelled(begin: impl FnOnce(CallOptions) -> JoinHandle<Outcome>) -> Outcome {
    let token = CancelToken::new();
    let call = begin(CallOptions::new().cancel_token(&token).timeout(NEVER).idempotent(true));
    token.cancel();
    eventually("the cancelled call returns", || call.is_finished());
    call.join().unwrap()
}

fn assert_withdrawn(bench: &Bench, obstacle: &str) {
    let outcome = cancelled(|options| {
        let call = bench.spawn("charge", json!({ "key": "k" }), options);
        // This shows that calls wait here, and gives the other time to fall asleep.
        assert_eq!(bench.call_with("read", "-", &briefly()).unwrap_err().delivery(), NotSent);
        call
    });
    failure(outcome, NotSent, Cancelled, &[]);
    bench.rig.release(obstacle);
    bench.assert_serves("next");
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (0, 1));
    assert!(bench.rig.details(Kind::Cancel).is_empty());
}

#[test]
fn before_the_call_it_starts_no_server() {
    let (bench, token) = (Bench::new(&[]), CancelToken::new());
    token.cancel();
    let options = CallOptions::new().cancel_token(&token);
    failure(bench.call_with("charge", "k", &options), NotSent, Cancelled, &[]);
    assert_eq!((bench.client.state(), bench.client.epoch()), (State::Idle, 0));
}

#[test]
fn while_the_server_starts() {
    assert_withdrawn(&Bench::held(|builder| builder), "start");
}

#[test]
fn while_queued_behind_the_limit() {
    let bench = Bench::with(&[], |builder| builder.max_in_flight(1));
    let first = bench.begin("hold", "first", CallOptions::new());
    assert_withdrawn(&bench, "first");
    first.join().unwrap().unwrap();
}

#[test]
fn while_queued_behind_another_write() {
    let bench = Bench::new(&[]);
    bench.stop_reading();
    let first = bench.write_half("first", CallOptions::new());
    assert_withdrawn(&bench, "reading");
    first.join().unwrap().unwrap();
}

#[test]
fn in_a_blocked_write_it_ends_the_server_that_has_half_a_frame() {
    let bench = Bench::new(&[]);
    bench.stop_reading();
    // Either delivery is true: it is `NotSent` if the proof comes before the call returns.
    assert_eq!(cancelled(|options| bench.write_half("k", options)).unwrap_err().kind(), Cancelled);
    bench.assert_serves("next");
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (0, 2));
}

#[test]
fn in_flight_it_tells_the_server_and_is_not_replayed() {
    let bench = Bench::new(&[]);
    let other = bench.begin("hold", "other", CallOptions::new());
    failure(cancelled(|options| bench.begin("hold", "k", options)), Unknown, Cancelled, &[]);
    eventually("the notice is read", || bench.rig.details(Kind::Cancel).len() == 1);
    bench.rig.release("other");
    other.join().unwrap().unwrap();
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (1, 1));
}
