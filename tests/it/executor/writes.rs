//! Every answer to `process/write`, and no answer at all.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{Cancelled, ConnectionLost, StillStarting, Timeout};
use steadfast::{CallOptions, CancelToken, Error, Request, mcp};

use super::scripted::{Cue, Scripted};
use super::{running, staged};
use crate::library::{Bench, failure, time_out};
use crate::support::{Kind, eventually};

type Call = JoinHandle<Result<mcp::ToolResult, Error>>;

/// More than one write can carry.
fn large(bench: &Bench, key: &str) -> Call {
    let arguments = json!({ "key": key, "padding": "x".repeat(1 << 20) });
    bench.spawn("charge", arguments, CallOptions::new())
}

fn await_writes(executor: &Scripted, more: usize) {
    let wanted = executor.received("process/write").len() + more;
    eventually("it is written again", || executor.received("process/write").len() >= wanted);
}

/// Returns once the caller has left a write whose answer is still held.
fn leave_unacknowledged(executor: &Scripted, bench: &Bench, answer: &'static str) {
    executor.cue([Cue { held: true, ..Cue::answer(answer) }]);
    let token = CancelToken::new();
    let call =
        bench.spawn("charge", json!({ "key": "left" }), CallOptions::new().cancel_token(&token));
    executor.await_held();
    token.cancel();
    let outcome = call.join().unwrap();
    // If it was written, its reply may have come without the acknowledgement.
    if answer != "accepted" || outcome.is_err() {
        failure(outcome, Unknown, Cancelled, &[]);
    }
}

#[test]
fn a_burst_during_warm_up_runs_once_each_on_the_first_server() {
    let (executor, bench) = staged(&[], |builder| builder);
    // The handshake's two messages, and then every call, are turned away before they are taken.
    executor.cue((0..34).flat_map(|_| ["starting", "starting", "accepted"]).map(Cue::answer));
    let call = |key: usize| bench.spawn("charge", json!({ "key": key }), CallOptions::new());
    let calls: Vec<_> = (0..32).map(call).collect();
    for (key, call) in calls.into_iter().enumerate() {
        assert_eq!(call.join().unwrap().unwrap().text(), format!("charge {key}"));
        assert_eq!(bench.rig.runs(&key.to_string()), 1);
    }
    assert_eq!(bench.rig.details(Kind::Method)[..2], ["initialize", "notifications/initialized"]);
    assert!(executor.script().cues.is_empty());
    let counters = bench.client.counters();
    assert_eq!((counters.starts, counters.faults, counters.resends), (1, 0, 0));
}

#[test]
fn no_call_overtakes_one_that_was_turned_away() {
    let (executor, bench) = running();
    executor.script().starting = true;
    let early = bench.spawn("charge", json!({ "key": "early" }), CallOptions::new());
    await_writes(&executor, 2);
    let late: Vec<_> = (0..8).map(|_| bench.spawn("read", json!({}), CallOptions::new())).collect();
    eventually("all are in flight", || bench.client.in_flight() == 9);
    executor.script().starting = false;
    late.into_iter().chain([early]).for_each(|call| drop(call.join().unwrap().unwrap()));
    assert_eq!(bench.rig.details(Kind::Run)[1], "charge early");
}

#[test]
fn frames_of_several_writes_do_not_interleave() {
    let (executor, bench) = running();
    executor.cue((0..6).flat_map(|_| ["starting", "accepted"]).map(Cue::answer));
    let calls = ["a", "b", "c"].map(|key| (key, large(&bench, key)));
    for (key, call) in calls {
        assert_eq!(call.join().unwrap().unwrap().text(), format!("charge {key}"));
        assert_eq!(bench.rig.runs(key), 1);
    }
    assert!(executor.script().cues.is_empty());
    assert_eq!(bench.client.epoch(), 1);
}

#[test]
fn starting_past_the_grace_is_not_sent_and_no_crash() {
    let (executor, bench) = running();
    executor.script().starting = true;
    failure(bench.call("charge", "early"), NotSent, StillStarting, &["still starting"]);
    executor.script().starting = false;
    bench.assert_serves("later");
    assert_eq!((bench.rig.runs("early"), bench.client.counters().faults), (0, 0));
}

#[test]
fn a_handshake_outlasts_the_grace_that_a_call_has() {
    let (executor, bench) = staged(&[], |builder| builder.attempts(1));
    // They are 25 ms apart, and so last over 5 s.
    executor.cue((0..220).map(|_| Cue::answer("starting")));
    bench.assert_serves("first");
    assert!(executor.script().cues.is_empty());
    assert_eq!(executor.received("process/start").len(), 1);
}

#[test]
fn a_process_that_never_gets_ready_says_so() {
    let (executor, bench) =
        staged(&[], |builder| builder.attempts(1).start_timeout(Duration::from_secs(10)));
    executor.script().starting = true;
    let error = bench.call("charge", "early").unwrap_err();
    assert_eq!(error.delivery(), NotSent);
    assert!(error.to_string().contains("process is still starting"), "{error}");
    assert!(bench.rig.details(Kind::Method).is_empty());
}

