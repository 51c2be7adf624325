//! Calls that are bound to one server, and `restart`.

use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, InvalidInput, ServerReplaced, ShutDown};
use steadfast::{CallOptions, State};

use super::bench::{BRIEF, Bench, failure};

fn bound(bench: &Bench) -> CallOptions {
    CallOptions::new().same_server(&bench.client.same_server().unwrap())
}

#[test]
fn a_bound_call_reaches_no_successor_and_starts_none() {
    let endings: [fn(&Bench); 2] = [|it| it.signal(Signal::KILL), |_| {}];
    for end in endings {
        let bench = Bench::with(&[], |builder| builder.idle_timeout(BRIEF));
        let (pin, options) = (bench.client.pin(), bound(&bench));
        bench.call_with("charge", "first", &options).unwrap();
        drop(pin);
        end(&bench);
        bench.await_state(State::Idle);
        failure(bench.call_with("read", "k", &options), NotSent, ServerReplaced, &[]);
        assert_eq!(bench.rig.starts().len(), 1);
        bench.assert_serves("unbound");
        failure(bench.call_with("read", "k", &options), NotSent, ServerReplaced, &[]);
        assert_eq!(bench.rig.runs("k"), 0);
    }
}

#[test]
fn a_bound_read_that_loses_its_server_is_not_replayed() {
    let bench = Bench::new(&[]);
    let (options, arguments) =
        (bound(&bench).idempotent(true), json!({ "key": "k", "fault": "crash-after" }));
    failure(bench.client.call_tool_with("read", arguments, &options), Unknown, ConnectionLost, &[]);
    assert_eq!(bench.rig.runs("k"), 1);
}

#[test]
fn another_clients_guard_is_refused() {
    let (ours, theirs) = (Bench::new(&[]), Bench::new(&[]));
    ours.client.start().unwrap();
    failure(ours.call_with("charge", "k", &bound(&theirs)), NotSent, InvalidInput, &["guard"]);
}

#[test]
fn a_restart_lets_calls_in_flight_finish_and_gives_new_ones_the_fresh_server() {
    let bench = Bench::with(&[], |builder| builder.drain_timeout(Duration::MAX));
    let (options, old) = (bound(&bench), bench.begin("hold", "old", CallOptions::new()));
    thread::scope(|scope| {
        let restart = scope.spawn(|| bench.client.restart());
        bench.await_state(State::ShuttingDown);
        let new = bench.spawn("env", json!({}), CallOptions::new());
        failure(bench.call_with("read", "-", &options), NotSent, ServerReplaced, &[]);
        bench.rig.release("old");
        old.join().unwrap().unwrap();
        restart.join().unwrap().unwrap();
        let surroundings: serde_json::Value = new.join().unwrap().unwrap().structured().unwrap();
        assert_eq!(surroundings["pid"], bench.rig.starts()[1]);
    });
    assert_eq!(bench.rig.survivors(), bench.rig.starts()[1..]);
}

#[test]
fn a_restart_ends_a_hold_and_not_a_shutdown() {
    let hour = Duration::from_secs(3600);
    let bench = Bench::with(&["--fault", "exit-on-start", "--first-starts", "5"], |builder| {
        builder.era(steadfast::mcp::Era::Legacy).attempts(9).backoff(BRIEF, BRIEF).hold(hour, hour)
    });
    bench.call("read", "-").unwrap_err();
    bench.await_state(State::Idle);
    bench.client.restart().unwrap();
    bench.assert_serves("k");
    bench.client.shutdown();
    failure(bench.client.restart(), NotSent, ShutDown, &[]);
}
