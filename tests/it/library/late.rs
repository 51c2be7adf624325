//! What an error can still learn after its call has timed out or was cancelled.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use steadfast::Delivery::{Answered, Unknown};
use steadfast::ErrorKind::{ConnectionLost, InvalidReply, Server, Timeout};
use steadfast::{CallOptions, CancelToken, Error, Event};

use super::bench::{Bench, Outcome, failure, time_out};
use crate::mcp_protocol::stage::next;
use crate::support::PATIENCE;

fn held(bench: &Bench, fault: Option<&str>) -> Error {
    let arguments = json!({ "key": "k", "until": bench.rig.path("go"), "fault": fault });
    bench.client.start().unwrap();
    let error = time_out(&bench.client, "hold", arguments);
    bench.await_runs("k", 1);
    error
}

fn last_word(error: &Error) -> Outcome {
    error.late_reply(PATIENCE).expect("the last word")
}

#[test]
fn a_receipt_that_comes_after_the_timeout_reaches_every_clone_of_the_error() {
    for era in ["legacy", "modern"] {
        let bench = Bench::with(&["--era", era], |builder| builder.name("shop"));
        let error = held(&bench, None);
        assert_eq!((error.server(), error.operation()), ("shop", "tool hold"));
        assert!(error.may_still_take_effect() && error.late_reply::<()>(Duration::ZERO).is_none());
        bench.rig.release("go");
        for error in [&error.clone(), &error] {
            assert_eq!(last_word(error).unwrap().text(), "hold k");
        }
        let call = next(&bench.events, |event| match event {
            Event::LateReply { call_id, .. } => Some(*call_id),
            _ => None,
        });
        assert_eq!(Some(call), error.call_id());
        failure(error.late_reply::<u8>(PATIENCE).unwrap(), Answered, InvalidReply, &[]);
    }
}

#[test]
fn a_cancelled_call_hears_its_reply_too() {
    let (bench, token) = (Bench::new(&[]), CancelToken::new());
    let call = bench.begin("hold", "k", CallOptions::new().cancel_token(&token));
    token.cancel();
    let error = call.join().unwrap().unwrap_err();
    bench.rig.release("k");
    assert_eq!(last_word(&error).unwrap().text(), "hold k");
}

#[test]
fn a_late_error_is_an_answer_with_the_names_of_its_call() {
    let bench = Bench::new(&[]);
    let error = held(&bench, Some("rpc-error"));
    bench.rig.release("go");
    let late = failure(last_word(&error), Answered, Server, &["tool hold", "told to refuse"]);
    assert_eq!((late.call_id(), late.may_still_take_effect()), (error.call_id(), false));
}

#[test]
#[cfg(target_os = "linux")]
fn once_a_local_server_is_reaped_its_calls_can_no_longer_take_effect() {
    let bench = Bench::new(&[]);
    let error = held(&bench, None);
    bench.signal(Signal::KILL);
    assert!(!failure(last_word(&error), Unknown, ConnectionLost, &[]).may_still_take_effect());

    let crashed = failure(bench.faulty("charge", "c", "crash-after"), Unknown, ConnectionLost, &[]);
    assert!(!crashed.may_still_take_effect());
    failure(crashed.late_reply::<()>(Duration::ZERO).unwrap(), Unknown, ConnectionLost, &[]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_timed_out_unread_is_cleared_when_its_server_dies() {
    let bench = Bench::new(&[]);
    bench.stop_reading();
    let error = time_out(&bench.client, "charge", json!({ "key": "k" }));
    bench.signal(Signal::KILL);
    failure(last_word(&error), steadfast::Delivery::NotSent, ConnectionLost, &[]);
    assert_eq!(bench.rig.runs("k"), 0);
}

#[test]
fn beyond_the_limit_the_oldest_record_ends() {
    let bench = Bench::with(&[], |builder| builder.health_interval(None));
    let abandon = |number: usize| {
        let (key, token) = (number.to_string(), CancelToken::new());
        let options = CallOptions::new().cancel_token(&token);
        let call = bench.spawn("read", json!({ "key": key, "fault": "hang" }), options);
        (token, call)
    };
    let calls: Vec<_> = (0..1025).map(abandon).collect();
    crate::support::eventually("all have run", || bench.received("tools/call") == calls.len());
    let cancel = |(token, call): (CancelToken, std::thread::JoinHandle<Outcome>)| {
        token.cancel();
        call.join().unwrap().unwrap_err()
    };
    let errors: Vec<_> = calls.into_iter().map(cancel).collect();
    let mut ended = errors.iter().filter_map(|it| it.late_reply::<()>(Duration::ZERO));
    assert!(failure(ended.next().unwrap(), Unknown, Timeout, &[]).may_still_take_effect());
    assert!(ended.next().is_none());
}

#[test]
fn a_call_can_still_take_effect_while_a_process_outside_the_group_can_read_it() {
    let bench =
        Bench::on(crate::support::Rig::new(&[]).with_held("grandchild-reads", "go"), |it| it);
    bench.stop_reading();
    let call = bench.write("k");
    bench.signal(Signal::KILL);
    assert!(failure(call.join().unwrap(), Unknown, ConnectionLost, &[]).may_still_take_effect());
}
