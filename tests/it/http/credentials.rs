//! Tokens, custom headers and secrets: who gets them, and who must not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use steadfast::Delivery::{Answered, NotSent, Unknown};
use steadfast::ErrorKind::*;
use steadfast::{CallOptions, Http, Request, RpcError};

use super::{
    Kind, Mock, NOTHING, builder, charge, charge_with, crowd, fails, is_alone, says, stems_from,
};

/// Gives `http` a provider that passes `grant` the number of the call, and returns their count.
fn counted(
    http: Http,
    grant: impl Fn(usize) -> Result<String, &'static str> + Send + Sync + 'static,
) -> (Http, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let counter = asked.clone();
    (http.bearer_token(move || grant(counter.fetch_add(1, SeqCst) + 1)), asked)
}

/// Refuses calls with the first token, once `callers` of them have come.
fn expiring(callers: usize) -> Mock {
    Mock::new(Kind::Legacy, move |visit| {
        if visit.is_call() && visit.header("authorization") == Some("Bearer token1") {
            visit.server.await_seen("tools/call", callers);
            visit.respond(401, &[], "");
        }
    })
}

#[test]
fn a_token_is_refreshed_once_however_many_callers_are_refused() {
    let mock = expiring(8);
    let (http, asked) = counted(mock.http(), |nth| Ok(format!("token{nth}\n")));
    let client = builder(http).attempts(1).build();
    let (keys, outcomes) = crowd(&client, 8);
    assert!(outcomes.iter().all(Result::is_ok), "{outcomes:?}");
    assert_eq!(mock.ledger(), keys);
    assert_eq!((asked.load(SeqCst), client.epoch()), (2, 1));
}

#[test]
fn a_failed_refresh_is_shared_too_and_the_next_call_asks_again() {
    let mock = expiring(8);
    let grant = |nth| if nth == 2 { Err("the vault is sealed") } else { Ok(format!("token{nth}")) };
    let (http, asked) = counted(mock.http(), grant);
    let client = builder(http).build();
    for outcome in crowd(&client, 8).1 {
        says(&fails(outcome, NotSent, Unauthorized), "the vault is sealed");
    }
    assert_eq!(asked.load(SeqCst), 2);
    charge(&client, "next").unwrap();
    assert_eq!(mock.ledger(), ["next"]);
}

#[test]
fn a_fresh_token_that_is_refused_ends_the_call() {
    let mock = expiring(1);
    let (http, asked) = counted(mock.http(), |_| Ok("token1".into()));
    fails(charge(&builder(http).build(), "a"), NotSent, Unauthorized);
    assert_eq!((asked.load(SeqCst), mock.seen("tools/call").len()), (2, 2));
}

#[test]
fn a_token_that_falls_short_is_replaced_for_the_next_call() {
    for (status, error, grants) in
        [(403, "insufficient_scope", 2), (401, "invalid_token", 2), (403, "other", 1)]
    {
        let mock = Mock::new(Kind::Legacy, move |visit| {
            if visit.key() == "a" {
                let challenge = format!("WWW-Authenticate: Bearer error=\"{error}\"");
                visit.respond(status, &[&challenge], &visit.error(-32001, "no"));
            }
        });
        let (http, asked) = counted(mock.http(), |nth| Ok(format!("token{nth}")));
        let client = builder(http).build();
        fails(charge(&client, "a"), Answered, Unauthorized);
        charge(&client, "b").unwrap();
        charge(&client, "c").unwrap();
        let calls = mock.seen("tools/call");
        assert_eq!((calls.len(), asked.load(SeqCst)), (3, grants));
        assert_eq!(calls[1].header("authorization").unwrap(), format!("Bearer token{grants}"));
    }
}

#[test]
fn a_token_stays_hidden_after_others_have_replaced_it() {
    let mock = Mock::new(Kind::Legacy, |visit| match visit.key() {
        "" => {}
        "quote" => visit.respond(400, &[], "Bearer token1"),
        _ => visit.respond(403, &["WWW-Authenticate: Bearer error=insufficient_scope"], ""),
    });
    let client = builder(counted(mock.http(), |nth| Ok(format!("token{nth}"))).0).build();
    (0..3).for_each(|_| _ = fails(charge(&client, "a"), Unknown, Unauthorized));
    says(&charge(&client, "quote").unwrap_err(), "Bearer ***");
}

