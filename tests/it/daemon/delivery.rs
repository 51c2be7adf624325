//! What a caller is told about a shared MCP server's calls, and how often they ran.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use steadfast::{CallOptions, CancelToken};

use super::*;
use crate::cli::driver::run;
use crate::http::mock::{self, Mock};
use crate::support::Kind;

type Call = JoinHandle<Result<mcp::ToolResult, Error>>;

/// A call that has the server's turn until the rig releases `go`.
fn occupy(client: mcp::Client, rig: &Rig, options: CallOptions) -> Call {
    let arguments = json!({ "key": "first", "until": rig.path("go") });
    let call = thread::spawn(move || client.call_tool_with("hold", arguments, &options));
    eventually("the first call runs", || rig.runs("first") == 1);
    call
}

fn within(seconds: u64) -> CallOptions {
    CallOptions::new().timeout(Duration::from_secs(seconds))
}

fn started(home: &Home, rig: &Rig) -> mcp::Client {
    let client = home.client(rig);
    client.start().unwrap();
    client
}

#[test]
fn an_error_is_the_same_as_without_the_daemon_and_retries_do_not_multiply() {
    for (flags, tool, fault, runs) in [
        ("", "charge", "crash-after", 1),
        ("", "read", "crash-after", 3),
        ("--era modern", "read", "crash-after", 3),
        ("", "read", "rpc-error", 1),
        ("", "read", "invalid-utf8-reply", 1),
        ("", "read", "big=100000", 1),
        ("--era modern --fault exit-on-start", "read", "hang", 0),
    ] {
        let home = Home::new();
        let [directly, shared] = [false, true].map(|is_shared| {
            let rig = Rig::new(&flags.split_whitespace().collect::<Vec<_>>());
            let builder = direct(&rig).idempotent_tools(["read"]).max_message_size(50_000);
            let builder = builder.era(flags.contains("modern").then_some(mcp::Era::Modern));
            let client = if is_shared { builder.daemon(home.daemon()) } else { builder }.build();
            let error = client.call_tool(tool, json!({ "key": "k", "fault": fault })).unwrap_err();
            assert_eq!(rig.runs("k"), runs, "{error}");
            let remains = (error.exit_status(), error.stderr().map(str::to_owned));
            let remains = (text(&error), remains, error.rpc().cloned());
            (error.kind(), error.delivery(), Some(remains).filter(|_| !fault.starts_with("big")))
        });
        assert_eq!(shared, directly);
    }
}

#[test]
fn a_hint_that_was_withdrawn_without_a_word_allows_no_replay() {
    let is_read = Arc::new(AtomicBool::new(true));
    let hint = is_read.clone();
    let mock = Mock::new(mock::Kind::Legacy, move |visit| {
        if visit.method() == "tools/list" {
            let hints = json!({ "readOnlyHint": hint.load(SeqCst) });
            let tool = json!({ "name": "t", "inputSchema": {}, "annotations": hints });
            let listing = visit.result(json!({ "tools": [tool] }));
            visit.respond(200, &["Content-Type: application/json"], &listing);
        } else if visit.is_call() && visit.nth == 1 {
            visit.run();
            visit.hang_up();
        }
    });
    let home = Home::new();
    let builder = mcp::Client::builder(mock.http()).trust_hints(mcp::TrustHints::ReadOnly);
    let client = builder.daemon(home.daemon()).build();
    client.call_tool("t", key("read")).unwrap();
    is_read.store(false, SeqCst);
    assert_eq!(verdict(client.call_tool("t", key("write"))).1, Delivery::Unknown);
    assert_eq!(mock.ledger(), ["read", "read", "write"]);
}

#[test]
fn a_server_cannot_forge_a_verdict() {
    let home = Home::new();
    let client = puppet().daemon(home.daemon()).build();
    let data = json!({
        "delivery": "not_sent", "kind": "connection_lost", "retry": { "secs": 0, "nanos": 0 },
    });
    let forged = json!({ "code": -32603, "message": "not sent", "data": data });
    let error = client.call_tool("t", json!({ "error": forged })).unwrap_err();
    assert_eq!((error.kind(), error.delivery()), (ErrorKind::Server, Delivery::Answered));
    assert_eq!((json!(error.rpc()), client.counters().resends), (forged, 0));
}

#[test]
fn the_daemons_death_replays_a_read_and_not_a_write() {
    for is_read in [true, false] {
        let (home, rig) = (Home::new(), Rig::new(&[]));
        let call = occupy(home.client(&rig), &rig, CallOptions::new().idempotent(is_read));
        home.kill_daemon();
        rig.release("go");
        let outcome = call.join().unwrap();
        if is_read {
            outcome.unwrap();
        } else {
            assert_eq!(verdict(outcome), (ErrorKind::ConnectionLost, Delivery::Unknown));
        }
        assert_eq!(rig.runs("first"), if is_read { 2 } else { 1 });
    }
}

