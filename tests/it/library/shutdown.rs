//! The end of a client.

use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use serde_json::json;
use steadfast::CallOptions;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::ShutDown;
use steadfast::State::ShuttingDown;

use super::bench::{Bench, NEVER, failure};
use crate::support::{PATIENCE, eventually};

#[test]
fn calls_in_flight_finish_while_new_ones_are_refused() {
    let bench = Bench::with(&[], |builder| builder.drain_timeout(PATIENCE));
    let call = bench.begin("hold", "k", CallOptions::new());
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                bench.client.shutdown();
                assert!(bench.rig.survivors().is_empty());
            });
        }
        bench.await_state(ShuttingDown);
        failure(bench.call("charge", "late"), NotSent, ShutDown, &[]);
        bench.rig.release("k");
        call.join().unwrap().unwrap();
    });
    assert_eq!(bench.rig.runs("late"), 0);
}

#[test]
fn after_the_drain_a_server_gets_term_and_a_stubborn_one_kill() {
    for (fault, signal) in [("grandchild", 15), ("ignore-shutdown", 9)] {
        let bench =
            Bench::with(&["--fault", fault], |builder| builder.drain_timeout(Duration::ZERO));
        let call = bench.begin("block", "k", CallOptions::new().idempotent(true));
        bench.client.shutdown();
        assert!(bench.rig.survivors().is_empty());
        let error = failure(call.join().unwrap(), Unknown, ShutDown, &[]);
        assert_eq!((error.exit_status().unwrap().signal(), bench.rig.runs("k")), (Some(signal), 1));
    }
}

/// A server may run what it has of a request once its stdin is closed.
#[test]
fn a_frame_that_a_shutdown_leaves_half_written_is_unknown() {
    let bench = Bench::with(&[], |builder| builder.drain_timeout(Duration::ZERO));
    bench.stop_reading();
    let call = bench.write_half("k", CallOptions::new());
    bench.client.shutdown();
    failure(call.join().unwrap(), Unknown, ShutDown, &[]);
}

#[test]
fn a_shutdown_ends_a_handshake_that_would_never_finish() {
    let bench = Bench::held(|builder| builder.start_timeout(NEVER));
    let call = bench.spawn("charge", json!({}), CallOptions::new());
    eventually("the server runs", || bench.rig.starts().len() == 1);
    bench.client.shutdown();
    failure(call.join().unwrap(), NotSent, ShutDown, &[]);
    assert!(bench.rig.survivors().is_empty());
}

#[test]
fn nothing_starts_after_a_shutdown() {
    let bench = Bench::new(&[]);
    bench.client.clone().shutdown();
    let _pin = bench.client.pin();
    failure(bench.client.start(), NotSent, ShutDown, &[]);
    assert_eq!((bench.client.state(), bench.client.epoch()), (ShuttingDown, 0));
}

#[test]
fn only_the_last_clone_stops_the_server_and_a_pin_is_no_clone() {
    let Bench { client, rig, .. } = Bench::new(&[]);
    let (clone, weak, _pin) = (client.clone(), client.downgrade(), client.pin());
    drop(client);
    clone.call_tool("read", ()).unwrap();
    assert_eq!(rig.survivors().len(), 1);
    drop(clone);
    assert!(rig.survivors().is_empty() && weak.upgrade().is_none());
}