#[test]
fn a_token_is_hidden_however_a_gateway_escapes_it() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        if visit.is_call() {
            visit.respond(401, &[], r#"{"detail":"bad token hunter2\/a\u002Bb"}"#);
        }
    });
    let client = builder(counted(mock.http(), |_| Ok("hunter2/a+b".into())).0).build();
    says(&fails(charge(&client, "a"), NotSent, Unauthorized), "bad token ***");
}

#[test]
fn a_handshake_does_not_wait_for_the_end_of_a_401() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        visit.write("HTTP/1.1 401 X\r\nWWW-Authenticate: Bearer realm=a\r\n\r\nand so on");
        visit.await_hang_up();
    });
    says(&fails(charge(&mock.client(), "a"), NotSent, Unauthorized), "realm=a");
}

#[test]
fn a_handshake_gets_a_fresh_token_even_if_its_401_has_its_id() {
    let mock = Mock::new(Kind::Modern, |visit| {
        if visit.header("authorization") == Some("Bearer token1") {
            visit.respond(401, &[], &visit.error(-32001, "expired"));
        }
    });
    let (http, _) = counted(mock.http(), |nth| Ok(format!("token{nth}")));
    assert_eq!(charge(&builder(http).attempts(1).build(), "a").unwrap(), "a");
}

#[cfg(target_os = "linux")]
#[test]
fn a_401_that_cuts_an_upload_short_is_heard() {
    let mock = Mock::new(Kind::Legacy, |_| {});
    let (http, asked) = counted(mock.http(), |nth| Ok(format!("token{nth}")));
    let client = builder(http).attempts(1).build();
    // More than the kernel buffers.
    let padding = "x".repeat(12 << 20);
    let upload = |key| {
        let result = client.call_tool("charge", json!({ "key": key, "padding": padding }));
        result.map(|result| result.text())
    };
    mock.refuse_uploads(3);
    fails(upload("refused twice"), NotSent, Unauthorized);
    upload("refused once").unwrap();
    assert_eq!((mock.ledger(), asked.load(SeqCst)), (vec!["refused once".to_owned()], 3));
}

#[test]
fn a_list_is_not_remembered_from_one_token_to_the_next() {
    let mock = expiring(1);
    let client = builder(counted(mock.http(), |nth| Ok(format!("token{nth}"))).0).build();
    let listings = || client.list_tools().map(|_| mock.seen("tools/list").len()).unwrap();
    assert_eq!([listings(), listings()], [1, 1]);
    charge(&client, "a").unwrap();
    assert_eq!([listings(), listings()], [2, 2]);
}

#[test]
fn the_error_of_a_provider_is_a_source_and_never_the_reply_of_the_server() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let http = mock.http().bearer_token(|| Err(RpcError::new(7, "sealed")));
    let error = fails(charge(&builder(http).build(), "a"), NotSent, Unauthorized);
    assert!(stems_from::<RpcError>(&error) && error.rpc().is_none());
}

#[test]
fn a_provider_that_panics_or_returns_no_token_strands_nobody() {
    let mock = expiring(1);
    let (http, _) = counted(mock.http(), |nth| match nth {
        2 => panic!("no vault"),
        3 => Ok("a\r\nX-Evil: 1".into()),
        _ => Ok(format!("token{nth}")),
    });
    let client = builder(http).build();
    says(&fails(charge(&client, "a"), NotSent, Panicked), "no vault");
    assert!(!fails(charge(&client, "b"), NotSent, Unauthorized).to_string().contains("Evil"));
    charge(&client, "c").unwrap();
    assert_eq!(mock.ledger(), ["c"]);
}

