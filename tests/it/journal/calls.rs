//! A call with a key, for each state that the key can be in.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, InvalidInput, Server, Timeout, Unresolved};
use steadfast::journal::Resolution;
use steadfast::mcp::TrustHints;
use steadfast::{CancelToken, Process};

use super::*;
use crate::http::mock::{self, Mock};
use crate::library::{Bench, failure};
use crate::mcp_protocol::stage::ERAS;
use crate::mcp_protocol::tasks::{status, with_tasks};
use crate::support::{Kind, eventually};

fn serverless() -> Client {
    Client::builder(Process::new("no-such-program")).build()
}

#[test]
fn a_stored_result_or_error_needs_no_server() {
    let bench = Bench::new(&[]);
    for client in [&bench.client, &serverless()] {
        let (journal, refused) = (open(&bench.rig), json!({ "fault": "rpc-error" }));
        assert_eq!(charge(&journal, client, "a").unwrap().text(), "charge a");
        let outcome = journal.call_tool(client, "b", "charge", refused);
        let error = failure(outcome, Answered, Server, &["told to refuse"]);
        assert_eq!(error.rpc().unwrap().code, -32000);
    }
    assert_eq!(bench.received("tools/call"), 2);
}

#[test]
fn a_key_that_was_not_sent_runs_the_next_time() {
    let bench = Bench::new(&[]);
    let journal = open(&bench.rig);
    assert_eq!(charge(&journal, &serverless(), "k").unwrap_err().delivery(), NotSent);
    assert_eq!(state(&journal, "k"), Some(KeyState::NotSent));
    charge(&journal, &bench.client, "k").unwrap();
}

