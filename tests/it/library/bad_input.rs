//! What a server should not send, and the limits on messages.

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::{InvalidReply, TooLarge};
use steadfast::Event;

use super::bench::{Bench, failure, time_out};

/// All that was skipped before the reply to one more call.
fn skipped(bench: &Bench) -> String {
    bench.assert_serves("next");
    assert_eq!(bench.client.epoch(), 1);
    let what = |event| if let Event::Skipped { what, .. } = event { Some(what) } else { None };
    bench.events.try_iter().filter_map(what).collect()
}

#[test]
fn noise_and_stray_replies_are_skipped_and_reported() {
    for (flag, fault, report) in [
        ("--fault", "banner", "The fault server is ready."),
        ("--fault", "invalid-utf8", "\u{fffd}"),
        ("--call-fault", "glued-noise", "still busy..."),
        ("--call-fault", "unknown-id", "987654321987"),
        ("--call-fault", "reply-twice", "not pending"),
    ] {
        let bench = Bench::new(&[flag, fault]);
        bench.assert_serves("k");
        let skipped = skipped(&bench);
        assert!(skipped.contains(report), "{fault}: {skipped}");
    }
}

#[test]
fn an_id_echoed_as_a_string_is_accepted() {
    let bench = Bench::new(&["--call-fault", "string-id"]);
    bench.assert_serves("k");
    assert_eq!(skipped(&bench), "");
}

#[test]
fn a_reply_with_the_wrong_id_settles_no_call() {
    let bench = Bench::new(&[]);
    time_out(&bench.client, "charge", json!({ "fault": "wrong-id" }));
    assert!(skipped(&bench).contains("987654321987"));
}

#[test]
fn a_damaged_or_too_deep_reply_fails_its_call_alone() {
    let bench = Bench::with(&[], |builder| builder.idempotent_tools(["read"]));
    failure(bench.faulty("read", "k", "invalid-utf8-reply"), Answered, InvalidReply, &["UTF-8"]);
    bench.faulty("read", "k", "deep=125").unwrap();
    for fault in ["deep=126", "deep=200000"] {
        failure(bench.faulty("read", "k", fault), Answered, TooLarge, &["limit of 128"]);
    }
    assert_eq!((bench.rig.runs("k"), bench.client.epoch()), (4, 1));
}

#[test]
fn an_oversize_reply_names_the_limit_and_is_not_replayed() {
    let bench =
        Bench::with(&[], |builder| builder.max_message_size(4096).idempotent_tools(["read"]));
    for fault in ["big=4097", "endless-line"] {
        bench.faulty("read", "fits", "big=4096").unwrap();
        failure(bench.faulty("read", fault, fault), Unknown, TooLarge, &["4096 bytes"]);
        assert_eq!(bench.rig.runs(fault), 1);
    }
}

#[test]
fn a_request_past_a_limit_is_not_sent_and_costs_no_server() {
    let bench = Bench::with(&[], |builder| builder.max_message_size(4096));
    let deep = (0..128).fold(Value::Null, |inner, _| json!([inner]));
    for (value, limit) in [(json!("x".repeat(4096)), "4096 bytes"), (deep, "limit of 128")] {
        failure(bench.client.call_tool("echo", json!({ "v": value })), NotSent, TooLarge, &[limit]);
    }
    assert_eq!((skipped(&bench).as_str(), bench.received("tools/call")), ("", 1));
}
