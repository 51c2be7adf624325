//! Progress, logs, and the changes that keep trusted hints true.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use steadfast::Delivery::{Answered, Unknown};
use steadfast::ErrorKind::{ConnectionLost, Server, Timeout};
use steadfast::mcp::{LogLevel, Notification, Topic, TrustHints};
use steadfast::{CallOptions, Request, State};

use super::stage::{Act, ERAS, LEGACY, MODERN, Stage, skipped, verdict};
use crate::support::eventually;

const LEVEL: &str = "io.modelcontextprotocol/logLevel";

#[test]
fn progress_is_asked_for_only_when_wanted_and_reaches_its_own_call() {
    for version in ERAS {
        let stage = Stage::on(version, "tools/call", |seen| {
            let token = &seen.params["_meta"]["progressToken"];
            seen.notify("progress", json!({ "progressToken": token, "progress": 1, "total": 2 }));
            seen.notify("progress", json!({ "progressToken": 9999, "progress": 7 }));
            seen.notify(
                "progress",
                json!({ "progressToken": token.to_string(), "progress": 2, "message": "m" }),
            );
            Act::Usual
        });
        // The hints are fetched in between, which must not shift the token.
        let client = stage.builder().trust_hints(TrustHints::ReadOnly).build();
        let reports = Arc::new(Mutex::new(Vec::new()));
        let noted = reports.clone();
        let options = CallOptions::new().on_progress(move |it| {
            noted.lock().unwrap().push((it.progress, it.total, it.message.clone()))
        });
        client.call_tool_with("t", (), &options).unwrap();
        assert_eq!(
            *reports.lock().unwrap(),
            [(1.0, Some(2.0), None), (2.0, None, Some("m".into()))]
        );
        client.call_tool("t", ()).unwrap();
        assert_eq!(stage.last().params["_meta"].get("progressToken"), None);
    }
}

#[test]
fn progress_extends_a_call_but_not_beyond_its_cap() {
    let stage = Stage::on(MODERN, "tools/call", |_| Act::Silent);
    let client = stage.client();
    client.start().unwrap();
    let (timeout, cap) = (Duration::from_secs(2), Duration::from_secs(3));
    let options = CallOptions::new().timeout(timeout).extend_on_progress(cap);
    let began = std::time::Instant::now();
    let call = std::thread::spawn(move || verdict(client.call_tool_with("t", (), &options)));
    let seen = stage.nth("tools/call", 0);
    eventually("the call ends", || {
        seen.notify(
            "progress",
            json!({ "progressToken": seen.params["_meta"]["progressToken"], "progress": 1 }),
        );
        call.is_finished()
    });
    assert_eq!(call.join().unwrap(), (Timeout, Unknown));
    assert!(began.elapsed() >= cap);
}

#[test]
fn a_callers_own_meta_is_kept() {
    for version in ERAS {
        let stage = Stage::plain(version);
        let request = Request::new("tools/call")
            .param("_meta", json!({ "trace": "t", "progressToken": "own" }));
        stage.client().request(request).unwrap();
        let meta = &stage.last().params["_meta"];
        assert_eq!((&meta["trace"], &meta["progressToken"]), (&json!("t"), &json!("own")));
    }
}

#[test]
fn notifications_have_types() {
    let stage = Stage::plain(LEGACY);
    let client = stage.client();
    let events = client.events();
    client.start().unwrap();
    let server = stage.last();
    server.notify("message", json!({ "level": "loud" }));
    server.notify("message", json!({ "level": "warning", "logger": "db", "data": { "a": 1 } }));
    ["tools", "prompts", "resources"]
        .iter()
        .for_each(|list| server.notify(&format!("{list}/list_changed"), Value::Null));
    server.notify("resources/updated", json!({ "uri": "a:b" }));
    server.notify("elicitation/complete", json!({ "elicitationId": "e" }));

    let typed: Vec<_> =
        events.try_iter().filter_map(|event| Notification::from_event(&event)).collect();
    let Notification::Log(entry) = &typed[0] else { panic!("{typed:?}") };
    assert_eq!(
        (entry.level, entry.logger.as_deref(), &entry.data),
        (LogLevel::Warning, Some("db"), &json!({ "a": 1 }))
    );
    let topics = [Topic::Tools, Topic::Prompts, Topic::Resources, Topic::resource("a:b")];
    assert_eq!(typed[1..5], topics.map(Notification::Changed));
    assert_eq!(typed[5..], [Notification::ElicitationComplete("e".into())]);
}

#[test]
fn the_log_level_follows_the_client_from_server_to_server_and_era_to_era() {
    let stage = Stage::plain(LEGACY).then(LEGACY).then(MODERN);
    let client = stage.builder().log_level(LogLevel::Error).build();
    client.set_log_level(LogLevel::Debug).unwrap();
    for _ in 0..2 {
        stage.last().crash();
        client.call_tool("t", ()).unwrap();
    }
    let told = |method, at: fn(&Value) -> &Value| -> Value {
        stage.seen(method).iter().map(|seen| json!([seen.server, at(&seen.params)])).collect()
    };
    assert_eq!(
        told("logging/setLevel", |it| &it["level"]),
        json!([[1, "error"], [1, "debug"], [2, "debug"]])
    );
    assert_eq!(told("tools/call", |it| &it["_meta"][LEVEL]), json!([[2, null], [3, "debug"]]));
}