#[test]
fn a_call_that_gives_up_before_its_body_left_never_runs() {
    let mock = expiring(1);
    let (asking, asked) = crossbeam_channel::unbounded();
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    let (http, _) = counted(mock.http(), move |nth| {
        if nth == 2 {
            asking.send(()).unwrap();
            _ = released.recv();
        }
        Ok(format!("token{nth}"))
    });
    let client = builder(http).build();
    let token = steadfast::CancelToken::new();
    std::thread::scope(|scope| {
        let call =
            scope.spawn(|| charge_with(&client, "a", CallOptions::new().cancel_token(&token)));
        asked.recv_timeout(crate::support::PATIENCE).unwrap();
        token.cancel();
        fails(call.join().unwrap(), NotSent, Cancelled);
    });
    let brief = CallOptions::new().timeout(Duration::from_millis(50));
    fails(charge_with(&client, "b", brief), NotSent, Timeout);
    drop(release);
    charge(&client, "c").unwrap();
    client.shutdown();
    assert_eq!(mock.ledger(), ["c"]);
}

#[test]
fn a_blocked_provider_does_not_hold_up_a_shutdown() {
    let mock = expiring(1);
    let (_release, released) = crossbeam_channel::bounded::<()>(0);
    let (http, asked) = counted(mock.http(), move |nth| match nth {
        1 => Ok("token1".into()),
        _ => released.recv().map(|()| String::new()).or(Err("the test is over")),
    });
    let client = builder(http).drain_timeout(Duration::ZERO).build();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| charge(&client, "a"));
        crate::support::eventually("the provider blocks", || asked.load(SeqCst) == 2);
        client.shutdown();
        fails(call.join().unwrap(), NotSent, ShutDown);
    });
    assert_eq!(mock.ledger(), NOTHING);
}

fn with_secrets(mock: &Mock) -> Http {
    Http::new(
        mock.url().replace("//", "//user:SECRET%40pw@") + "/SECRET-in-the-path?key=SECRET-query",
    )
    .header("X-Key", "Key SECRET-header")
    .bearer_token(|| Ok::<_, String>("SECRET-token".into()))
}

#[track_caller]
fn got_no_secret(mock: &Mock) {
    for seen in mock.all_seen() {
        assert!(!format!("{seen:?}").contains("SECRET"), "{seen:?}");
        assert_eq!((seen.header("authorization"), seen.header("mcp-session-id")), (None, None));
    }
}

#[test]
fn a_redirect_keeps_the_credentials_only_within_the_origin() {
    let other = Mock::new(Kind::Legacy, |_| {});
    let elsewhere = format!("Location: {}", other.url());
    let mock = Mock::new(Kind::Legacy, move |visit| match (visit.key(), visit.nth) {
        ("near", 1) => visit.respond(307, &["Location: /moved"], ""),
        ("far", 1) => visit.respond(308, &[&elsewhere], ""),
        _ if visit.verb == "GET" => visit.respond(302, &[&elsewhere], ""),
        _ => {}
    });
    let client = builder(with_secrets(&mock)).build();
    charge(&client, "near").unwrap();
    charge(&client, "far").unwrap();
    assert_eq!((mock.ledger(), other.ledger()), (vec!["near".into()], vec!["far".into()]));

    let moved = &mock.seen("tools/call")[1];
    let kept = ["authorization", "x-key", "mcp-session-id"].map(|name| moved.header(name).unwrap());
    assert_eq!(moved.path, "/moved");
    assert_eq!(kept, ["Bearer SECRET-token", "Key SECRET-header", "session1"]);
    other.await_seen("GET", 1);
    got_no_secret(&other);
}

fn with_header(key: &str, name: &str, value: &str) -> Request {
    let mut call =
        Request::new("tools/call").params(json!({ "name": "charge", "arguments": { "key": key } }));
    call.set_headers(vec![(name.into(), value.into())]);
    call
}

#[test]
fn a_header_of_one_request_stays_within_the_origin_too() {
    let other = Mock::new(Kind::Modern, |_| {});
    let elsewhere = format!("Location: {}", other.url());
    let mock = Mock::new(Kind::Modern, move |visit| {
        if visit.is_call() {
            visit.respond(307, &[&elsewhere], "");
        }
    });
    mock.client().request(with_header("a", "Authorization", "SECRET")).unwrap();
    assert_eq!(mock.seen("tools/call")[0].header("authorization"), Some("SECRET"));
    assert_eq!(other.seen("tools/call")[0].header("mcp-name"), Some("charge"));
    got_no_secret(&other);
}

