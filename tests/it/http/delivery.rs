//! The delivery table of `docs/http.md`, row by row.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::*;
use steadfast::mcp::Client;
use steadfast::{Delivery, ErrorKind, Http, Request, State};

use super::mock::rpc_error;
use super::{Kind, Mock, NOTHING, Visit, builder, charge, crowd, fails, look, says, stems_from};
use crate::support::{Port, eventually};

const NO_VALID_ID: &str = "Bad Request: No valid session ID provided";

/// A server that runs each call, and answers the first with each key through `mishap`.
fn runs_then(kind: Kind, mishap: impl Fn(&mut Visit<'_>) + Send + Sync + 'static) -> Mock {
    Mock::new(kind, move |visit| {
        if visit.is_call() && visit.nth == 1 && visit.key() != "next" {
            visit.run();
            mishap(visit);
        }
    })
}

fn with_token(mock: &Mock) -> Client {
    builder(mock.http().bearer_token(|| Ok::<_, String>("t".into()))).build()
}

/// Checks that `mishap` is `Unknown`, and that only an idempotent call is replayed after it.
#[track_caller]
fn is_lost(mishap: impl Fn(&mut Visit<'_>) + Copy + Send + Sync + 'static) {
    for kind in [Kind::Legacy, Kind::Modern] {
        let mock = runs_then(kind, mishap);
        let client = mock.client();
        fails(charge(&client, "charge"), Unknown, ConnectionLost);
        assert_eq!(look(&client, "look").unwrap(), "look");
        assert_eq!(mock.ledger(), ["charge", "look", "look"]);
        assert_eq!(client.epoch(), 1);
    }
}

/// Checks that `mishap` ends even an idempotent call, and leaves the session alone.
#[track_caller]
fn is_final(
    kind: Kind,
    verdict: (Delivery, ErrorKind),
    mishap: impl Fn(&mut Visit<'_>) + Send + Sync + 'static,
) {
    let mock = runs_then(kind, mishap);
    let client = mock.client();
    fails(look(&client, "look"), verdict.0, verdict.1);
    charge(&client, "next").unwrap();
    assert_eq!(mock.ledger(), ["look", "next"]);
    assert_eq!(client.epoch(), 1);
}

#[test]
fn a_refused_connection_is_not_sent_and_a_server_that_returns_is_used_again() {
    for kind in [Kind::Modern, Kind::Legacy] {
        let mut mock = Mock::new(kind, |_| {});
        let (short, hold) = (Duration::from_millis(1), Duration::from_millis(100));
        let client = builder(mock.http()).backoff(short, short).hold(hold, hold).build();
        charge(&client, "before").unwrap();

        mock.go_down();
        eventually("the client holds off", || {
            let error = charge(&client, "outage").unwrap_err();
            assert_eq!(error.delivery(), NotSent, "{error}");
            says(&error, "refused");
            client.counters().faults > 5 && client.state() == State::Idle
        });
        mock.come_up();
        eventually("the hold ends", || charge(&client, "after").is_ok());
        assert_eq!(mock.ledger(), ["after", "before"]);
    }
}

#[test]
fn a_name_that_does_not_resolve_is_not_sent() {
    // No query can be made for an empty label, so this asks nobody.
    let port = Port::reserve();
    let http = Http::new(format!("http://a..localhost:{}/", port.address.port()));
    fails(charge(&builder(http).attempts(1).build(), "a"), NotSent, StartFailed);
}

#[cfg(feature = "tls")]
#[test]
fn a_failed_tls_handshake_is_not_sent() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let http = Http::new(mock.url().replace("http:", "https:"));
    fails(charge(&builder(http).attempts(1).build(), "a"), NotSent, StartFailed);
    assert!(mock.all_seen().is_empty());
}

#[test]
fn a_401_is_not_sent_and_says_what_the_server_asks_for() {
    const CHALLENGE: &str = r#"Bearer resource_metadata="https://a.test/meta", scope="pay""#;
    for refused in ["server/discover", "tools/call"] {
        let mock = Mock::new(Kind::Modern, move |visit| {
            if visit.method() == refused {
                let challenge = format!("WWW-Authenticate: {CHALLENGE}");
                let id = if visit.is_call() { &Value::Null } else { &visit.json["id"] };
                visit.respond(401, &[&challenge], &rpc_error(id, -32001, "who are you?"));
            }
        });
        says(&fails(charge(&mock.client(), "a"), NotSent, Unauthorized), CHALLENGE);
        assert_eq!(mock.ledger(), NOTHING);
    }
}

#[test]
fn a_result_is_the_reply_whatever_refusal_it_comes_in() {
    for status in [400, 401, 403, 404] {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.is_call() {
                visit.respond(status, &["WWW-Authenticate: Bearer"], &visit.run());
            }
        });
        assert_eq!(charge(&with_token(&mock), "a").unwrap(), "a");
        assert_eq!(mock.ledger(), ["a"], "{status}");
    }
}

