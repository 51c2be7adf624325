//! Telling a frozen server from a busy one and from one that ignores probes.
//!
//! With probes this frequent, a loaded machine can get a healthy server replaced. The tests allow that.

use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use steadfast::protocol::Attempt;
use steadfast::{CallOptions, Event, PinGuard, Request, State};

use super::bench::{BRIEF, Bench, briefly, time_out};
use crate::support::eventually;

fn probed(flags: &[&str]) -> (Bench, PinGuard) {
    let bench = Bench::with(flags, |builder| builder.health_interval(2 * BRIEF));
    let pin = bench.client.pin();
    bench.client.start().unwrap();
    (bench, pin)
}

/// Returns the epoch and the pid of a server that has answered a probe.
fn await_answered(bench: &Bench, probe: &str) -> (u64, i32) {
    let mut server = None;
    eventually("a probe is answered", || {
        bench.await_state(State::Running);
        let (epoch, probes) = (bench.client.epoch(), bench.received(probe));
        eventually("a probe is read", || bench.received(probe) > probes);
        // The server answers in order, so the probe's reply has come once this call's has.
        let answered = bench.call("read", "-").is_ok();
        server = bench.client.pid().map(|pid| (epoch, pid as i32));
        answered && server.is_some() && bench.client.epoch() == epoch
    });
    server.unwrap()
}

fn await_more_probes(bench: &Bench, more: u64) {
    let before = bench.client.counters();
    eventually("more probes are sent", || {
        let now = bench.client.counters();
        assert_eq!(now.faults, before.faults, "the server was given up");
        now.probes >= before.probes + more
    });
}

#[test]
fn a_frozen_server_of_either_era_is_replaced() {
    for (era, probe) in [("legacy", "ping"), ("modern", "server/discover")] {
        let (bench, _pin) = probed(&["--era", era]);
        let (epoch, pid) = await_answered(&bench, probe);
        bench.rig.signal(pid, Signal::STOP);
        eventually("the server is replaced", || bench.client.epoch() > epoch);
        assert!(!bench.rig.survivors().contains(&pid));
        assert!(bench.events.try_iter().any(
            |event| matches!(event, Event::Transition(change) if change.cause.contains("health"))
        ));
        assert_eq!(bench.received("ping") > 0, era == "legacy");
    }
}

#[test]
fn a_frozen_server_is_replaced_although_calls_keep_arriving() {
    let (bench, _pin) = probed(&[]);
    let (epoch, pid) = await_answered(&bench, "ping");
    bench.rig.signal(pid, Signal::STOP);
    thread::scope(|scope| {
        // Unequal timeouts keep one call in flight while another is renewed.
        for timeout in [310, 430, 590].map(Duration::from_millis) {
            let (bench, options) = (&bench, CallOptions::new().timeout(timeout));
            scope.spawn(move || {
                eventually("the server is replaced", || {
                    _ = bench.call_with("read", "-", &options);
                    bench.client.epoch() > epoch
                });
            });
        }
    });
    assert!(!bench.rig.survivors().contains(&pid));
}

#[test]
fn a_server_that_is_busy_with_a_call_is_excused() {
    let (bench, _pin) = probed(&[]);
    await_answered(&bench, "ping");
    let call = bench.begin("block", "k", CallOptions::new());
    await_more_probes(&bench, 8);
    bench.rig.release("k");
    call.join().unwrap().unwrap();
}

#[test]
fn a_server_that_ignores_probes_is_kept_until_three_calls_time_out_in_silence() {
    let (bench, _pin) = probed(&["--fault", "ignore-ping"]);
    for _ in 0..3 {
        await_more_probes(&bench, 5);
        assert_eq!(bench.client.epoch(), 1);
        time_out(&bench.client, "charge", json!({ "fault": "hang" }));
    }
    eventually("the server is replaced", || bench.client.epoch() == 2);
}

#[test]
fn calls_that_time_out_at_a_full_pipe_count_against_a_server_that_answered_no_probe() {
    let (bench, _pin) = probed(&["--fault", "ignore-ping"]);
    bench.stop_reading();
    // A pipe takes so small a write whole or not at all, so no frame is left half written.
    let filler = Request::new("filler");
    let fill = |attempt: &mut Attempt<'_>| (0..2000).try_for_each(|_| attempt.notify(&filler));
    while bench.client.run("fill", &CallOptions::new().timeout(10 * BRIEF), fill).is_ok() {}
    eventually("the server is replaced", || {
        _ = bench.call_with("read", "-", &briefly());
        bench.client.epoch() > 1
    });
}

#[test]
fn probes_do_not_keep_a_server_from_going_idle() {
    let bench = Bench::with(&[], |builder| builder.health_interval(BRIEF).idle_timeout(8 * BRIEF));
    eventually("a probed server is stopped as idle", || {
        let before = bench.client.counters();
        bench.client.start().unwrap();
        bench.await_state(State::Idle);
        let after = bench.client.counters();
        after.idle_stops > before.idle_stops && after.probes > before.probes
    });
}
