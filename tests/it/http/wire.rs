//! What goes over the wire: headers, handshakes, connections and goodbyes.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::mcp::Era;
use steadfast::{CallOptions, Delivery, ErrorKind, Event, Request};

use super::mock::rpc_error;
use super::{Kind, Mock, builder, charge, charge_with, crowd, fails, is_alone, says};
use crate::support::eventually;

#[test]
fn a_legacy_session_has_its_headers_and_ends_with_a_delete() {
    let mock = Mock::new(Kind::Legacy, |visit| match visit.method() {
        "server/discover" => visit.respond(400, &["Mcp-Session-Id: stray"], ""),
        "GET" => visit.open_stream(""),
        _ => {}
    });
    let http = mock.http().header("X-Name", " Zoë; a=\"b\" ").header("Accept", "text/html");
    let client = builder(http).build();
    charge(&client, "a").unwrap();
    mock.await_seen("GET", 1);
    client.shutdown();

    let greeting = &mock.seen("initialize")[0];
    assert_eq!(greeting.header("mcp-session-id"), None);
    assert_ne!(greeting.header("mcp-protocol-version"), Some("2026-07-28"));
    for method in ["notifications/initialized", "GET", "tools/call", "DELETE"] {
        let seen = &mock.seen(method)[0];
        let headers =
            ["mcp-session-id", "mcp-protocol-version", "x-name"].map(|it| seen.header(it));
        assert_eq!(headers, ["session1", "2025-11-25", "Zoë; a=\"b\""].map(Some), "{method}");
    }
    let call = &mock.seen("tools/call")[0];
    assert_eq!(call.header("accept"), Some("application/json, text/event-stream"));
    assert_eq!(call.header("content-type"), Some("application/json"));
    eventually("every connection is closed", || mock.open_connections() == 0);
}

#[test]
fn an_idle_stop_deletes_the_session_and_the_next_call_has_a_new_one() {
    let mock = Mock::new(Kind::Legacy, |_| {});
    let client = builder(mock.http()).idle_timeout(Duration::from_millis(50)).build();
    charge(&client, "a").unwrap();
    mock.await_seen("DELETE", 1);
    charge(&client, "b").unwrap();
    assert_eq!(mock.seen("DELETE")[0].header("mcp-session-id"), Some("session1"));
    assert_eq!(mock.seen("tools/call")[1].header("mcp-session-id"), Some("session2"));
    assert_eq!(mock.ledger(), ["a", "b"]);
}

#[test]
fn a_modern_server_gets_only_posts_and_a_name_stays_text() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let client = mock.client();
    client.call_tool("a\r\nX-Evil: 1", serde_json::json!({})).unwrap();
    client.shutdown();
    let call = &mock.seen("tools/call")[0];
    let headers = ["mcp-protocol-version", "mcp-method", "mcp-name"].map(|it| call.header(it));
    assert_eq!(headers, ["2026-07-28", "tools/call", "=?base64?YQ0KWC1FdmlsOiAx?="].map(Some));
    assert_eq!(call.header("x-evil"), None);
    assert!(mock.all_seen().iter().all(|seen| seen.verb == "POST"));
}

#[test]
fn each_refusal_of_the_probe_leads_to_initialize() {
    let error = rpc_error(&Value::Null, -32000, "no session");
    for (status, body) in [(400, ""), (404, "<html>"), (405, ""), (400, &error)] {
        let body = body.to_owned();
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.method() == "server/discover" {
                visit.respond(status, &[], &body);
            }
        });
        let client = mock.client();
        charge(&client, "a").unwrap();
        assert_eq!((client.server_info().unwrap().era, client.epoch()), (Era::Legacy, 1));
    }
}

#[test]
fn http_sse_is_found_and_its_calls_overlap() {
    let mock = Mock::new(Kind::HttpSse, |visit| {
        if visit.is_call() {
            visit.server.await_seen("tools/call", 8);
        }
    });
    let client = mock.client();
    let (keys, outcomes) = crowd(&client, 8);
    assert_eq!(outcomes.into_iter().map(Result::unwrap).collect::<Vec<_>>(), keys);
    assert_eq!(mock.ledger(), keys);
    assert_eq!(mock.seen("tools/call")[0].path, "/messages?session=1");
    client.shutdown();
    assert_eq!((mock.seen("GET").len(), mock.seen("DELETE").len()), (1, 0));
    eventually("every connection is closed", || mock.open_connections() == 0);
}

#[test]
fn a_url_that_is_no_mcp_server_says_what_it_answered() {
    for (status, words) in [(404, "404 Not Found: \"nothing here\""), (307, "5 in a row")] {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            visit.respond(status, &["Location: /mcp"], "nothing here");
        });
        says(&fails(charge(&mock.client(), "a"), Delivery::NotSent, ErrorKind::StartFailed), words);
    }
}

#[test]
fn a_refusal_of_the_http_sse_stream_is_reported() {
    use ErrorKind::{RateLimited, StartFailed, Unauthorized};
    for (status, kind) in
        [(401, Unauthorized), (403, Unauthorized), (429, RateLimited), (503, StartFailed)]
    {
        let mock = Mock::new(Kind::HttpSse, move |visit| {
            if visit.verb == "GET" {
                visit.respond(status, &["WWW-Authenticate: Bearer scope=pay"], "");
            }
        });
        let client = builder(mock.http()).attempts(1).build();
        let error = fails(charge(&client, "a"), Delivery::NotSent, kind);
        ["405", &status.to_string(), "scope=pay"].iter().for_each(|words| says(&error, words));
    }
}