#[test]
fn a_401_that_may_come_from_the_tool_is_sent_again_only_if_idempotent() {
    type Mishap = fn(&mut Visit<'_>);
    let mishaps: [(Delivery, Mishap); 4] = [
        (Answered, |visit| visit.respond(401, &[], &visit.error(-32001, "the upstream said 401"))),
        (Unknown, |visit| visit.respond(401, &["Content-Type: text/event-stream"], "data: {}\n\n")),
        (Unknown, |visit| visit.respond(401, &["Content-Encoding: br"], "?")),
        (Unknown, |visit| {
            visit.write("HTTP/1.1 401 X\r\nContent-Length: 99\r\n\r\n{\"jsonrpc\":");
            visit.hang_up();
        }),
    ];
    for (delivery, mishap) in mishaps {
        let mock = runs_then(Kind::Legacy, mishap);
        let client = with_token(&mock);
        fails(charge(&client, "charge"), delivery, Unauthorized);
        look(&client, "look").unwrap();
        assert_eq!(mock.ledger(), ["charge", "look", "look"]);
        is_final(Kind::Legacy, (delivery, Unauthorized), mishap);
    }
}

#[test]
fn a_refusal_with_a_damaged_reply_in_it_proves_nothing() {
    type Damage = fn(String) -> String;
    let damages: [Damage; 3] = [
        |reply| reply.replace("-32001", "NaN"),
        |reply| reply.replace("no", "n\no"),
        |reply| reply + "<br>Warning",
    ];
    for (status, kind) in [(401, Unauthorized), (404, InvalidReply)] {
        for damage in damages {
            let mock = runs_then(Kind::Legacy, move |visit| {
                visit.respond(status, &[], &damage(visit.error(-32001, "no")));
            });
            fails(charge(&with_token(&mock), "a"), Unknown, kind);
            assert_eq!(mock.ledger(), ["a"]);
        }
    }
}

#[test]
fn a_server_that_forbids_listing_its_tools_may_still_run_them() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.method() == "tools/list" {
            visit.respond(403, &[], &visit.error(-32001, "no"));
        }
    });
    assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
}

#[test]
fn a_403_with_a_json_rpc_error_keeps_its_challenge_and_the_session() {
    let mock = runs_then(Kind::Legacy, |visit| {
        visit.respond(403, &["WWW-Authenticate: Bearer scope=pay"], &visit.error(-32001, "no"));
    });
    let client = mock.client();
    for key in ["a", "b", "c", "d"] {
        let error = fails(look(&client, key), Answered, Unauthorized);
        says(&error, "scope=pay");
        assert_eq!(error.rpc().unwrap().code, -32001);
    }
    assert_eq!((mock.ledger().len(), client.epoch()), (4, 1));
}

#[test]
fn a_gateway_that_forbids_the_probe_is_greeted_with_initialize() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.method() == "server/discover" {
            visit.respond(403, &[], &visit.error(-32001, "the method is not allowed"));
        }
    });
    assert_eq!(charge(&mock.client(), "a").unwrap(), "a");
}

