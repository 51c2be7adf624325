//! Event streams: replies, resumption, the GET stream and cancellation.

use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::json;
use steadfast::Delivery::Unknown;
use steadfast::mcp::Topic;
use steadfast::{CallOptions, CancelToken, ErrorKind, Event};

use super::{Kind, Mock, Visit, builder, charge, charge_with, fails, is_alone, says};
use crate::support::{PATIENCE, eventually};

fn note(method: &str) -> String {
    format!("data: {}\n\n", json!({ "jsonrpc": "2.0", "method": method }))
}

/// The next notification's method, or what was skipped.
fn next_news(events: &Receiver<Event>) -> String {
    loop {
        match events.recv_timeout(PATIENCE).unwrap() {
            Event::Notification { method, .. } => return method,
            Event::Skipped { what, .. } => return what,
            _ => {}
        }
    }
}

/// The topic of the next `UpdatesMissed`.
fn next_gap(events: &Receiver<Event>) -> String {
    loop {
        if let Event::UpdatesMissed { topic, .. } = events.recv_timeout(PATIENCE).unwrap() {
            return topic;
        }
    }
}

#[test]
fn a_reply_is_found_among_other_events_however_the_stream_is_cut() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() {
            let reply = visit.run().replacen(',', ",\r\ndata: ", 1);
            let others =
                format!(": hi\r\n\r\nevent: odd\ndata: x\n\nid: 1\ndata:\n\n{}", note("first"));
            visit.open_stream("\u{feff}");
            for piece in format!("{others}event: message\r\ndata: {reply}\r\n\r\n").chars() {
                visit.stream(&piece.to_string());
            }
            visit.stream("");
        }
    });
    let client = mock.client();
    let events = client.events();
    assert_eq!(charge(&client, "世界").unwrap(), "世界");
    assert_eq!((next_news(&events).as_str(), client.counters().skipped), ("first", 0));
}

#[test]
fn a_legacy_stream_is_resumed_after_the_pause_that_the_server_names() {
    let broke = OnceLock::new();
    let mock = Mock::new(Kind::Legacy, move |visit| {
        if visit.is_call() {
            broke.get_or_init(|| (visit.run(), Instant::now()));
            visit.open_stream("id: a\nretry: 600\ndata:\n\nid: unfinished\ndata: {");
            return visit.hang_up();
        }
        match (visit.header("last-event-id"), broke.get()) {
            (Some("a"), Some((_, at))) if at.elapsed() >= Duration::from_millis(600) => {
                visit.open_stream("retry: 0\nid: b\n\n");
                visit.stream("");
            }
            (Some("b"), Some((reply, _))) => visit.open_stream(&format!("data: {reply}\n\n")),
            _ => {}
        }
    });
    assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
    assert_eq!(mock.ledger(), ["a"]);
    let resumption = mock.seen("GET").pop().unwrap();
    assert_eq!(resumption.header("mcp-session-id"), Some("session1"));
    assert_eq!(resumption.header("mcp-protocol-version"), Some("2025-11-25"));
}

#[test]
fn an_id_that_the_streams_end_may_have_cut_is_not_resumed_from() {
    for (end, cursor) in [("id: 1", "11"), ("id: 12\n", "12")] {
        let reply = OnceLock::new();
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.is_call() {
                reply.get_or_init(|| visit.run());
                let last = note("last");
                visit.open_stream(&format!("id: 11\nretry: 0\n\n{}\n{end}", last.trim_end()));
                visit.stream("");
            } else if let (Some(_), Some(reply)) = (visit.header("last-event-id"), reply.get()) {
                visit.open_stream(&format!("data: {reply}\n\n"));
            }
        });
        assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
        let seen = mock.seen("GET");
        assert_eq!(seen.iter().find_map(|it| it.header("last-event-id")), Some(cursor));
    }
}

#[test]
fn a_modern_stream_is_never_resumed() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() {
            visit.open_stream("id: 1\ndata:\n\n");
            visit.hang_up();
        }
    });
    fails(charge(&mock.client(), "a"), Unknown, ErrorKind::ConnectionLost);
    assert!(mock.seen("GET").is_empty());
}

#[test]
fn the_get_stream_carries_requests_and_comes_back_where_it_left_off() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        let events = match (visit.method(), visit.nth, visit.header("last-event-id")) {
            ("GET", 1, None) => {
                let ping = json!({ "jsonrpc": "2.0", "id": "p", "method": "ping" });
                format!("retry: 10\ndata: {ping}\n\nid: 7\n{}", note("one"))
            }
            ("GET", 2, Some("7")) => format!("data: {}\n\n{}", "x".repeat(4097), note("two")),
            ("GET", 3, Some("7")) => return visit.respond(400, &[], "that id is too old"),
            ("GET", 4, None) => return visit.open_stream(&note("three")),
            _ => return,
        };
        visit.open_stream(&events);
        visit.stream("");
    });
    let client = builder(mock.http()).max_message_size(4096).build();
    let events = client.events();
    client.start().unwrap();
    for expected in ["one", "limit of 4096", "two", "GET stream was down", "three"] {
        let news = next_news(&events);
        assert!(news.contains(expected), "{news} is not {expected}");
    }
    mock.await_seen("POST", 1);
    let answer = &mock.seen("POST")[0];
    assert_eq!(answer.json, json!({ "jsonrpc": "2.0", "id": "p", "result": {} }));
    assert_eq!(answer.header("mcp-protocol-version"), Some("2025-11-25"));
    assert_eq!(client.epoch(), 1);
}