#[test]
fn a_broken_pipe_is_sent_again_to_a_new_server() {
    for status in ["stdinClosed", "unknownProcess"] {
        let (executor, bench) = running();
        executor.cue([Cue::answer(status)]);
        bench.assert_serves("pay");
        let counters = bench.client.counters();
        assert_eq!((counters.starts, counters.resends, counters.replays), (2, 1, 0));
        assert_eq!(bench.rig.survivors(), bench.rig.starts()[1..]);
    }
}

#[test]
fn a_broken_pipe_is_not_sent_only_before_the_first_accepted_write() {
    for status in ["stdinClosed", "unknownProcess"] {
        let (executor, bench) = staged(&[], |builder| builder.attempts(1));
        bench.assert_serves("first");
        executor.cue([Cue::answer(status)]);
        failure(bench.call("charge", "none"), NotSent, ConnectionLost, &["broken pipe"]);

        bench.assert_serves("second");
        executor.cue(["accepted", status].map(Cue::answer));
        failure(large(&bench, "half").join().unwrap(), Unknown, ConnectionLost, &["broken pipe"]);
        bench.assert_serves("third");
        assert_eq!((bench.rig.runs("none"), bench.rig.runs("half")), (0, 0));
    }
}

#[test]
fn any_other_answer_is_unknown_and_ends_the_epoch() {
    for (answer, text) in [("error", "out of ink"), ("paused", "unknown status \"paused\"")] {
        for written in [false, true] {
            let (executor, bench) = running();
            executor.cue([Cue { written, answer, held: true }]);
            let arguments = json!({ "key": "pay", "fault": "hang" });
            let call = bench.spawn("charge", arguments, CallOptions::new());
            executor.await_held();
            bench.await_runs("pay", written.into());
            executor.release();
            failure(call.join().unwrap(), Unknown, ConnectionLost, &[text]);
            bench.assert_serves("next");
            assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (2, written.into()));
        }
    }
}

#[test]
fn a_write_that_the_executor_does_not_survive_is_unknown_as_an_orphan_runs_it() {
    let (executor, bench) = running();
    executor.cue([Cue { written: true, ..Cue::answer("vanish") }]);
    failure(bench.call("charge", "pay"), Unknown, ConnectionLost, &["the executor"]);
    bench.await_runs("pay", 1);
    bench.assert_serves("next");
    assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (2, 1));
}

#[test]
fn a_late_acknowledgement_leaves_other_calls_alone() {
    for (answer, runs) in [("accepted", 1), ("starting", 0)] {
        let (executor, bench) = running();
        let bystander = bench.begin("hold", "bystander", CallOptions::new());
        leave_unacknowledged(&executor, &bench, answer);

        let brief = CallOptions::new().timeout(Duration::from_millis(50));
        failure(bench.call_with("charge", "behind", &brief), NotSent, Timeout, &[]);
        executor.release();
        bench.assert_serves("next");
        bench.rig.release("bystander");
        bystander.join().unwrap().unwrap();
        assert_eq!((bench.rig.runs("left"), bench.rig.runs("behind")), (runs, 0));
        assert_eq!(bench.client.epoch(), 1);
    }
}

#[test]
fn a_deadline_before_the_acknowledgement_is_unknown() {
    let (executor, bench) = running();
    executor.cue([Cue { held: true, ..Cue::answer("accepted") }]);
    time_out(&bench.client, "charge", json!({ "key": "pay", "fault": "hang" }));
    executor.await_held();
    executor.release();
    bench.assert_serves("next");
    assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (1, 1));
}

#[test]
fn a_late_broken_pipe_starts_a_recovery() {
    let (executor, bench) = running();
    leave_unacknowledged(&executor, &bench, "stdinClosed");
    executor.release();
    bench.assert_serves("next");
    assert_eq!((bench.client.epoch(), bench.rig.runs("left")), (2, 0));
}

#[test]
fn a_notification_that_was_reported_written_is_not_lost_to_a_late_refusal() {
    let (executor, bench) = running();
    executor.cue([Cue { held: true, ..Cue::answer("starting") }, Cue::answer("starting")]);
    let token = CancelToken::new();
    thread::scope(|scope| {
        scope.spawn(|| (executor.await_held(), token.cancel()));
        let (options, note) = (CallOptions::new().cancel_token(&token), Request::new("note"));
        bench.client.run("note", &options, |attempt| attempt.notify(&note)).unwrap();
    });
    executor.release();
    bench.assert_serves("next");
    assert!(bench.rig.details(Kind::Method).ends_with(&["note".into(), "tools/call".into()]));
    assert_eq!((bench.received("note"), bench.client.epoch()), (1, 1));
}

#[test]
fn a_write_that_is_never_acknowledged_ends_the_epoch() {
    let (executor, bench) = staged(&[], |builder| builder.start_timeout(Duration::from_secs(10)));
    bench.assert_serves("first");
    executor.cue([Cue { held: true, ..Cue::answer("starting") }]);
    failure(bench.call("charge", "pay"), Unknown, ConnectionLost, &["did not answer in time"]);
    bench.assert_serves("next");
    assert_eq!((bench.client.epoch(), bench.rig.runs("pay")), (2, 0));
}