#[test]
fn callers_who_all_meet_a_lost_session_share_one_handshake_and_run_once() {
    const CALLERS: usize = 8;
    type Refusal = fn(&Visit<'_>) -> (u16, String);
    let refusals: [Refusal; 6] = [
        |_| (404, String::new()),
        |_| (404, rpc_error(&Value::Null, -32001, "Session not found")),
        |_| (404, rpc_error(&json!("server-error"), -32600, "Session not found")),
        |_| (400, NO_VALID_ID.to_owned()),
        |visit| (400, visit.error(-32000, NO_VALID_ID)),
        |_| (400, rpc_error(&Value::Null, -32000, "Bad Request: Server not initialized")),
    ];
    for refusal in refusals {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.is_call() && visit.header("mcp-session-id") == Some("session1") {
                // So that the others are in flight when the first hears of it.
                visit.server.await_seen("tools/call", CALLERS);
                let (status, body) = refusal(visit);
                visit.respond(status, &[], &body);
            }
        });
        let client = builder(mock.http()).attempts(2).build();
        let (keys, outcomes) = crowd(&client, CALLERS);
        assert_eq!(outcomes.into_iter().map(Result::unwrap).collect::<Vec<_>>(), keys);
        assert_eq!(mock.ledger(), keys);
        let greetings = mock.seen("initialize");
        assert_eq!(greetings.len(), 2);
        assert_eq!(greetings[1].header("mcp-session-id"), None);
    }
}

#[test]
fn a_session_that_is_lost_every_time_is_not_sent() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.is_call() {
            visit.respond(404, &[], "");
        }
    });
    says(&fails(charge(&mock.client(), "a"), NotSent, ConnectionLost), "the session is gone");
    assert_eq!((mock.seen("tools/call").len(), mock.ledger().len()), (3, 0));
}

#[test]
fn a_neighbour_may_finish_when_the_session_is_lost() {
    let mock = Mock::new(Kind::Legacy, |visit| match (visit.key(), visit.nth) {
        ("served", _) => {
            let reply = visit.run();
            visit.server.await_run("go on");
            visit.respond(200, &[], &reply);
        }
        ("stuck", _) => {
            visit.run();
            visit.await_hang_up();
        }
        ("refused", 1) => visit.respond(404, &[], ""),
        _ => {}
    });
    let (client, bystander) = (mock.client(), mock.client());
    bystander.start().unwrap();
    thread::scope(|scope| {
        let served = scope.spawn(|| charge(&client, "served"));
        let stuck = scope.spawn(|| charge(&client, "stuck"));
        mock.await_run("served");
        mock.await_run("stuck");
        let refused = scope.spawn(|| charge(&client, "refused"));
        eventually("the session is given up", || client.counters().faults == 1);
        charge(&bystander, "go on").unwrap();
        assert_eq!(served.join().unwrap().unwrap(), "served");
        fails(stuck.join().unwrap(), Unknown, ConnectionLost);
        refused.join().unwrap().unwrap();
    });
    assert_eq!(mock.ledger(), ["go on", "refused", "served", "stuck"]);
}

#[test]
fn a_404_or_400_that_proves_nothing_is_unknown() {
    let unknown = (Unknown, InvalidReply);
    is_final(Kind::Modern, unknown, |visit| visit.respond(404, &[], "no session id was sent"));
    is_final(Kind::Modern, unknown, |visit| visit.respond(400, &[], NO_VALID_ID));
    is_final(Kind::Legacy, unknown, |visit| visit.respond(400, &[], "unknown session"));
    is_final(Kind::Legacy, unknown, |visit| {
        visit.respond(400, &[], &format!("the tool's backend said: {NO_VALID_ID}"));
    });
    is_final(Kind::Legacy, unknown, |visit| {
        visit.write("HTTP/1.1 404 X\r\nContent-Length: 99\r\n\r\n{\"jsonrpc\":");
        visit.hang_up();
    });
    is_final(Kind::Legacy, unknown, |visit| {
        visit.write("HTTP/1.1 404 X\r\n\r\n{\"jsonrpc\":");
        visit.hang_up();
    });
    is_final(Kind::Legacy, unknown, |visit| visit.respond(404, &["Content-Encoding: br"], "?"));
    is_final(Kind::Legacy, unknown, |visit| {
        let event = format!("data: {}\n\n", visit.error(-32601, "no such method"));
        visit.respond(404, &["Content-Type: text/event-stream"], &event);
    });
}

