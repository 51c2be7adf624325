//! What a server sends unasked, and the bounds on it.

use serde_json::{Value, json};

use super::memory::Fate::*;
use super::memory::Memory;
use super::{BRIEF, NEVER, briefly, builder, skipped, started, verdict, work};
use crate::checks::promptly;
use crate::{CallOptions, CancelToken, Delivery, ErrorKind, Event, RpcError};

#[test]
fn the_outbox_holds_1024_letters_and_delivers_them_in_order() {
    promptly(|| {
        let (server, client) = started([]);
        server.world().stalled = true;
        (0..1026).for_each(|id| server.say(json!({ "id": id, "method": "echo" })));
        assert_eq!(client.counters().skipped, 2);
        server.world().stalled = false;
        // A polite stop waits for the outbox only so long, which a loaded machine could outlast.
        server.until(|world| world.messages.len() > 1000);
        client.shutdown();
        let world = server.world();
        assert!(world.answers().iter().map(|answer| answer["id"].as_u64().unwrap()).eq(0..1024));
        assert_eq!(world.messages.last().unwrap()["method"], "bye");
    });
}

#[test]
fn the_outbox_is_full_at_16_mib_and_has_room_again_once_written() {
    use crate::connection::{Connection, Link, OutboundMessage, Outgoing, SendError, Stop};
    use crate::protocol::{Fault, Framing};
    use crate::wire::Frame;

    /// Each write says that it has begun, and then waits for leave to end.
    struct Turnstile(crossbeam_channel::Sender<()>);

    impl Link for Turnstile {
        fn send(&self, _: &Outgoing<'_>) -> Result<usize, SendError> {
            (0..2).try_for_each(|_| self.0.send(())).map(|()| 1).map_err(|_| SendError::Abandoned)
        }

        fn close(&self, _: Stop) -> Option<std::process::ExitStatus> {
            None
        }
    }

    promptly(|| {
        let (link, steps) = crossbeam_channel::bounded(0);
        let connection = std::sync::Arc::new(Connection::new(1, drop));
        connection.attach(Box::new(Turnstile(link)));
        let post = |size: usize| {
            let frame = Frame::new(vec![0; size - 1], Framing::Lines, usize::MAX).unwrap();
            connection
                .post(OutboundMessage {
                    frame: frame.into(),
                    id: None,
                    method: None,
                    headers: Vec::new(),
                    finish_by: None,
                    call: Default::default(),
                })
                .is_ok()
        };
        assert_eq!([(16 << 20) - 1, 1, 1].map(post), [true, true, false]);
        assert_eq!(steps.iter().take(3).count(), 3);
        assert!((0..1023).all(|_| post(2)) && !post(2));
        drop(steps);
        connection.close(Stop::Abort, Fault::lost("over"));
        assert!(post(1), "a message for a closed connection is dropped quietly");
        assert_eq!(
            std::sync::Arc::strong_count(&connection),
            1,
            "the outbox thread must have ended"
        );
    });
}

#[test]
fn a_request_that_cannot_be_served_gets_an_error() {
    promptly(|| {
        let server = Memory::new([], []);
        let client = builder(&server).max_message_size(256).build();
        client.start().unwrap();
        server.say(json!({ "id": 1, "method": "echo", "params": ["x".repeat(256)] }));
        server.say(json!({ "id": 2, "method": "panic" }));
        server.say(json!({ "id": 3, "method": "later", "params": [] }));
        server.until(|world| world.answers().len() == 3);
        for answer in server.world().answers() {
            assert_eq!(answer["error"]["code"], RpcError::INTERNAL_ERROR);
        }
    });
}

#[test]
fn sixteen_handlers_run_at_once_and_block_nothing() {
    promptly(|| {
        let (server, client) = started([]);
        let turnstile = client.protocol().turnstile.lock();
        (0..17).for_each(|id| server.say(json!({ "id": id, "method": "later" })));
        server.until(|world| !world.answers().is_empty());
        client.request(work(0, 0)).unwrap();
        drop(turnstile);
        server.until(|world| world.answers().len() == 17);
        for answer in server.world().answers() {
            assert_eq!(answer.get("error").is_some(), answer["id"] == 16);
        }
    });
}

#[test]
fn a_stream_holds_no_lease_and_ends_by_a_reply_or_a_notice() {
    promptly(|| {
        let (server, client) = started([LoseReply, LoseReply]);
        let opened = client.run("listen", &CallOptions::new(), |attempt| {
            let ids = [attempt.open_stream(&work(0, 0))?, attempt.open_stream(&work(0, 1))?];
            Ok((ids, attempt.peer()))
        });
        let ([answered, closed], peer) = opened.unwrap();
        assert_eq!(client.in_flight(), 0);
        peer.close_stream(closed);
        for id in [answered, closed, answered] {
            server.say(json!({ "id": id, "result": Value::Null }));
        }
        assert_eq!(*client.protocol().ended_streams.lock(), [(answered, true)]);
        server.until(|world| world.params_of("cancel") == [json!([closed])]);
    });
}