#[test]
fn a_refused_log_level_is_answered_and_not_kept() {
    let stage = Stage::on(LEGACY, "logging/setLevel", |_| Act::Fail(-32602));
    let client = stage.client();
    assert_eq!(verdict(client.set_log_level(LogLevel::Debug)), (Server, Answered));
    stage.last().crash();
    client.call_tool("t", ()).unwrap();
    assert_eq!(stage.seen("logging/setLevel").len(), 1);
}

#[test]
fn a_log_level_that_is_refused_or_ignored_fails_no_start() {
    let stage = Stage::on(LEGACY, "logging/setLevel", |seen| {
        if seen.server == 1 { Act::Fail(-32601) } else { Act::Silent }
    });
    let client = stage.builder().log_level(LogLevel::Info).build();
    let events = client.events();
    client.call_tool("t", ()).unwrap();
    assert_eq!(skipped(&events), ["logging/setLevel: no (code -32601)"]);
    stage.last().crash();
    client.call_tool("t", ()).unwrap();
    assert_eq!(client.epoch(), 2);
}

/// A server whose one tool is read-only until `mutates` is set, and then dies in each call.
fn fickle(
    version: &'static str,
    mutates: &Arc<AtomicBool>,
    ttl_ms: u64,
    listen: fn() -> Act,
) -> Stage {
    let mutates = mutates.clone();
    Stage::new(version, move |seen| match (seen.method.as_str(), mutates.load(Ordering::SeqCst)) {
        ("tools/list", mutates) => Act::Reply(json!({
            "tools": [{ "name": "t", "annotations": { "readOnlyHint": !mutates } }], "ttlMs": ttl_ms,
        })),
        ("tools/call", true) => Act::Crash,
        ("subscriptions/listen", _) => listen(),
        _ => Act::Usual,
    })
}

#[test]
fn a_modern_hint_is_not_trusted_past_a_change_or_a_gap_in_the_stream() {
    for gap in [false, true] {
        let mutates = Arc::default();
        let stage = fickle(MODERN, &mutates, 3_600_000, || Act::Usual);
        let client = stage.builder().trust_hints(TrustHints::ReadOnly).build();
        (0..2).for_each(|_| drop(client.call_tool("t", ()).unwrap()));
        let methods: Vec<_> = stage.ledger().into_iter().map(|seen| seen.method).collect();
        assert_eq!(
            methods[1..],
            ["subscriptions/listen", "tools/list", "tools/call", "tools/call"]
        );

        mutates.store(true, Ordering::SeqCst);
        let stream = stage.nth("subscriptions/listen", 0);
        assert_eq!(stream.params["notifications"], json!({ "toolsListChanged": true }));
        if gap {
            stream.cut()
        } else {
            stream.notify("tools/list_changed", json!({}))
        }
        assert_eq!(verdict(client.call_tool("t", ())), (ConnectionLost, Unknown));
        assert_eq!(stage.seen("tools/call").len(), 3);
    }
}

#[test]
fn with_no_stream_a_modern_hint_lasts_only_for_its_ttl() {
    for listen in [|| Act::Fail(-32601), || Act::Silent] {
        let mutates = Arc::default();
        let stage = fickle(MODERN, &mutates, 0, listen);
        let client = stage.builder().trust_hints(TrustHints::ReadOnly).build();
        client.call_tool("t", ()).unwrap();
        mutates.store(true, Ordering::SeqCst);
        assert_eq!(verdict(client.call_tool("t", ())), (ConnectionLost, Unknown));
        assert_eq!(
            (stage.seen("tools/call").len(), stage.seen("subscriptions/listen").len()),
            (2, 1)
        );
    }
}

#[test]
fn over_http_a_legacy_hint_is_read_before_each_call() {
    let mutates = Arc::default();
    let stage = fickle(LEGACY, &mutates, 0, || Act::Usual).with_headers();
    let client = stage.builder().trust_hints(TrustHints::ReadOnly).build();
    client.call_tool("t", ()).unwrap();
    mutates.store(true, Ordering::SeqCst);
    assert_eq!(verdict(client.call_tool("t", ())), (ConnectionLost, Unknown));
    assert_eq!(stage.seen("tools/call").len(), 2);
}

#[test]
fn watching_a_list_keeps_no_idle_server_up_even_while_its_stream_keeps_breaking() {
    for listen in [|| Act::Usual, || Act::Reply(json!({}))] {
        let stage = fickle(MODERN, &Arc::default(), 3_600_000, listen);
        let client = stage.builder().idle_timeout(Duration::from_millis(300)).build();
        client.list_tools().unwrap();
        assert!(!stage.seen("subscriptions/listen").is_empty());
        eventually("the server is stopped", || client.state() == State::Idle);
        assert_eq!((client.counters().idle_stops, client.counters().starts), (1, 1));
    }
}