#[test]
fn a_header_that_is_not_ascii_is_still_read() {
    let mock = Mock::new(Kind::Legacy, |visit| match (visit.method(), visit.key()) {
        ("initialize", _) => {
            let reply = visit.result(json!({ "protocolVersion": "2025-11-25" }));
            visit.respond(200, &["Mcp-Session-Id: clé-secrète"], &reply);
        }
        (_, "challenge") => {
            visit.respond(401, &["WWW-Authenticate: Bearer a=\"expiré\u{9b}\", b=clé-secrète"], "");
        }
        (_, "stream") => {
            let event = format!("data: {}\n\ndata: {{}}\n\n", visit.run());
            visit.respond(200, &["Content-Type: text/event-stream; by=é"], &event);
        }
        (_, "moved") if visit.nth == 1 => visit.respond(307, &["Location: /é"], ""),
        _ => {}
    });
    let client = mock.client();
    says(&charge(&client, "challenge").unwrap_err(), "a=\"expiré \", b=***");
    assert_eq!(charge(&client, "stream").unwrap(), "stream");
    charge(&client, "moved").unwrap();
    assert_eq!(mock.seen("tools/call").pop().unwrap().path, "/%C3%A9");
}

#[test]
fn calls_beyond_the_limit_wait_for_their_turn() {
    const LIMIT: usize = 256;
    // It takes half of the descriptors that a process usually may have.
    if !is_alone(&[]) {
        return;
    }
    let (open, opened) = crossbeam_channel::bounded::<()>(0);
    let mock = Mock::new(Kind::Legacy, move |visit| {
        if visit.is_call() {
            _ = opened.recv();
        }
    });
    let client = mock.client();
    thread::scope(|scope| {
        let crowd = scope.spawn(|| crowd(&client, LIMIT));
        mock.await_seen("tools/call", LIMIT);
        let brief = CallOptions::new().timeout(Duration::from_millis(100));
        fails(charge_with(&client, "late", brief), Delivery::NotSent, ErrorKind::Timeout);
        client.request(Request::new("ping")).unwrap();
        let patient = scope.spawn(|| charge(&client, "patient"));
        drop(open);
        assert!(crowd.join().unwrap().1.iter().all(Result::is_ok));
        patient.join().unwrap().unwrap();
    });
    assert_eq!(mock.ledger().len(), LIMIT + 1);
}

#[test]
fn a_connection_is_reused_but_not_once_it_is_closed_or_old() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let client = builder(mock.http()).attempts(1).build();
    let is_reused = || {
        charge(&client, "a").unwrap();
        let mut seen = mock.all_seen();
        let last = seen.pop().unwrap();
        seen.iter().any(|earlier| earlier.connection == last.connection)
    };
    eventually("a connection is reused", is_reused);
    mock.close_connections();
    assert!(!is_reused());
    // A connection's age is what is under test.
    thread::sleep(Duration::from_secs(2));
    assert!(!is_reused());
}

#[test]
fn a_shutdown_closes_a_call_that_hangs() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() {
            visit.run();
            visit.await_hang_up();
        }
    });
    let client = builder(mock.http()).drain_timeout(Duration::ZERO).build();
    thread::scope(|scope| {
        let call = scope.spawn(|| charge(&client, "a"));
        mock.await_run("a");
        client.shutdown();
        fails(call.join().unwrap(), Delivery::Unknown, ErrorKind::ShutDown);
    });
    eventually("every connection is closed", || mock.open_connections() == 0);
}

#[test]
fn headers_that_are_too_long_fail_their_own_call_at_once() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let client = mock.client();
    let outcome = client.call_tool(&"x".repeat(1 << 20), serde_json::json!({}));
    fails(outcome.map(|result| result.text()), Delivery::NotSent, ErrorKind::InvalidRequest);
    charge(&client, "next").unwrap();
    assert_eq!((mock.ledger(), client.epoch()), (vec!["next".into()], 1));
}

#[test]
fn loopback_ignores_the_proxy() {
    let proxy = Mock::new(Kind::Modern, |visit| visit.respond(502, &[], ""));
    let url = format!("http://{}", proxy.port.address);
    if is_alone(&[("ALL_PROXY", &url), ("HTTP_PROXY", &url), ("NO_PROXY", ""), ("no_proxy", "")]) {
        charge(&Mock::new(Kind::Modern, |_| {}).client(), "a").unwrap();
    }
    assert!(proxy.all_seen().is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_shutdown_leaves_no_thread() {
    if !is_alone(&[]) {
        return;
    }
    let threads = || {
        let tasks = std::fs::read_dir("/proc/self/task").unwrap().flatten();
        let names = tasks.flat_map(|task| std::fs::read_to_string(task.path().join("comm")));
        names.filter(|name| name.starts_with("steadfast-http")).count()
    };
    // The GET and the DELETE never end, nor does the call's stream.
    let mock = Mock::new(Kind::Legacy, |visit| match visit.method() {
        "GET" => visit.open_stream(""),
        "tools/call" => visit.open_stream(&format!("data: {}\n\n", visit.run())),
        "DELETE" => visit.await_hang_up(),
        _ => {}
    });
    let client = mock.client();
    charge(&client, "a").unwrap();
    assert!(threads() >= 2);
    client.shutdown();
    eventually("no thread is left", || threads() == 0);
}

#[test]
fn a_trace_has_each_result_once() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let client = builder(mock.http()).trace(true).build();
    let events = client.events();
    charge(&client, "traced").unwrap();
    let is_result =
        |event: &_| matches!(event, Event::Received { message, .. } if message.contains("traced"));
    assert_eq!(events.try_iter().filter(is_result).count(), 1);
}
