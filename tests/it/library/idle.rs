//! The idle stop, and what prevents it. With no idle time allowed, a wrong stop comes at once.

use std::time::Duration;

use rustix::process::Signal;
use steadfast::CallOptions;
use steadfast::State::{Idle, Running, ShuttingDown, Starting};

use super::bench::Bench;
use crate::support::eventually;

fn impatient(flags: &[&str]) -> Bench {
    Bench::with(flags, |builder| builder.idle_timeout(Duration::ZERO))
}

#[test]
fn an_unused_server_is_stopped_and_the_next_call_starts_another() {
    let bench = impatient(&["--fault", "grandchild"]);
    for key in ["first", "second"] {
        bench.assert_serves(key);
        bench.await_state(Idle);
        assert_eq!(bench.states(), [Starting, Running, ShuttingDown, Idle]);
        assert!(bench.rig.survivors().is_empty());
    }
    assert_eq!((bench.client.counters().idle_stops, bench.client.counters().faults), (2, 0));
}

#[test]
fn a_call_in_flight_prevents_the_stop() {
    let bench = impatient(&[]);
    let call = bench.begin("hold", "k", CallOptions::new());
    (0..10).for_each(|key| bench.assert_serves(&key.to_string()));
    assert_eq!(bench.states(), [Starting, Running]);
    bench.rig.release("k");
    call.join().unwrap().unwrap();
    bench.await_state(Idle);
}

#[test]
fn a_pin_starts_keeps_and_restarts_the_server_until_the_last_is_dropped() {
    let bench = impatient(&[]);
    let (first, last) = (bench.client.pin(), bench.client.pin());
    bench.await_state(Running);
    drop(first);
    (0..10).for_each(|key| bench.assert_serves(&key.to_string()));
    bench.signal(Signal::KILL);
    eventually("the pin has caused a restart", || bench.rig.starts().len() == 2);
    assert_eq!(bench.client.counters().idle_stops, 0);
    drop(last);
    bench.await_state(Idle);
}

#[test]
fn a_call_during_the_stop_waits_for_a_new_server() {
    let bench = impatient(&["--fault", "ignore-shutdown", "--first-starts", "1"]);
    bench.assert_serves("first");
    eventually("the stop has begun", || bench.client.counters().idle_stops == 1);
    bench.assert_serves("second");
    assert!(!bench.rig.survivors().contains(&bench.rig.starts()[0]));
    assert_eq!((bench.client.epoch(), bench.client.counters().resends), (2, 0));
}