#[test]
fn a_json_rpc_error_in_a_refusal_is_the_reply() {
    let answered = (Answered, Server);
    is_final(Kind::Legacy, answered, |visit| visit.respond(404, &[], &visit.error(-32601, "no")));
    is_final(Kind::Legacy, answered, |visit| visit.respond(500, &[], &visit.error(-32603, "no")));
    is_final(Kind::Legacy, answered, |visit| visit.respond(400, &[], &visit.error(1, NO_VALID_ID)));
    for status in [200, 400] {
        is_final(Kind::Modern, answered, move |visit| {
            visit.respond(status, &[], &rpc_error(&Value::Null, -32600, "no"));
        });
    }
}

#[test]
fn other_answers_without_a_reply_are_unknown_and_final() {
    is_final(Kind::Modern, (Unknown, Unauthorized), |visit| visit.respond(403, &[], ""));
    for status in [200, 202, 302, 303, 413] {
        is_final(Kind::Modern, (Unknown, InvalidReply), move |visit| {
            visit.respond(status, &["Location: /mcp"], "<html>");
        });
    }
}

#[test]
fn a_429_is_retried_only_if_idempotent_and_only_after_its_pause() {
    let in_two_seconds = || httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(2));
    for pause in [(|| "1".to_owned()) as fn() -> String, in_two_seconds] {
        let mock = runs_then(Kind::Legacy, move |visit| {
            visit.respond(429, &[&format!("Retry-After: {}", pause())], "");
        });
        let client = mock.client();
        fails(charge(&client, "charge"), Unknown, RateLimited);
        let began = Instant::now();
        look(&client, "look").unwrap();
        assert!(began.elapsed() >= Duration::from_secs(1));
        assert_eq!(mock.ledger(), ["charge", "look", "look"]);
    }
}

#[test]
fn a_429_whose_pause_outlasts_the_deadline_ends_the_call() {
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(86_400));
    for pause in ["3600".to_owned(), u64::MAX.to_string(), tomorrow] {
        is_final(Kind::Modern, (Unknown, RateLimited), move |visit| {
            visit.respond(429, &[&format!("Retry-After: {pause}")], "");
        });
    }
}

#[test]
fn a_429_with_a_json_rpc_error_is_answered_and_still_retried_if_idempotent() {
    let mock = runs_then(Kind::Modern, |visit| {
        visit.respond(429, &["Retry-After: 0"], &visit.error(7, "slow down"));
    });
    let client = mock.client();
    assert_eq!(fails(charge(&client, "charge"), Answered, RateLimited).rpc().unwrap().code, 7);
    look(&client, "look").unwrap();
    assert_eq!(mock.ledger(), ["charge", "look", "look"]);
}

#[test]
fn a_429_to_a_probe_is_a_sign_of_life() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        // Only a server that has answered a probe is blamed for missing one.
        if visit.method() == "ping" && visit.nth > 1 {
            visit.respond(429, &[], "");
        }
    });
    let client = builder(mock.http()).health_interval(Duration::from_millis(750)).build();
    let _pin = client.pin();
    client.start().unwrap();
    eventually("four probes are refused", || mock.seen("ping").len() > 5);
    assert_eq!((mock.seen("initialize").len(), client.counters().faults), (1, 0));
}

#[test]
fn retry_after_puts_off_the_next_handshake() {
    for status in [429, 503] {
        let times = Arc::new(Mutex::new(Vec::new()));
        let noted = times.clone();
        let mock = Mock::new(Kind::Modern, move |visit| {
            noted.lock().push(Instant::now());
            if visit.method() == "server/discover" && visit.nth == 1 {
                visit.respond(status, &["Retry-After: 1"], "");
            }
        });
        let client = builder(mock.http()).era(steadfast::mcp::Era::Modern).build();
        charge(&client, "a").unwrap();
        let times = times.lock();
        assert!(times[1] - times[0] >= Duration::from_secs(1));
    }
}

#[test]
fn a_connection_that_breaks_after_the_request_is_unknown() {
    is_lost(|visit| visit.hang_up());
    is_lost(|visit| {
        visit.write("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{");
        visit.hang_up();
    });
}