#[test]
fn an_answer_that_is_never_accepted_does_not_hold_up_the_next() {
    let mock = Mock::new(Kind::Legacy, |visit| match visit.method() {
        "GET" => {
            let ping = |id| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
            visit.open_stream(&format!("data: {}\n\ndata: {}\n\n", ping(1), ping(2)));
        }
        "POST" if visit.nth == 1 => visit.await_hang_up(),
        _ => {}
    });
    let client = mock.client();
    client.start().unwrap();
    mock.await_seen("POST", 2);
    assert_eq!((&mock.seen("POST")[1].json["id"], client.epoch()), (&json!(2), 1));
}

#[test]
fn a_404_to_the_get_stream_is_a_lost_session_only_if_there_was_one() {
    for had_stream in [false, true] {
        let mock = Mock::new(Kind::Legacy, move |visit| match (visit.method(), visit.nth) {
            ("GET", 1) if had_stream => {
                visit.open_stream("retry: 10\n\n");
                visit.stream("");
            }
            ("GET", _) => visit.respond(404, &[], "Cannot GET /mcp"),
            _ => {}
        });
        let client = mock.client();
        client.start().unwrap();
        if had_stream {
            eventually("the session is given up", || client.counters().faults == 1);
        }
        charge(&client, "a").unwrap();
        assert_eq!(client.epoch(), 1 + u64::from(had_stream));
    }
}

#[test]
fn a_cancellation_closes_one_stream_and_only_the_legacy_era_adds_a_notice() {
    for (kind, notices) in [(Kind::Modern, 0), (Kind::Legacy, 1)] {
        let (closed, was_closed) = crossbeam_channel::bounded(1);
        let mock = Mock::new(kind, move |visit| match visit.key() {
            "cancelled" => {
                visit.open_stream("id: 1\n\n");
                visit.run();
                visit.await_hang_up();
                closed.send(()).unwrap();
            }
            "neighbour" => {
                visit.open_stream("");
                let reply = visit.run();
                was_closed.recv_timeout(PATIENCE).unwrap();
                visit.stream(&format!("data: {reply}\n\n"));
            }
            _ => {}
        });
        let (client, token) = (mock.client(), CancelToken::new());
        thread::scope(|scope| {
            let options = CallOptions::new().cancel_token(&token).idempotent(true);
            let cancelled = scope.spawn(|| charge_with(&client, "cancelled", options));
            let neighbour = scope.spawn(|| charge(&client, "neighbour"));
            eventually("both run", || mock.ledger().len() == 2);
            token.cancel();
            fails(cancelled.join().unwrap(), Unknown, ErrorKind::Cancelled);
            neighbour.join().unwrap().unwrap();
        });
        mock.await_seen("notifications/cancelled", notices);
        client.shutdown();
        assert_eq!(mock.seen("notifications/cancelled").len(), notices);
        assert_eq!(mock.ledger(), ["cancelled", "neighbour"]);
    }
}

#[test]
fn streams_that_stay_open_after_their_reply_do_not_pile_up() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.is_call() {
            visit.open_stream(&format!("data: {}\n\n", visit.run()));
        }
    });
    let client = mock.client();
    (0..60).for_each(|_| _ = charge(&client, "a").unwrap());
    eventually("most are closed", || mock.open_connections() <= 20);
}

/// A modern server that leaves each `subscriptions/listen` to `script`.
fn reporting(script: impl Fn(&mut Visit<'_>) + Send + Sync + 'static) -> Mock {
    Mock::new(Kind::Modern, move |visit| match visit.method() {
        "server/discover" => {
            let capabilities =
                json!({ "prompts": { "listChanged": true }, "resources": { "subscribe": true } });
            let result =
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": capabilities });
            visit.respond(200, &[], &visit.result(result));
        }
        "subscriptions/listen" => script(visit),
        _ => {}
    })
}

fn accept(visit: &mut Visit<'_>) {
    let mut params = visit.json["params"].clone();
    params["_meta"] = json!({ "io.modelcontextprotocol/subscriptionId": visit.json["id"] });
    let method = "notifications/subscriptions/acknowledged";
    let accepted = json!({ "jsonrpc": "2.0", "method": method, "params": params });
    visit.open_stream(&format!("data: {accepted}\n\n"));
}

#[test]
fn subscriptions_have_a_limit_of_their_own_and_leave_room_for_calls() {
    // It takes half of the descriptors that a process usually may have.
    if !is_alone(&[]) {
        return;
    }
    let mock = reporting(accept);
    let client = mock.client();
    let subscribe = |n: usize| client.subscribe(Topic::resource(format!("a://{n}")));
    let _held: Vec<_> = (0..256).map(|n| subscribe(n).unwrap()).collect();
    charge(&client, "a").unwrap();
    let refusal = subscribe(256).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TooLarge);
    says(&refusal, "256 subscriptions");
}

