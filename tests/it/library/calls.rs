//! Calls to a server that stays up: concurrency, the limit, deadlines, errors and payloads.

use std::collections::BTreeMap;
use std::thread;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent};
use steadfast::ErrorKind::{InvalidReply, InvalidRequest, Server, Timeout};
use steadfast::{CallOptions, Request, RpcError};

use super::bench::{Bench, briefly, failure, time_out};
use crate::support::{Kind, eventually};

#[test]
fn replies_reach_their_own_callers_in_any_order() {
    let bench = Bench::new(&[]);
    let calls = ["a", "b", "c", "d"].map(|key| (key, bench.begin("hold", key, CallOptions::new())));
    assert_eq!(bench.client.in_flight(), 4);
    for (key, call) in calls.into_iter().rev() {
        bench.rig.release(key);
        assert_eq!(call.join().unwrap().unwrap().text(), format!("hold {key}"));
    }
    assert_eq!((bench.client.in_flight(), bench.rig.starts().len()), (0, 1));
}

#[test]
fn calls_beyond_the_limit_wait_and_one_that_gives_up_never_runs() {
    let bench = Bench::with(&[], |builder| builder.max_in_flight(2));
    let held = ["a", "b"].map(|key| bench.begin("hold", key, CallOptions::new()));
    let queued = [(); 8].map(|()| bench.spawn("sleep", json!({ "ms": 5 }), CallOptions::new()));
    failure(bench.call_with("charge", "late", &briefly()), NotSent, Timeout, &["its turn"]);
    ["a", "b"].into_iter().for_each(|key| bench.rig.release(key));
    held.into_iter().chain(queued).for_each(|call| _ = call.join().unwrap().unwrap());
    assert_eq!((bench.rig.peak(), bench.rig.runs("late")), (2, 0));
}

#[test]
fn a_call_that_times_out_behind_a_blocked_write_never_runs() {
    let bench = Bench::new(&[]);
    bench.stop_reading();
    let blocked = bench.write_half("large", CallOptions::new());
    failure(bench.call_with("charge", "late", &briefly()), NotSent, Timeout, &[]);
    bench.rig.release("reading");
    blocked.join().unwrap().unwrap();
    bench.assert_serves("next");
    assert_eq!((bench.rig.runs("late"), bench.client.epoch()), (0, 1));
}

#[test]
fn a_timeout_sends_a_notice_drops_the_late_reply_and_spares_other_calls() {
    let bench = Bench::new(&[]);
    let other = bench.begin("hold", "other", CallOptions::new());
    time_out(&bench.client, "hold", json!({ "until": bench.rig.path("late") }));
    eventually("the notice is read", || bench.rig.details(Kind::Cancel).len() == 1);
    bench.rig.release("late");
    eventually("the late reply is skipped", || bench.client.counters().skipped == 1);
    bench.rig.release("other");
    assert_eq!(other.join().unwrap().unwrap().text(), "hold other");
}

#[test]
fn an_answer_is_final_even_if_it_is_an_error() {
    let bench = Bench::with(&[], |builder| builder.idempotent_tools(["read"]).name("books"));
    let parts = ["books: tool read", "told to refuse"];
    let error = failure(bench.faulty("read", "refused", "rpc-error"), Answered, Server, &parts);
    assert_eq!(error.rpc().unwrap().code, -32000);
    failure(bench.faulty("read", "odd", "malformed"), Answered, InvalidReply, &[]);
    assert!(bench.call("fail", "failed").unwrap().is_error());
    assert_eq!(["refused", "odd", "failed"].map(|key| bench.rig.runs(key)), [1; 3]);
}

#[test]
fn any_request_can_be_sent_raw() {
    let client = &Bench::new(&[]).client;
    assert_eq!(client.request(Request::new("ping")).unwrap().get(), "{}");
    let error = failure(client.request(Request::new("no/such")), Answered, Server, &["no/such"]);
    assert_eq!(error.rpc().unwrap().code, RpcError::METHOD_NOT_FOUND);
}

#[test]
fn arguments_that_are_no_object_are_refused() {
    let bench = Bench::new(&[]);
    failure(bench.client.call_tool("echo", [1, 2]), NotSent, InvalidRequest, &["object"]);
    let unserializable = BTreeMap::from([((1, 2), 3)]);
    failure(bench.client.call_tool("echo", unserializable), NotSent, InvalidRequest, &["key"]);
    assert_eq!(bench.received("tools/call"), 0);
}

#[test]
fn the_servers_ping_is_answered_during_the_handshake_and_during_a_call() {
    let bench = Bench::new(&["--fault", "handshake-ping"]);
    bench.faulty("read", "k", "ping").unwrap();
    assert_eq!(bench.rig.details(Kind::Pong), ["0", "1"]);
}

#[test]
fn numbers_and_text_pass_through_as_written() {
    let text = r#"{"z":123456789012345678901234567890,"a":[1.10,1e400,-0.0],"s":"é\u00e9\ud83d\ude00😀\u0000\n\"$(x)"}"#;
    for era in ["legacy", "modern"] {
        let arguments: &RawValue = serde_json::from_str(text).unwrap();
        let result = Bench::new(&["--era", era]).client.call_tool("echo", arguments).unwrap();
        assert_eq!(result.structured::<Box<RawValue>>().unwrap().get(), text);
    }
}

#[test]
fn line_breaks_between_tokens_do_not_split_a_message() {
    let arguments: &RawValue = serde_json::from_str("{\r\n  \"a\": \"b\\n\"\n}").unwrap();
    let result = Bench::new(&[]).client.call_tool("echo", arguments).unwrap();
    assert_eq!(result.structured::<Value>().unwrap(), json!({ "a": "b\n" }));
}

#[test]
fn large_messages_in_both_directions_neither_mix_nor_deadlock() {
    let client = &Bench::new(&[]).client;
    thread::scope(|scope| {
        for letter in ["a", "b", "c", "d"] {
            scope.spawn(move || {
                let arguments = json!({ "text": letter.repeat(1 << 20) });
                let echo: Value =
                    client.call_tool("echo", &arguments).unwrap().structured().unwrap();
                assert!(echo == arguments);
            });
        }
    });
}
