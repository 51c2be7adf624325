//! Finding a way in to a server, and a new one when it has forgotten the session.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::bounded;
use serde_json::Value;
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::*;
use steadfast::{CallOptions, Event};

use super::mock::rpc_error;
use super::{Kind, Mock, Visit, builder, charge, charge_with, fails, says};
use crate::support::eventually;

type Mishap = fn(&mut Visit<'_>);

#[test]
fn initialize_follows_whatever_became_of_the_probe() {
    let mishaps: [Mishap; 8] = [
        |it| it.respond(500, &[], r#"{"message":"no handler","stackTrace":[]}"#),
        |it| it.respond(500, &[], &it.error(-32603, "no handler")),
        |it| it.respond(502, &[], "<html>"),
        |it| it.respond(401, &[], "not on the list of methods"),
        |it| it.respond(403, &[], "not on the list of methods"),
        |it| it.respond(429, &["Retry-After: 0"], ""),
        |it| it.respond(202, &[], ""),
        |it| it.hang_up(),
    ];
    for mishap in mishaps {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.method() == "server/discover" {
                mishap(visit);
            }
        });
        assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
        assert_eq!(mock.seen("server/discover").len(), 1);
    }
}

#[test]
fn a_modern_server_whose_probe_failed_in_passing_is_probed_again() {
    let probes = AtomicUsize::new(0);
    let mock = Mock::new(Kind::Modern, move |visit| {
        if visit.method() == "server/discover" && probes.fetch_add(1, SeqCst) == 0 {
            visit.respond(503, &[], "");
        }
    });
    assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
}

#[test]
fn a_post_that_opens_the_old_stream_leads_to_that_transport() {
    let mock = Mock::new(Kind::HttpSse, |visit| {
        if visit.verb == "POST" && visit.path == "/mcp" {
            visit.open_stream("event: endpoint\ndata: messages?session=0\n\n");
        }
    });
    assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
}

#[test]
fn preferring_sse_posts_nothing_to_the_url_unless_it_has_no_such_stream() {
    for (kind, posts_to_the_url) in
        [(Kind::HttpSse, false), (Kind::Legacy, true), (Kind::Modern, true)]
    {
        let mock = Mock::new(kind, |_| {});
        assert_eq!(charge(&builder(mock.http().prefer_sse()).build(), "a").unwrap(), "a");
        let seen = mock.all_seen();
        assert_eq!(seen[0].verb, "GET");
        assert_eq!(seen.iter().any(|it| it.verb == "POST" && it.path == "/mcp"), posts_to_the_url);
    }
}

#[test]
fn a_session_that_is_refused_again_and_again_is_replaced_and_nothing_is_replayed() {
    let refusals: [Mishap; 7] = [
        |it| it.respond(200, &[], &it.error(-32001, "Session not found")),
        |it| it.respond(200, &[], &it.error(-32603, "Start again")),
        |it| it.respond(200, &[], &rpc_error(&Value::Null, -32001, "Start again")),
        |it| it.respond(400, &[], &it.error(-32602, &format!("no session for {}", it.method()))),
        |it| it.respond(401, &[], "expired"),
        |it| it.respond(403, &[], "expired"),
        |it| it.respond(503, &[], "unknown session"),
    ];
    for refusal in refusals {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            let is_request = visit.is_call() || visit.method() == "ping";
            if is_request && visit.header("mcp-session-id") == Some("session1") {
                refusal(visit);
            }
        });
        let client = mock.client();
        let outcomes = ["a", "b", "c", "d"].map(|key| charge(&client, key).is_ok());
        assert_eq!(outcomes, [false, false, false, true]);
        assert_eq!((mock.ledger(), mock.seen("tools/call").len()), (vec!["d".to_owned()], 4));
    }
}