#[test]
fn a_stream_that_breaks_or_ends_without_the_reply_is_unknown() {
    is_lost(|visit| {
        visit.open_stream("data: {\"jsonrpc\":");
        visit.hang_up();
    });
    is_lost(|visit| {
        visit.open_stream(": hello\n\n");
        visit.stream("");
    });
}

#[test]
fn a_5xx_is_unknown() {
    is_lost(|visit| visit.respond(500, &[], &rpc_error(&Value::Null, -32603, "oops")));
    is_lost(|visit| visit.respond(502, &[], &visit.error(-32603, "the upstream is gone")));
    is_lost(|visit| visit.respond(503, &["Retry-After: 0"], ""));
    is_lost(|visit| visit.respond(504, &[], "<html>"));
}

#[test]
fn a_failed_resumption_is_unknown_whatever_the_get_is_told() {
    for (status, body) in [(404, ""), (400, NO_VALID_ID), (401, ""), (405, ""), (503, ""), (0, "")]
    {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.key() == "charge" {
                visit.run();
                visit.open_stream("id: 1\nretry: 10\ndata:\n\n");
                visit.hang_up();
            } else if visit.header("last-event-id").is_some() {
                if status == 0 { visit.hang_up() } else { visit.respond(status, &[], body) }
            }
        });
        let client = with_token(&mock);
        says(&fails(charge(&client, "charge"), Unknown, ConnectionLost), "could not be resumed");
        charge(&client, "next").unwrap();
        assert_eq!(mock.ledger(), ["charge", "next"], "{status}");
    }
}

#[test]
fn a_redirect_that_leads_nowhere_is_unknown() {
    let port = Port::reserve();
    let location = format!("Location: http://{}/", port.address);
    let mock = runs_then(Kind::Modern, move |visit| visit.respond(307, &[&location], ""));
    fails(charge(&mock.client(), "a"), Unknown, ConnectionLost);
    assert_eq!(mock.ledger(), ["a"]);
}

#[test]
fn a_refusal_after_a_redirect_does_not_clear_the_first_hop() {
    for (status, kind) in [(401, Unauthorized), (404, ConnectionLost)] {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.path == "/next" {
                visit.respond(status, &[], "");
            } else if visit.is_call() {
                visit.run();
                visit.respond(307, &["Location: /next"], "");
            }
        });
        fails(charge(&with_token(&mock), "a"), Unknown, kind);
        assert_eq!(mock.ledger(), ["a"]);
    }
}

#[test]
fn calls_skip_a_redirect_that_only_adds_a_slash_and_so_survive_a_lost_session() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.path == "/mcp" {
            visit.respond(307, &["Location: /mcp/"], "");
        } else if visit.is_call() && visit.header("mcp-session-id") == Some("session1") {
            visit.respond(404, &[], "");
        }
    });
    charge(&mock.client(), "a").unwrap();
    let paths: Vec<_> = mock.seen("tools/call").into_iter().map(|seen| seen.path).collect();
    assert_eq!(paths, ["/mcp/", "/mcp/"]);
    assert_eq!(mock.ledger(), ["a"]);
}

#[test]
fn any_other_redirect_is_asked_for_each_time() {
    for target in ["/other/", "/mcp/?ticket=1"] {
        let mock = Mock::new(Kind::Modern, move |visit| {
            if visit.path == "/mcp" {
                visit.respond(307, &[&format!("Location: {target}")], "");
            }
        });
        charge(&mock.client(), "a").unwrap();
        let paths: Vec<_> = mock.seen("tools/call").into_iter().map(|seen| seen.path).collect();
        assert_eq!(paths, ["/mcp", target]);
    }
}

#[test]
fn a_reply_that_breaks_off_has_the_io_error_as_a_source() {
    let mishaps: [fn(&mut Visit<'_>); 3] = [
        |visit| visit.write("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"),
        |visit| visit.open_stream("data: {"),
        |visit| visit.open_stream("id: 1\nretry: 10\ndata:\n\n"),
    ];
    for mishap in mishaps {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.is_call() {
                mishap(visit);
                visit.hang_up();
            } else if visit.header("last-event-id").is_some() {
                visit.hang_up();
            }
        });
        let error = fails(charge(&mock.client(), "a"), Unknown, ConnectionLost);
        assert!(stems_from::<std::io::Error>(&error), "{error:?}");
    }
}