#[test]
fn stderr_comes_as_bounded_lines_and_its_last_8_kib_go_into_the_error() {
    promptly(|| {
        let (server, client) = started([RunThenCrash]);
        let (events, long) = (client.events(), "x".repeat(8192));
        for part in ["on", "e\r\n\ntwo\n", &format!("{long}y\n"), "last words"] {
            server.inbox().stderr(part.as_bytes());
        }
        let error = client.request(work(0, 0)).unwrap_err();
        assert_eq!(error.stderr().unwrap(), format!("{}y\nlast words", &long[12..]));
        client.shutdown();
        let line = |event| if let Event::Stderr { line } = event { Some(line) } else { None };
        let lines: Vec<_> = events.iter().filter_map(line).collect();
        assert_eq!(lines, ["one", "two", &long, "y", "last words"]);
    });
}

#[test]
fn noise_and_an_unfinished_message_are_reported() {
    promptly(|| {
        let (server, client) = started([]);
        let events = client.events();
        server.inbox().decoder().feed(b"banner\n{\"jsonrpc\"");
        let reports = skipped(events.try_iter());
        assert!(matches!(&reports[..], [a, b] if a.contains("banner") && b.contains("unfinished")));
    });
}

#[test]
fn a_logged_copy_of_our_request_is_not_answered() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        let events = client.events();
        let call = super::in_background(&client, 0, CallOptions::new());
        let id = server.id_of(0);
        server.say(json!({ "id": id, "method": "work" }));
        // With another method it is a request of the server's own, whose id happens to match.
        server.say(json!({ "id": id, "method": "echo", "params": [7] }));
        server.until(|world| !world.answers().is_empty());
        assert_eq!(server.world().answers()[0]["result"], json!([7]));
        assert_eq!(skipped(events.try_iter()), [format!("an echo of our own request {id}")]);
        server.say(json!({ "id": id, "result": 1 }));
        assert_eq!(call.join().unwrap().unwrap().get(), "1");
    });
}

#[test]
fn a_replaced_server_is_no_longer_heard() {
    promptly(|| {
        let (server, client) = started([]);
        let (old, events) = (server.inbox(), client.events());
        let lingering = client.run("linger", &CallOptions::new(), |attempt| {
            server.crash();
            attempt.pause(super::NEVER).unwrap_err();
            old.message(br#"{"jsonrpc":"2.0","method":"news","params":[1,{"progress":1}]}"#);
            Ok(())
        });
        lingering.unwrap();
        assert!(!events.try_iter().any(|event| matches!(event, crate::Event::Notification { .. })));
    });
}

#[test]
fn a_question_holds_a_timeout_only_until_it_is_answered() {
    promptly(|| {
        let (server, client) = started([LoseReply]);
        server.say(json!({ "id": 1, "method": "later" }));
        server.until(|world| !world.answers().is_empty());
        let outcome = briefly(&client, CallOptions::new().exclude_input_time(NEVER));
        assert_eq!(verdict(outcome), Some((Delivery::Unknown, ErrorKind::Timeout)));
    });
}

#[test]
fn a_shutdown_waits_for_a_handler() {
    promptly(|| {
        let ((server, client), (end, ended)) = (started([]), crossbeam_channel::bounded(1));
        let peer = client.run("peer", &CallOptions::new(), |attempt| Ok(attempt.peer())).unwrap();
        peer.respond_later(serde_json::value::RawValue::TRUE, move || {
            server.until(|world| !world.stops.is_empty());
            // Work that outlasts the server.
            std::thread::sleep(BRIEF);
            Ok::<_, RpcError>(end.send(()).is_ok())
        });
        client.shutdown();
        assert_eq!(ended.len(), 1);
    });
}

#[test]
fn noise_is_quoted_in_the_error_of_a_call_that_waited_through_it() {
    promptly(|| {
        let (server, client) = started([LoseReply; 2]);
        let token = CancelToken::new();
        server.inbox().message(b"stale");
        let first = super::in_background(&client, 0, CallOptions::new());
        server.id_of(0);
        server.inbox().message(b"fresh");
        let second = super::in_background(&client, 1, CallOptions::new().cancel_token(&token));
        server.id_of(1);
        token.cancel();
        let cancelled = second.join().unwrap().unwrap_err().to_string();
        server.crash();
        let lost = first.join().unwrap().unwrap_err().to_string();
        assert!(!cancelled.contains("fresh"), "{cancelled}");
        assert!(
            lost.contains("fresh") && !lost.contains("stale") && !lost.contains("more"),
            "{lost}"
        );
    });
}