#[test]
fn refusals_do_not_cut_off_a_call_from_before_them() {
    let (release, held) = bounded::<()>(0);
    let mock = Mock::new(Kind::Legacy, move |visit| {
        if visit.is_call() && visit.key() == "long" {
            _ = held.recv();
        } else if visit.is_call() || visit.method() == "ping" {
            visit.respond(200, &[], &visit.error(-32000, "this session is busy"));
        }
    });
    let client = mock.client();
    std::thread::scope(|scope| {
        let long = scope.spawn(|| charge(&client, "long"));
        eventually("it has arrived", || !mock.seen("tools/call").is_empty());
        (0..4).for_each(|_| _ = fails(charge(&client, "a"), Answered, Server));
        drop(release);
        assert_eq!((long.join().unwrap().unwrap().as_str(), client.epoch()), ("long", 1));
    });
}

#[test]
fn a_tools_own_errors_do_not_cost_the_session() {
    let pings: [Mishap; 3] = [
        |_| {},
        |it| it.respond(200, &[], &it.error(-32601, "no such method in this session")),
        |it| it.respond(200, &[], &it.error(-32603, "no handler")),
    ];
    for ping in pings {
        let mock = Mock::new(Kind::Legacy, move |visit| match visit.method() {
            "tools/call" => visit.respond(200, &[], &visit.error(-32603, "no browser session")),
            "ping" => ping(visit),
            _ => {}
        });
        let client = mock.client();
        (0..7).for_each(|_| _ = fails(charge(&client, "a"), Answered, Server));
        assert_eq!((client.epoch(), mock.seen("ping").len()), (1, 2));
    }
}

#[test]
fn a_last_event_counts_without_its_blank_line_only_if_it_is_whole_and_the_stream_ends_cleanly() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.is_call() {
            let (reply, key) = (visit.run(), visit.key().to_owned());
            let data = if key == "cut" { &reply[..reply.len() - 2] } else { &reply };
            visit.open_stream(&format!("data: {data}{}", if key == "line" { "\r\n" } else { "" }));
            if key == "broken" { visit.hang_up() } else { visit.stream("") }
        }
    });
    let client = mock.client();
    assert_eq!(["bare", "line"].map(|key| charge(&client, key).unwrap()), ["bare", "line"]);
    says(&fails(charge(&client, "cut"), Unknown, ConnectionLost), "an unfinished event");
    fails(charge(&client, "broken"), Unknown, ConnectionLost);
}

#[test]
fn a_broken_stream_quotes_what_it_skipped_without_secrets() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.is_call() {
            let error = rpc_error(&Value::Null, 1, "no quota for hunter22");
            visit
                .open_stream(&format!("data: {error}\n\nevent: error\ndata: hunter22 is over\n\n"));
            visit.stream("");
        }
    });
    let client = builder(mock.http().header("X-Key", "hunter22")).build();
    let error = fails(charge(&client, "a"), Unknown, ConnectionLost);
    says(&error, "no quota for ***");
    says(&error, "*** is over");
}

#[test]
fn noise_beside_a_reply_is_reported_without_secrets() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.is_call() {
            let reply = visit.run();
            visit.open_stream(&format!("data: [\"key hunter22\",{reply}]\n\n"));
            visit.stream("");
        }
    });
    let client = builder(mock.http().header("X-Key", "hunter22")).build();
    let events = client.events();
    charge(&client, "a").unwrap();
    let skipped = |event| matches!(event, Event::Skipped { what, .. } if what.contains("key ***"));
    eventually("it is reported", || events.try_iter().any(skipped));
}

#[test]
fn a_token_provider_that_hangs_once_is_called_again() {
    let mock = Mock::new(Kind::Legacy, |_| {});
    let (calls, (_release, hang)) = (Arc::new(AtomicUsize::new(0)), bounded::<()>(0));
    let counted = calls.clone();
    let http = mock.http().bearer_token(move || {
        if counted.fetch_add(1, SeqCst) == 0 {
            _ = hang.recv();
        }
        Ok::<_, String>("token".into())
    });
    let client = builder(http).start_timeout(Duration::from_millis(500)).build();
    let brief = CallOptions::new().timeout(Duration::from_millis(50));
    fails(charge_with(&client, "early", brief), NotSent, StillStarting);
    eventually("a call gets a token", || charge(&client, "a").is_ok());
    assert!(calls.load(SeqCst) > 1);
}
