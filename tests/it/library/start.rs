//! Starting a server, and failing to.

use serde_json::json;
use steadfast::Delivery::NotSent;
use steadfast::ErrorKind::{StartFailed, StillStarting};
use steadfast::State::{Idle, Running, Starting};
use steadfast::{CallOptions, mcp::Era};

use super::bench::{BRIEF, Bench, briefly, failure};

#[test]
fn the_first_call_starts_the_server() {
    let bench = Bench::new(&[]);
    assert_eq!((bench.client.state(), bench.client.epoch(), bench.client.pid()), (Idle, 0, None));
    bench.assert_serves("first");
    assert_eq!(bench.states(), [Starting, Running]);
    assert_eq!(bench.rig.starts(), [bench.client.pid().unwrap() as i32]);
}

#[test]
fn an_eager_start_needs_no_call_and_does_not_block_the_builder() {
    let bench = Bench::held(|builder| builder.eager(true));
    assert_eq!(bench.client.state(), Starting);
    bench.rig.release("start");
    bench.await_state(Running);
}

#[test]
fn concurrent_first_calls_share_one_start() {
    let bench = Bench::held(|builder| builder);
    let calls = [(); 8].map(|()| bench.spawn("charge", json!({ "key": "k" }), CallOptions::new()));
    bench.await_state(Starting);
    bench.rig.release("start");
    calls.into_iter().for_each(|call| _ = call.join().unwrap().unwrap());
    assert_eq!((bench.rig.starts().len(), bench.rig.runs("k")), (1, 8));
}

#[test]
fn a_start_outlasts_the_call_that_gave_up_on_it() {
    let bench = Bench::held(|builder| builder.eager(true));
    failure(bench.call_with("charge", "early", &briefly()), NotSent, StillStarting, &[]);
    bench.rig.release("start");
    bench.await_state(Running);
    bench.assert_serves("later");
    assert_eq!((bench.rig.starts().len(), bench.rig.runs("early")), (1, 0));
}

#[test]
fn a_failed_start_uses_one_attempt_and_reports_status_and_stderr() {
    let bench = Bench::with(&["--fault", "exit-on-start"], |builder| builder.era(Era::Legacy));
    let parts = ["fault_server", "tool charge", "not sent", "told to exit on start"];
    let error = failure(bench.call("charge", "k"), NotSent, StartFailed, &parts);
    assert_eq!(error.exit_status().unwrap().code(), Some(3));
    // A caller that wakes late hears of two failed starts as one.
    assert!(bench.rig.starts().len() >= 3 && bench.client.counters().resends <= 2);
}

#[test]
fn a_mutating_call_survives_two_failed_starts() {
    let flags = ["--fault", "exit-on-start", "--first-starts", "2"];
    let bench = Bench::with(&flags, |builder| builder.era(Era::Legacy));
    bench.assert_serves("k");
    assert_eq!(bench.rig.starts().len(), 3);
}

#[test]
fn a_server_that_misses_the_start_deadline_is_killed() {
    let bench = Bench::held(|builder| builder.start_timeout(BRIEF).attempts(1));
    failure(bench.client.start(), NotSent, StartFailed, &["limit 50ms"]);
    bench.await_state(Idle);
    assert!(bench.rig.survivors().is_empty());
}