#[test]
fn a_subscription_has_a_stream_of_its_own_which_is_restored_despite_a_429_and_closed() {
    let (closed, was_closed) = crossbeam_channel::bounded(1);
    let mock = reporting(move |visit| match visit.nth {
        1 => {
            accept(visit);
            visit.server.await_run("break it");
            visit.hang_up();
        }
        2 => visit.respond(429, &["Retry-After: 0"], &visit.error(7, "slow down")),
        _ => {
            accept(visit);
            visit.await_hang_up();
            _ = closed.send(());
        }
    });
    let client = mock.client();
    let events = client.events();
    let subscription = client.subscribe(Topic::Prompts).unwrap();
    charge(&client, "break it").unwrap();
    assert_eq!(next_gap(&events), "prompts");
    drop(subscription);
    was_closed.recv_timeout(PATIENCE).unwrap();
    assert_eq!((mock.seen("subscriptions/listen").len(), client.epoch()), (3, 1));
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "the kernel takes a minute to give up on a peer"]
fn a_stream_whose_server_has_vanished_is_opened_anew() {
    let modern = reporting(|visit| {
        accept(visit);
        if visit.nth == 1 {
            visit.vanish();
        }
    });
    let legacy = Mock::new(Kind::Legacy, |visit| {
        if visit.method() == "GET" {
            visit.open_stream("");
            if visit.nth == 1 {
                visit.vanish();
            }
        }
    });
    let (subscriber, listener) = (modern.client(), legacy.client());
    let (changes, news) = (subscriber.events(), listener.events());
    let _subscription = subscriber.subscribe(Topic::Prompts).unwrap();
    listener.start().unwrap();

    // Before the mock gives up on its own side.
    let deadline = Instant::now() + Duration::from_secs(100);
    while !matches!(changes.recv_deadline(deadline).unwrap(), Event::UpdatesMissed { .. }) {}
    while !matches!(news.recv_deadline(deadline).unwrap(), Event::Skipped { .. }) {}
    assert_eq!((modern.seen("subscriptions/listen").len(), legacy.seen("GET").len()), (2, 2));
}

#[test]
fn a_gap_in_the_get_stream_discards_lists_and_tells_subscribers() {
    for mishap in ["breaks", "opens late", "has too large an event"] {
        let mock = Mock::new(Kind::Legacy, move |visit| match (visit.method(), visit.nth) {
            ("initialize", _) => {
                let capabilities = json!({ "tools": {}, "resources": { "subscribe": true } });
                let hello =
                    json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
                visit.respond(200, &[], &visit.result(hello));
            }
            ("GET", 1) if mishap == "opens late" => visit.respond(503, &[], ""),
            ("GET", 1) => {
                visit.open_stream("");
                visit.server.await_run("now");
                match mishap {
                    "breaks" => visit.hang_up(),
                    _ => visit.stream(&format!("data: {}\n\n", "x".repeat(4097))),
                }
            }
            ("GET", _) => {
                visit.server.await_run("now");
                visit.open_stream("");
            }
            _ => {}
        });
        let client = builder(mock.http()).max_message_size(4096).build();
        let events = client.events();
        let _subscription = client.subscribe(Topic::resource("a://b")).unwrap();
        let listings = || client.list_tools().map(|_| mock.seen("tools/list").len()).unwrap();
        assert_eq!([listings(), listings()], [1, 1]);

        charge(&client, "now").unwrap();
        assert_eq!(next_gap(&events), "a://b", "{mishap}");
        assert_eq!(([listings(), listings()], client.epoch()), ([2, 2], 1), "{mishap}");
    }
}

#[test]
fn streams_that_stay_open_after_their_replies_keep_out_no_call() {
    let all_are_in = std::sync::Barrier::new(256);
    let mock = Mock::new(Kind::Modern, move |visit| {
        if visit.key().starts_with("crowd") {
            all_are_in.wait();
            let reply = visit.run();
            visit.open_stream(&format!("data: {reply}\n\n"));
            visit.await_hang_up();
        }
    });
    let client = mock.client();
    assert!(super::crowd(&client, 256).1.iter().all(Result::is_ok));
    assert_eq!(charge(&client, "next").unwrap(), "next");
}

#[test]
fn an_unfinished_event_that_the_resumed_stream_repeats_is_heard_once() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        let events = match (visit.method(), visit.header("last-event-id")) {
            ("GET", None) => {
                format!("retry: 0\nid: 1\n{}id: 2\n{}", note("one"), note("two").trim_end())
            }
            ("GET", Some("1")) => format!("id: 2\n{}id: 3\n{}", note("two"), note("three")),
            _ => return,
        };
        visit.open_stream(&events);
        visit.stream("");
    });
    let client = mock.client();
    let events = client.events();
    client.start().unwrap();
    for expected in ["one", "two", "three"] {
        let news = next_news(&events);
        assert!(news.contains(expected), "{news} is not {expected}");
    }
}