#[test]
fn a_message_over_the_limit_fails_its_own_call_alone() {
    let floods: [fn(&mut Visit<'_>); 3] = [
        |visit| visit.write("HTTP/1.1 200 OK\r\nContent-Length: 4097\r\n\r\n"),
        |visit| visit.write(&format!("HTTP/1.1 200 OK\r\n\r\n{}", " ".repeat(4097))),
        |visit| visit.open_stream(&format!("id: 1\n\ndata: {}", "x".repeat(4097))),
    ];
    for flood in floods {
        let mock = runs_then(Kind::Legacy, move |visit| {
            flood(visit);
            visit.await_hang_up();
        });
        let client = builder(mock.http()).max_message_size(4096).build();
        says(&fails(look(&client, "look"), Unknown, TooLarge), "4096");
        charge(&client, "next").unwrap();
        assert_eq!(mock.ledger(), ["look", "next"]);
        assert_eq!(client.epoch(), 1);
    }
}

#[test]
fn failures_spare_a_call_that_is_being_served() {
    let mock = Mock::new(Kind::Legacy, |visit| match visit.key() {
        "slow" => {
            let reply = visit.run();
            visit.server.await_run("last");
            visit.respond(200, &[], &reply);
        }
        "bad" => visit.respond(502, &[], ""),
        _ => {}
    });
    let client = mock.client();
    thread::scope(|scope| {
        let slow = scope.spawn(|| charge(&client, "slow"));
        mock.await_run("slow");
        (0..5).for_each(|_| _ = fails(charge(&client, "bad"), Unknown, ConnectionLost));
        charge(&client, "last").unwrap();
        assert_eq!(slow.join().unwrap().unwrap(), "slow");
    });
    assert_eq!(mock.ledger(), ["last", "slow"]);
    assert_eq!(client.epoch(), 1);
}

#[test]
fn a_session_that_keeps_failing_is_replaced() {
    let expired = rpc_error(&Value::Null, -32000, "expired");
    for (status, body) in [(503, String::new()), (400, "expired".into()), (400, expired)] {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.is_call() && visit.header("mcp-session-id") == Some("session1") {
                visit.respond(status, &[], &body);
            }
        });
        let client = mock.client();
        (0..3).for_each(|_| assert_ne!(charge(&client, "bad").unwrap_err().delivery(), NotSent));
        charge(&client, "good").unwrap();
        assert_eq!(mock.ledger(), ["good"]);
        assert_eq!(mock.seen("initialize").len(), 2);
    }
}

#[test]
fn a_failed_notification_is_unknown_and_ends_nothing() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.method() == "notifications/odd" {
            visit.respond(502, &[], "");
        }
    });
    let client = mock.client();
    let error = client.notify(Request::new("notifications/odd")).unwrap_err();
    assert_eq!(error.delivery(), Unknown, "{error}");
    charge(&client, "next").unwrap();
    assert_eq!((mock.seen("notifications/odd").len(), client.epoch()), (1, 1));
}

#[test]
fn the_end_of_the_http_sse_stream_is_unknown() {
    let flood = format!("\"{}\"", "x".repeat(4097));
    for kind in [ConnectionLost, TooLarge] {
        let flood = flood.clone();
        let mock = Mock::new(Kind::HttpSse, move |visit| {
            if visit.key() == "charge" {
                visit.run();
                visit.respond(202, &[], "");
                match kind {
                    TooLarge => visit.server.push(&flood),
                    _ => visit.server.close_connections(),
                }
            }
        });
        let client = builder(mock.http()).max_message_size(4096).build();
        fails(charge(&client, "charge"), Unknown, kind);
        eventually("the stream's end is seen", || client.counters().faults == 1);
        charge(&client, "next").unwrap();
        assert_eq!(mock.ledger(), ["charge", "next"]);
    }
}