#[test]
fn a_request_cannot_set_a_reserved_header() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let outcome = mock.client().request(with_header("a", "Mcp-Session-Id", "mine"));
    says(&fails(outcome.map(|raw| raw.to_string()), NotSent, InvalidRequest), "transport's own");
    assert_eq!(mock.ledger(), NOTHING);
}

#[test]
fn hiding_secrets_spoils_no_verdict_no_data_and_no_result() {
    let mock = Mock::new(Kind::Legacy, |visit| {
        let error = |code: i64| {
            let error = json!({ "code": code, "message": "no", "data": [true, "a \"b\"", "true"] });
            json!({ "jsonrpc": "2.0", "id": visit.json["id"], "error": error }).to_string()
        };
        let (status, body) = match (visit.key(), visit.nth) {
            ("Server", 1) => (400, visit.error(-32000, "Bad Request: Server not initialized")),
            ("refused", _) => (400, error(-32602)),
            ("needs a visit", _) => (200, error(-32042)),
            _ => return,
        };
        visit.respond(status, &[], &body);
    });
    let http = mock.http().header("X-A", "true").header("X-B", "a \"b\"").header("X-C", "Server");
    let client = builder(http).build();
    assert_eq!((charge(&client, "Server").unwrap().as_str(), client.epoch()), ("Server", 2));
    let data = |key| charge(&client, key).unwrap_err().rpc().unwrap().data.clone().unwrap();
    assert_eq!(data("refused"), json!([true, "***", "***"]));
    assert_eq!(data("needs a visit"), json!([true, "a \"b\"", "true"]));
}

#[test]
fn a_404_from_another_origin_is_no_lost_session() {
    let other = Mock::new(Kind::Legacy, |visit| {
        visit.run();
        visit.respond(404, &[], "");
    });
    let elsewhere = format!("Location: {}", other.url());
    let mock = Mock::new(Kind::Legacy, move |visit| {
        if visit.is_call() {
            visit.respond(307, &[&elsewhere], "");
        }
    });
    fails(charge(&mock.client(), "a"), Unknown, InvalidReply);
    assert_eq!(other.ledger(), ["a"]);
}

#[test]
fn an_endpoint_on_another_origin_gets_no_credentials() {
    let other = Mock::new(Kind::HttpSse, |visit| visit.respond(401, &[], ""));
    let endpoint = other.url();
    let mock = Mock::new(Kind::HttpSse, move |visit| {
        if visit.verb == "GET" {
            visit.open_shared_stream(&endpoint);
        }
    });
    fails(charge(&builder(with_secrets(&mock)).build(), "a"), NotSent, Unauthorized);
    assert!(!other.seen("initialize").is_empty());
    got_no_secret(&other);
}

#[test]
fn a_password_in_the_url_becomes_basic_authentication() {
    let mock = Mock::new(Kind::Modern, |_| {});
    charge(&builder(Http::new(mock.url().replace("//", "//me:p%40ss@"))).build(), "a").unwrap();
    let seen = &mock.seen("tools/call")[0];
    assert_eq!(seen.header("authorization"), Some("Basic bWU6cEBzcw=="));
    assert_eq!(seen.header("host").unwrap(), mock.port.address.to_string());
}

struct Log(Mutex<String>);

impl log::Log for Log {
    /// The HTTP library's own `trace` is a dump of the wire.
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() < log::Level::Trace || !metadata.target().starts_with("ureq")
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            let line = format!("{}: {}\n", record.target(), record.args());
            self.0.lock().push_str(&line);
        }
    }

    fn flush(&self) {}
}

