//! Linux's proof that a request was never read.

use rustix::process::Signal;
use serde_json::json;
use steadfast::CallOptions;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, TooLarge};

use super::bench::{Bench, failure};
use crate::support::Rig;

#[test]
fn of_two_mutating_calls_only_the_unread_one_is_sent_again() {
    let bench = Bench::new(&[]);
    let read = bench.begin("block", "read", CallOptions::new());
    let unread = bench.write("unread");
    bench.signal(Signal::KILL);
    failure(read.join().unwrap(), Unknown, ConnectionLost, &[]);
    unread.join().unwrap().unwrap();
    assert_eq!((bench.rig.runs("read"), bench.rig.runs("unread")), (1, 1));
    assert_eq!((bench.client.counters().resends, bench.client.counters().replays), (1, 0));
}

#[test]
fn an_unread_call_with_no_attempt_left_is_not_sent() {
    let bench = Bench::with(&[], |builder| builder.attempts(1));
    bench.stop_reading();
    let calls = [bench.write("k"), bench.write("k")];
    bench.signal(Signal::KILL);
    for call in calls {
        failure(call.join().unwrap(), NotSent, ConnectionLost, &[]);
    }
    bench.assert_serves("next");
    assert_eq!(bench.rig.runs("k"), 0);
}

#[test]
fn a_half_written_frame_that_nobody_read_is_sent_again() {
    let bench = Bench::new(&[]);
    bench.stop_reading();
    let call = bench.write_half("k", CallOptions::new());
    bench.signal(Signal::KILL);
    call.join().unwrap().unwrap();
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (1, 2));
}

#[test]
fn there_is_no_proof_while_an_escaped_grandchild_can_read() {
    let rig = Rig::new(&["--first-starts", "1"]).with_held("grandchild-reads", "grandchild");
    let bench = Bench::on(rig, |builder| builder);
    bench.stop_reading();
    let call = bench.write("k");
    bench.signal(Signal::KILL);
    failure(call.join().unwrap(), Unknown, ConnectionLost, &[]);
    assert_eq!(bench.rig.runs("k"), 0);
    bench.rig.release("grandchild");
    bench.await_runs("k", 1);
}

#[test]
fn an_oversize_reply_is_not_blamed_on_a_call_that_was_never_read() {
    let bench = Bench::with(&[], |builder| builder.max_message_size(4096));
    let arguments = json!({ "key": "big", "until": bench.rig.path("go"), "fault": "endless-line" });
    let big = bench.spawn("block", arguments, CallOptions::new());
    bench.await_runs("big", 1);
    let unread = bench.write("unread");
    bench.rig.release("go");
    failure(big.join().unwrap(), Unknown, TooLarge, &["4096 bytes"]);
    unread.join().unwrap().unwrap();
    assert_eq!(bench.rig.runs("unread"), 1);
}

#[test]
fn a_server_may_open_its_stdin_again_only_to_read() {
    use std::os::unix::fs::PermissionsExt;

    let bench = Bench::new(&[]);
    bench.assert_serves("k");
    let stdin = std::fs::metadata(format!("/proc/{}/fd/0", bench.rig.starts()[0])).unwrap();
    assert_eq!(stdin.permissions().mode() & 0o777, 0o400);
}