#[test]
fn a_key_is_for_one_call_however_its_arguments_are_spelled() {
    let bench = Bench::new(&[]);
    let journal = open(&bench.rig);
    let call = |key: &str, tool, arguments: &str| {
        let arguments: &serde_json::value::RawValue = serde_json::from_str(arguments).unwrap();
        journal.call_tool(&bench.client, key, tool, arguments)
    };
    let original = r#"{"a":"é","b":[{"c":12345678901234567890123}]}"#;
    call("k", "charge", original).unwrap();
    call("k", "charge", r#"{ "b": [ { "c": 12345678901234567890123 } ], "a": "\u00e9" }"#).unwrap();
    failure(call("k", "put", original), NotSent, InvalidInput, &["another tool"]);
    let other = original.replace("123}", "124}");
    failure(call("k", "charge", &other), NotSent, InvalidInput, &["other arguments"]);
    for key in ["", &"k".repeat(1025)] {
        failure(call(key, "charge", "{}"), NotSent, InvalidInput, &["1024 bytes"]);
    }
    assert_eq!(bench.received("tools/call"), 1);
}

#[test]
fn a_key_is_for_one_server_if_that_has_a_name() {
    let bench = Bench::with(&[], |builder| builder.name("shop"));
    let journal = open(&bench.rig);
    let named = |name: &str| Client::builder(Process::new("no-such-program")).name(name).build();
    charge(&journal, &bench.client, "k").unwrap();
    failure(charge(&journal, &named("bank"), "k"), NotSent, InvalidInput, &["server"]);
    charge(&journal, &named("shop"), "k").unwrap();
}

#[test]
fn an_unknown_key_is_parked_until_it_is_resolved_and_is_never_pruned() {
    let bench = Bench::new(&[]);
    let journal = open(&bench.rig);
    let call = |key| journal.call_tool(&bench.client, key, "put", crashing(key));
    for key in ["ran", "not"] {
        failure(call(key), Unknown, ConnectionLost, &[]);
        failure(call(key), Unknown, Unresolved, &[key]);
    }
    charge(&journal, &bench.client, "done").unwrap();
    assert_eq!(journal.prune(Duration::from_secs(3600)).unwrap(), 0);
    assert_eq!(journal.prune(Duration::ZERO).unwrap(), 1);

    journal.resolve("ran", Resolution::Ran).unwrap();
    journal.resolve("not", Resolution::NotRun).unwrap();
    assert!(call("ran").unwrap().text().contains("has run"));
    assert_eq!(call("not").unwrap().text(), "put not");
    assert_eq!([bench.rig.runs("ran"), bench.rig.runs("not")], [1, 2]);
    failure(journal.resolve("ran", Resolution::NotRun), NotSent, InvalidInput, &["its answer"]);
    failure(journal.resolve("done", Resolution::Ran), NotSent, InvalidInput, &["not in the"]);
}

#[test]
fn an_unknown_key_is_replayed_if_that_is_safe_and_stays_unknown_if_the_replay_is_not_sent() {
    let bench = Bench::with(&[], |it| it.attempts(1).trust_hints(TrustHints::ReadOnly));
    let (journal, plain) = (open(&bench.rig), CallOptions::new());
    for (tool, options) in [("read", &plain), ("put", &plain.clone().idempotent(true))] {
        let call = |client| journal.call_tool_with(client, tool, tool, crashing(tool), options);
        assert_eq!(call(&bench.client).unwrap_err().delivery(), Unknown);
        let serverless = serverless();
        assert_eq!(call(&serverless).unwrap_err().delivery(), Unknown);
        assert_eq!(state(&journal, tool), Some(KeyState::Unknown));
        call(&bench.client).unwrap();
    }
}

#[test]
fn the_idempotency_argument_outlasts_the_process_and_covers_only_runs_that_had_it() {
    let keyed = Bench::with(&[], |it| it.attempts(1).idempotency_argument("charge", "key"));
    let unkeyed = Bench::new(&[]);
    let call = |bench: &Bench, key| {
        let arguments = json!({ "fault": "crash-after", "times": 1 });
        open(&keyed.rig).call_tool(&bench.client, key, "charge", arguments)
    };
    call(&keyed, "a").unwrap_err();
    call(&keyed, "a").unwrap();
    let sent = open(&keyed.rig).entry("a").unwrap().unwrap().idempotency_key.unwrap();
    assert_eq!(keyed.rig.runs(&sent), 2);

    call(&unkeyed, "b").unwrap_err();
    failure(call(&keyed, "b"), Unknown, Unresolved, &[]);
}

#[test]
fn callers_of_a_running_key_wait_for_its_outcome() {
    let bench = Bench::new(&[]);
    let arguments = json!({ "key": "k", "until": bench.rig.path("go") });
    let call =
        |options| open(&bench.rig).call_tool_with(&bench.client, "k", "hold", &arguments, &options);
    thread::scope(|scope| {
        let callers: Vec<_> = (0..8).map(|_| scope.spawn(|| call(CallOptions::new()))).collect();
        bench.await_runs("k", 1);
        assert_eq!(state(&open(&bench.rig), "k"), Some(KeyState::Running));
        for millis in [0, 50] {
            let hasty = CallOptions::new().timeout(Duration::from_millis(millis));
            failure(call(hasty), Unknown, Timeout, &[]);
        }
        bench.rig.release("go");
        callers.into_iter().for_each(|it| assert_eq!(it.join().unwrap().unwrap().text(), "hold k"));
    });
    assert_eq!(bench.rig.runs("k"), 1);
}

#[test]
fn a_late_reply_settles_its_key_though_nobody_holds_the_error() {
    let (bench, token) = (Bench::new(&[]), CancelToken::new());
    let (journal, options) = (open(&bench.rig), CallOptions::new().cancel_token(&token));
    let arguments = json!({ "key": "k", "until": bench.rig.path("go") });
    thread::scope(|scope| {
        scope.spawn(|| {
            journal.call_tool_with(&bench.client, "k", "hold", &arguments, &options).is_ok()
        });
        bench.await_runs("k", 1);
        token.cancel();
    });
    assert_eq!(state(&journal, "k"), Some(KeyState::Unknown));
    bench.rig.release("go");
    eventually("it is settled", || state(&journal, "k") == Some(KeyState::Answered));
    assert_eq!(bench.rig.details(Kind::Run), ["hold k"]);
}

#[test]
fn it_works_over_http() {
    let (rig, mock) = (Rig::new(&[]), Mock::new(mock::Kind::Modern, |_| {}));
    (0..2).for_each(|_| assert_eq!(charge(&open(&rig), &mock.client(), "k").unwrap().text(), "k"));
    assert_eq!(mock.ledger(), ["k"]);
}

#[test]
fn another_client_collects_the_task_of_an_unknown_key() {
    for version in ERAS {
        let (rig, is_done) = (Rig::new(&[]), Arc::new(AtomicBool::new(false)));
        let seen = is_done.clone();
        let stage = with_tasks(version, move |_| {
            status(if seen.load(SeqCst) { "completed" } else { "working" })
        });
        let call = |client| open(&rig).call_tool(client, "k", "slow", ());
        let [first, second] = [(); 2].map(|()| stage.builder().tasks(true).build());
        thread::scope(|scope| {
            let call = scope.spawn(|| call(&first));
            stage.nth("tasks/get", 0);
            first.shutdown();
            assert_eq!(call.join().unwrap().unwrap_err().task_id(), Some("t1"));
        });
        is_done.store(true, SeqCst);
        assert_eq!(call(&second).unwrap().text(), "done");
        assert_eq!(stage.seen("tools/call").len(), 1);
    }
}

#[test]
fn an_error_in_answer_to_a_replay_leaves_the_doubt_and_a_callers_own_key_is_not_shadowed() {
    use crate::mcp_protocol::stage::{Act, LEGACY, Stage};
    let rig = Rig::new(&[]);
    let stage = Stage::on(LEGACY, "tools/call", |it| {
        if it.server == 1 { Act::Crash } else { Act::Fail(-32000) }
    });
    let (journal, client) =
        (open(&rig), stage.builder().attempts(1).idempotency_argument("charge", "key").build());
    assert_eq!(
        [(); 2].map(|()| charge(&journal, &client, "k").unwrap_err().delivery()),
        [Unknown, Answered]
    );
    let entry = journal.entry("k").unwrap().unwrap();
    assert_eq!((entry.state, entry.idempotency_key), (KeyState::Unknown, None));
}

#[test]
fn a_tools_error_after_a_replay_leaves_the_doubt_whether_this_call_or_the_next_replays() {
    use crate::mcp_protocol::stage::{Act, LEGACY, Stage};
    for (attempts, calls) in [(1, 2), (2, 1)] {
        let stage = Stage::on(LEGACY, "tools/call", |it| match it.server {
            1 => Act::Crash,
            _ => Act::Reply(json!({ "content": [], "isError": true })),
        });
        let rig = Rig::new(&[]);
        let journal = open(&rig);
        let client =
            stage.builder().attempts(attempts).idempotency_argument("charge", "key").build();
        let last =
            Vec::from_iter((0..calls).map(|_| charge(&journal, &client, "k"))).pop().unwrap();
        assert!(last.unwrap().is_error());
        assert_eq!(state(&journal, "k"), Some(KeyState::Unknown));
        assert!(charge(&journal, &client, "first try").unwrap().is_error());
        assert_eq!(state(&journal, "first try"), Some(KeyState::Answered));
    }
}
