//! Losing a server and getting the next: sharing, backoff and the hold.

use std::os::unix::{fs::symlink, process::ExitStatusExt};
use std::time::Duration;

use rustix::process::Signal;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, RecoveryFailed, RecoveryTimeout};
use steadfast::State::{Idle, Recovering, Running, Starting};
use steadfast::{CallOptions, Process, mcp::Era};

use super::bench::{BRIEF, Bench, NEVER, briefly, failure};
use crate::support::{Rig, eventually};

#[test]
fn one_crash_causes_one_restart_however_many_calls_see_it() {
    let (bench, keys) = (Bench::new(&[]), ["a", "b", "c", "d", "e", "f"]);
    let reads = keys.map(|key| bench.begin("hold", key, CallOptions::new().idempotent(true)));
    let write = bench.begin("hold", "write", CallOptions::new());
    bench.signal(Signal::KILL);
    let error = failure(write.join().unwrap(), Unknown, ConnectionLost, &[]);
    assert_eq!(error.exit_status().unwrap().signal(), Some(9));
    for (key, read) in keys.into_iter().zip(reads) {
        bench.await_runs(key, 2);
        bench.rig.release(key);
        assert_eq!(read.join().unwrap().unwrap().text(), format!("hold {key}"));
    }
    assert_eq!(bench.states(), [Starting, Running, Recovering, Starting, Running]);
    assert_eq!(bench.rig.runs("write"), 1);
}

#[test]
fn a_server_that_nobody_wants_is_not_restarted() {
    let bench = Bench::new(&[]);
    bench.client.start().unwrap();
    bench.signal(Signal::KILL);
    bench.await_state(Idle);
    assert_eq!(bench.states(), [Starting, Running, Recovering, Idle]);
    bench.assert_serves("next");
}

#[test]
fn each_way_of_losing_a_server_is_unknown_and_ends_its_whole_group() {
    for fault in
        ["crash-before", "crash-after", "crash-mid-reply", "close-stdout", "exit-holding-stdout"]
    {
        let bench = Bench::new(&["--fault", "grandchild"]);
        failure(bench.faulty("charge", "k", fault), Unknown, ConnectionLost, &[]);
        assert!(bench.rig.survivors().is_empty(), "{fault}");
        bench.assert_serves("next");
        assert_eq!(bench.rig.runs("k"), usize::from(fault != "crash-before"), "{fault}");
    }
}

#[test]
fn a_reply_written_just_before_the_exit_is_delivered() {
    let bench = Bench::new(&[]);
    for key in ["a", "b", "c", "d", "e", "f"] {
        bench.faulty("charge", key, "crash-after-reply").unwrap();
        bench.await_state(Idle);
    }
}

#[test]
fn a_call_to_a_server_that_closed_its_input_goes_to_the_next() {
    let bench = Bench::new(&[]);
    bench.faulty("read", "-", "close-stdin").unwrap();
    bench.assert_serves("k");
    assert_eq!((bench.rig.starts().len(), bench.rig.survivors().len()), (2, 1));
}

#[test]
fn the_first_restart_is_immediate_and_the_second_backs_off() {
    let bench = Bench::with(&[], |builder| builder.backoff(NEVER, NEVER));
    for key in ["first", "second"] {
        failure(bench.faulty("charge", key, "crash-after"), Unknown, ConnectionLost, &[]);
    }
    failure(bench.call_with("charge", "third", &briefly()), NotSent, RecoveryTimeout, &[]);
    assert_eq!((bench.client.state(), bench.client.epoch()), (Recovering, 2));
}

#[test]
fn an_answered_call_forgives_earlier_failures() {
    let bench = Bench::with(&[], |builder| builder.backoff(NEVER, NEVER).hold(NEVER, NEVER));
    for round in 0..7 {
        bench.assert_serves(&round.to_string());
        failure(bench.faulty("charge", "-", "crash-after"), Unknown, ConnectionLost, &[]);
    }
}

#[test]
fn five_crashes_in_a_row_hold_further_calls_despite_good_handshakes() {
    let bench = Bench::with(&[], |builder| builder.hold(NEVER, NEVER));
    for _ in 0..5 {
        failure(bench.faulty("charge", "-", "crash-after"), Unknown, ConnectionLost, &[]);
    }
    let parts = ["5 failures in a row", "crashed after the call"];
    failure(bench.call("charge", "k"), NotSent, RecoveryFailed, &parts);
    assert_eq!((bench.client.state(), bench.rig.starts().len()), (Idle, 5));
}

#[test]
fn a_hold_expires() {
    let bench = Bench::with(&["--fault", "exit-on-start", "--first-starts", "5"], |builder| {
        builder.era(Era::Legacy).attempts(5).backoff(Duration::ZERO, BRIEF).hold(BRIEF, BRIEF)
    });
    eventually("the hold has expired", || bench.client.start().is_ok());
    assert!(bench.states().ends_with(&[Recovering, Idle, Starting, Running]));
    assert_eq!(bench.rig.starts().len(), 6);
}

#[test]
fn a_replay_that_finds_no_server_stays_unknown() {
    let rig = Rig::new(&[]);
    let link = rig.path("server");
    symlink(rig.program(), &link).unwrap();
    let server = Process::new(&link).args(rig.args());
    let bench = Bench::through(server, rig, |builder| builder.idempotent_tools(["read"]));
    bench.client.start().unwrap();
    std::fs::remove_file(&link).unwrap();
    failure(bench.faulty("read", "k", "crash-after"), Unknown, RecoveryFailed, &[&link]);
    failure(bench.call("read", "next"), NotSent, RecoveryFailed, &[&link]);
}