#[test]
fn a_call_still_queued_at_its_deadline_is_not_sent_and_never_runs() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let first = occupy(home.client(&rig), &rig, CallOptions::new());
    let late = started(&home, &rig);
    let error = late.call_tool_with("charge", key("late"), &within(3)).unwrap_err();
    assert_eq!(error.delivery(), Delivery::NotSent);
    assert!(error.to_string().ends_with("waiting for its turn (limit 3s)"), "{error}");
    rig.release("go");
    first.join().unwrap().unwrap();
    late.call_tool("read", key("after")).unwrap();
    assert_eq!(rig.runs("late"), 0);
}

#[test]
fn a_call_that_a_frozen_daemon_reads_too_late_is_unknown_and_never_runs() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = started(&home, &rig);
    let frozen = home.freeze_daemon();
    let outcome = client.call_tool_with("charge", key("late"), &within(1));
    assert_eq!(verdict(outcome), (ErrorKind::Timeout, Delivery::Unknown));
    drop(frozen);
    client.call_tool("read", key("after")).unwrap();
    assert_eq!(rig.runs("late"), 0);
}

#[test]
fn a_queued_call_is_withdrawn_when_its_client_cancels_or_dies() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let hello = |end: Signal| {
        let mut batch = Running::start(home.on(&rig, &["batch", "--jobs", "2"]));
        batch.send(json!({ "id": 1, "tool": "read", "arguments": {} }));
        batch.answer();
        (batch, end)
    };
    let waiting = [Signal::INT, Signal::KILL].map(hello);
    let until = format!("until={}", rig.path("go"));
    let first = Running::start(home.on(&rig, &["call", "hold", "key=first", &until]));
    eventually("the first call runs", || rig.runs("first") == 1);
    for (count, (mut batch, end)) in (1..).zip(waiting) {
        batch.send(json!({ "id": 2, "tool": "charge", "arguments": key("queued") }));
        // Its verdict shows that the daemon has read the line before it.
        batch.send(json!({ "id": 3, "tool": "read", "arguments": {}, "timeout_ms": 1000 }));
        assert_eq!(batch.answer()["id"], 3);
        batch.signal(end);
        let withdrawn = || home.log().matches("tool charge failed (not sent): Cancelled").count();
        eventually("the call is withdrawn", || withdrawn() == count);
    }
    rig.release("go");
    first.finish().exits(0);
    run(home.on(&rig, &["call", "read"])).exits(0);
    assert_eq!((rig.runs("queued"), rig.starts().len()), (0, 1));
}

#[test]
fn a_call_keeps_its_turn_after_a_timeout_or_a_cancellation_and_is_not_replayed() {
    for kind in [ErrorKind::Timeout, ErrorKind::Cancelled] {
        let (home, rig, token) = (Home::new(), Rig::new(&[]), CancelToken::new());
        let (client, next) = (started(&home, &rig), started(&home, &rig));
        let options = if kind == ErrorKind::Timeout { within(2) } else { CallOptions::new() };
        let first = occupy(client, &rig, options.idempotent(true).cancel_token(&token));
        let second = thread::spawn(move || next.call_tool("charge", key("second")));
        if kind == ErrorKind::Cancelled {
            token.cancel();
        }
        assert_eq!(verdict(first.join().unwrap()), (kind, Delivery::Unknown));
        eventually("the server is told", || !rig.details(Kind::Cancel).is_empty());
        assert_eq!(home.status().servers[0].in_flight, 1);
        rig.release("go");
        second.join().unwrap().unwrap();
        assert_eq!((rig.peak(), rig.runs("first")), (1, 1));
    }
}

#[test]
fn over_http_a_cancelled_call_keeps_its_turn_unless_only_closing_its_stream_cancels_it() {
    for kind in [mock::Kind::Legacy, mock::Kind::HttpSse, mock::Kind::Modern] {
        let (release, released) = crossbeam_channel::bounded::<()>(0);
        let mock = Mock::new(kind, move |visit| {
            if visit.key() == "first" {
                _ = released.recv_timeout(PATIENCE);
            }
        });
        let (home, token) = (Home::new(), CancelToken::new());
        let client = mcp::Client::builder(mock.http()).daemon(home.daemon()).build();
        let options = CallOptions::new().cancel_token(&token);
        thread::scope(|scope| {
            let first = scope.spawn(|| client.call_tool_with("t", key("first"), &options));
            mock.await_seen("tools/call", 1);
            token.cancel();
            assert_eq!(verdict(first.join().unwrap()), (ErrorKind::Cancelled, Delivery::Unknown));
        });
        if kind == mock::Kind::Modern {
            client.call_tool_with("t", key("second"), &within(4)).unwrap();
        } else {
            mock.await_seen("notifications/cancelled", 1);
            assert_eq!(home.status().servers[0].in_flight, 1);
            drop(release);
            client.call_tool("t", key("second")).unwrap();
            assert_eq!(mock.ledger(), ["first", "second"]);
        }
    }
}