#[test]
fn secrets_stay_out_of_errors_events_logs_and_debug_even_if_the_server_quotes_them() {
    static LOG: Log = Log(Mutex::new(String::new()));
    if !is_alone(&[]) {
        return;
    }
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let mut mock = Mock::new(Kind::Legacy, |visit| {
        let [token, key] = ["authorization", "x-key"].map(|name| visit.header(name).unwrap());
        let quote = format!("{token} {key} {} {:?}", visit.path, visit.header("mcp-session-id"));
        match visit.key() {
            "401" => visit.respond(401, &[&format!("WWW-Authenticate: Bearer {quote}")], ""),
            "400" => visit.respond(400, &[], &visit.error(-32602, &quote)),
            "200" => visit.respond(200, &[], &visit.error(-32602, &quote)),
            "stream" => {
                visit.open_stream(&format!("data: {quote}\n\ndata: {}\n\n", visit.error(1, &quote)))
            }
            "502" => visit.respond(502, &[], &quote),
            "307" => visit.respond(307, &[&format!("Location: {quote}")], ""),
            _ => {}
        }
    });
    let http = with_secrets(&mock);
    let client = builder(http.clone()).build();
    let events = client.events();
    let mut output = format!("{http:?} {client:?} {}", client.name());
    for key in ["401", "400", "200", "stream", "502", "307", "down"] {
        if key == "down" {
            mock.go_down();
        }
        let error = charge(&client, key).unwrap_err();
        output += &format!("\n{error} {error:?}");
    }
    output += &format!("{:?}", events.try_iter().collect::<Vec<_>>());
    output += &LOG.0.lock();
    assert!(output.contains("Bearer ***") && output.contains("\nsteadfast"), "{output}");
    assert!(!output.contains("SECRET") && !output.contains("session1"), "{output}");
}

#[test]
fn bad_settings_are_named_without_their_secrets_and_nothing_is_sent() {
    let mock = Mock::new(Kind::Modern, |_| {});
    let at = |rest: &str| Http::new(format!("http://{}{rest}", mock.port.address.ip()));
    let cases = [
        (Http::new("SECRET"), "must begin with http:// or https://"),
        (Http::new("http:///SECRET"), "has no host"),
        (at(":99999/SECRET"), "port is out of range"),
        (Http::new("http://a b/SECRET"), "the URL is invalid"),
        (mock.http().header("X-Key", "SECRET\r\nX-Evil: 1"), "x-key has a line break"),
        (mock.http().header("X-Key: SECRET", ""), "header number 1 is invalid"),
        (mock.http().header("Content-Length", "1"), "content-length is the transport's own"),
    ];
    mock.http().header("X-Key", "SECRET").check().unwrap();
    for (http, flaw) in cases {
        assert!(http.check().unwrap_err().to_string().contains(flaw), "{flaw}");
        let error = fails(charge(&builder(http).build(), "a"), NotSent, StartFailed);
        says(&error, flaw);
        assert!(!format!("{error:?}").contains("SECRET"), "{error:?}");
    }
    assert!(mock.all_seen().is_empty());
}

#[cfg(feature = "tls")]
#[test]
fn a_bad_ca_file_is_named() {
    let (mock, dir) = (Mock::new(Kind::Modern, |_| {}), tempfile::tempdir().unwrap());
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (name, text) in [("empty.pem", Some("")), ("bad.pem", Some(damaged)), ("none.pem", None)] {
        let path = dir.path().join(name);
        text.inspect(|text| std::fs::write(&path, text).unwrap());
        let http = mock.http().ca_file(path);
        assert!(http.check().unwrap_err().to_string().contains(name), "{name}");
        let client = builder(http).build();
        let error = fails(charge(&client, "a"), NotSent, StartFailed);
        says(&error, name);
        assert!(stems_from::<std::io::Error>(&error), "{error:?}");
    }
}

/// The body that was not seen may have been the call's reply.
#[cfg(target_os = "linux")]
#[test]
fn a_401_whose_body_is_lost_or_cannot_be_read_proves_nothing() {
    for encoding in [None, Some("Content-Encoding: gzip, gzip")] {
        let mock = Mock::new(Kind::Modern, move |visit| {
            if visit.is_call() {
                visit.run();
                match encoding {
                    Some(header) => visit.respond(401, &[header], "unreadable"),
                    None => {
                        visit.write("HTTP/1.1 401 X\r\n\r\n");
                        visit.reset();
                    }
                }
            }
        });
        let client = builder(counted(mock.http(), |nth| Ok(format!("token{nth}"))).0).build();
        assert_eq!(
            (charge(&client, "a").unwrap_err().delivery(), mock.ledger().len()),
            (Unknown, 1)
        );
    }
}