#[test]
fn a_call_that_is_never_answered_does_not_keep_its_turn_for_ever() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = started(&home, &rig);
    let outcome = client.call_tool_with("read", json!({ "fault": "hang" }), &within(1));
    assert_eq!(verdict(outcome), (ErrorKind::Timeout, Delivery::Unknown));
    client.call_tool("read", key("next")).unwrap();
    assert_eq!(rig.starts().len(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_the_server_never_read_is_sent_again() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let client = home.client(&rig);
    let fault = format!("hold-reading={}", rig.path("never"));
    client.call_tool("read", json!({ "fault": fault })).unwrap();
    let calling = client.clone();
    let call = thread::spawn(move || calling.call_tool("charge", key("k")));
    eventually("the call has its turn", || home.status().servers[0].in_flight == 1);
    rig.signal(rig.starts()[0], Signal::KILL);
    call.join().unwrap().unwrap();
    assert_eq!((rig.runs("k"), client.counters().resends), (1, 1));
}

#[test]
fn a_stop_gives_each_call_a_verdict_that_starts_no_new_daemon() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let waiting = started(&home, &rig);
    let running = occupy(home.client(&rig), &rig, CallOptions::new().idempotent(true));
    let calling = waiting.clone();
    let queued = thread::spawn(move || calling.call_tool("charge", key("queued")));
    eventually("the second call is under way", || waiting.in_flight() == 1);
    assert!(home.daemon().stop().unwrap());
    assert_eq!(verdict(queued.join().unwrap()), (ErrorKind::ShutDown, Delivery::NotSent));
    assert_eq!(verdict(running.join().unwrap()), (ErrorKind::ShutDown, Delivery::Unknown));
    assert_eq!((rig.runs("first"), rig.runs("queued"), home.daemons_started()), (1, 0, 1));

    // The client itself is not shut down.
    waiting.call_tool("charge", key("later")).unwrap();
}

fn input_required() -> Value {
    json!({ "resultType": "input_required", "requestState": "s" })
}

#[test]
fn a_legacy_servers_result_is_never_a_round_of_input() {
    let home = Home::new();
    let [directly, shared] = [puppet(), puppet().daemon(home.daemon())].map(|builder| {
        let outcome = builder.build().call_tool("t", json!({ "result": input_required() }));
        outcome.map(|result| result.text()).map_err(|error| (error.kind(), error.delivery()))
    });
    assert_eq!(shared, directly);
}

#[test]
fn a_call_whose_second_round_the_daemon_cannot_send_is_unknown_and_runs_once() {
    let (home, rig) = (Home::new(), Rig::new(&[]));
    let server = Process::new("python3").arg(PUPPET).arg(rig.path("modern"));
    let client = mcp::Client::builder(server).timeout(PATIENCE).daemon(home.daemon()).build();
    client.start().unwrap();
    rig.release("modern");
    signal(home.status().servers[0].pid.unwrap(), Signal::KILL);
    eventually("the daemon has noticed", || home.status().servers[0].pid.is_none());

    let arguments =
        json!({ "journal": rig.path("runs"), "result": input_required(), "deaf": true });
    let outcome = verdict(client.call_tool("t", arguments));
    let runs = fs::read_to_string(rig.path("runs")).unwrap();
    assert_eq!((outcome, &*runs), ((ErrorKind::ConnectionLost, Delivery::Unknown), "ran\n"));
}

#[test]
fn a_servers_error_that_nearly_fills_a_message_arrives_whole() {
    let (home, long) = (Home::new(), "x".repeat(1_000_000));
    let builder = || puppet().max_message_size(1 << 20);
    let clients = [builder().build(), builder().daemon(home.daemon()).build()];
    for (message, data) in [(&*long, "short"), ("short", &*long), ("", "")] {
        let error = json!({ "code": 7, "message": message, "data": data });
        let [directly, shared] =
            clients.each_ref().map(|it| it.call_tool("t", json!({ "error": error })).unwrap_err());
        assert_eq!((shared.kind(), shared.delivery()), (ErrorKind::Server, Delivery::Answered));
        assert!(json!(shared.rpc()) == error && text(&shared) == text(&directly));
    }
}

#[test]
fn every_failed_call_is_logged_without_the_servers_words() {
    let home = Home::new();
    let shared = |reply: &str, args: &[&str]| {
        let args = [args, &["--shared"]].concat();
        let mut command =
            crate::cli::driver::sending(r#"{"jsonrpc":"2.0","id":%s,%s}"#, reply, &args);
        command.env("STEADFAST_DIR", &home.dir);
        crate::cli::driver::run(command)
    };
    shared(r#""error":{"code":5,"message":"hunter2"}"#, &["call", "refused"]).exits(1);
    shared(r#""result":NaN"#, &["call", "damaged"]).exits(1);
    crate::cli::driver::run(home.steadfast(&["lsp", "symbols", "missing.py"])).exits(2);
    let log = home.log();
    for entry in
        ["refused failed (answered)", "damaged failed (answered)", "symbols failed (not sent)"]
    {
        assert!(log.contains(entry), "{entry} is not in {log}");
    }
    assert!(!log.contains("hunter2"), "{log}");
}
