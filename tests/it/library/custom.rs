//! A transport and a protocol from outside the crate, including ones that stall or panic.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use crossbeam_channel::unbounded;
use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;
use steadfast::Delivery::{NotSent, Unknown};
use steadfast::ErrorKind::{ConnectionLost, Panicked, RecoveryPanicked, StillStarting};
use steadfast::protocol::{Attempt, Fault, Greeting, Incoming, Peer, Protocol};
use steadfast::transport::{Inbox, Link, SendError, Transport};
use steadfast::{Builder, CallOptions, Client, Progress, Request, RpcError};

use super::bench::failure;
use super::scripted::{Scripted, Turn};
use crate::support::PATIENCE;

/// Says `hello` and `bye`, and panics wherever a method's name asks it to.
struct Plain;

impl Protocol for Plain {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        assert_ne!(attempt.request(&Request::new("hello"))?.get(), r#""panic""#, "as asked");
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("probe")
    }

    fn exchange(
        &self,
        attempt: &mut Attempt,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        assert_ne!(request.method(), "panic-before", "as asked");
        let result = attempt.request(request);
        assert_ne!(request.method(), "panic-after", "as asked");
        result
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::Notification { params: Some(id), .. } => {
                peer.progress(id.get().parse().unwrap(), Progress::default());
            }
            Incoming::Request { id, method: "later", .. } => {
                peer.respond_later::<()>(id, || panic!("as asked"));
            }
            _ => panic!("as asked"),
        }
    }

    fn goodbye(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        attempt.notify(&Request::new("bye"))?;
        panic!("as asked")
    }
}

fn plain(transport: impl Transport) -> Builder<Plain> {
    Builder::new(transport, Plain).timeout(PATIENCE)
}

fn echo(turn: &Turn<'_>) -> Result<(), SendError> {
    turn.answer(json!(turn.method))
}

#[track_caller]
fn assert_usable(client: &Client<Plain>, epoch: u64) {
    assert_eq!(client.request(Request::new("work")).unwrap().get(), r#""work""#);
    assert_eq!(client.epoch(), epoch);
}

#[test]
fn would_block_is_waited_out_on_the_same_connection() {
    let offers = AtomicUsize::new(0);
    let server = Scripted::new(move |turn| match offers.fetch_add(1, SeqCst) {
        0 | 2 => Err(SendError::WouldBlock),
        _ => echo(turn),
    });
    assert_usable(&plain(server.clone()).attempts(1).build(), 1);
    assert!(server.methods()[0].starts_with("hello hello work work"));
}

#[test]
fn would_block_past_its_grace_is_not_sent() {
    let server = Scripted::new(|turn| match turn.method {
        "stuck" => Err(SendError::WouldBlock),
        _ => echo(turn),
    });
    let client = plain(server).build();
    failure(client.request(Request::new("stuck")), NotSent, StillStarting, &[]);
    assert_usable(&client, 1);
}

#[test]
fn a_broken_write_is_sent_again_only_if_nothing_was_written() {
    for written in [Some(0), Some(1), None] {
        let server = Scripted::new(move |turn| match (turn.connection, turn.method) {
            (1, "charge") => {
                Err(SendError::Broken { written, fault: Fault::new(ConnectionLost, "cut") })
            }
            _ => echo(turn),
        });
        let client = plain(server.clone()).build();
        match (written, client.request(Request::new("charge"))) {
            (Some(0), outcome) => _ = outcome.unwrap(),
            (_, outcome) => _ = failure(outcome, Unknown, ConnectionLost, &["cut"]),
        }
        assert_usable(&client, 2);
        assert_eq!(server.offered("charge").len(), 1 + usize::from(written == Some(0)));
    }
}

#[test]
fn a_panic_in_a_write_is_unknown_and_ends_the_connection() {
    let server = Scripted::new(|turn| {
        assert_ne!(turn.method, "charge", "as asked");
        echo(turn)
    });
    let client = plain(server).build();
    failure(client.request(Request::new("charge")), Unknown, ConnectionLost, &["as asked"]);
    assert_usable(&client, 2);
}

#[test]
fn a_panic_while_connecting_or_greeting_fails_the_start_alone() {
    static PANIC_IN: Mutex<&str> = Mutex::new("");
    struct Panicky(Scripted);

    impl Transport for Panicky {
        fn name(&self) -> String {
            self.0.name()
        }

        fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
            assert_ne!(*PANIC_IN.lock(), "connect", "as asked");
            self.0.connect(inbox)
        }
    }

    for place in ["connect", "hello"] {
        let server = Scripted::new(|turn| match *PANIC_IN.lock() {
            "hello" => turn.answer(json!("panic")),
            _ => echo(turn),
        });
        let client = plain(Panicky(server)).hold(Duration::ZERO, Duration::ZERO).build();
        *PANIC_IN.lock() = place;
        failure(client.start(), NotSent, RecoveryPanicked, &["as asked"]);
        *PANIC_IN.lock() = "";
        client.request(Request::new("work")).unwrap();
    }
}

#[test]
fn a_panic_in_the_protocol_or_a_callback_leaves_a_true_delivery() {
    let server = Scripted::new(|turn| match turn.method {
        "slow" => turn.say(json!({ "method": "progress", "params": turn.message["id"] })),
        _ => echo(turn),
    });
    let client = plain(server.clone()).build();
    failure(client.request(Request::new("panic-before")), NotSent, Panicked, &["as asked"]);
    failure(client.request(Request::new("panic-after")), Unknown, Panicked, &["as asked"]);
    let options = CallOptions::new().on_progress(|_| panic!("as asked"));
    failure(client.request_with(Request::new("slow"), &options), Unknown, Panicked, &["as asked"]);
    assert_usable(&client, 1);
    client.shutdown();
    assert_eq!(server.methods(), ["hello panic-after slow work bye"]);
}

#[test]
fn a_server_gets_an_error_if_its_request_causes_a_panic() {
    let (answer, answers) = unbounded();
    let server = Scripted::new(move |turn| match turn.method {
        "now" | "later" => turn.say(json!({ "id": turn.method, "method": turn.method })),
        "" => answer.send(turn.message.clone()).map_err(|_| SendError::Abandoned),
        _ => echo(turn),
    });
    let client = plain(server).build();
    for method in ["now", "later"] {
        client.notify(Request::new(method)).unwrap();
        let answer = answers.recv_timeout(PATIENCE).unwrap();
        assert_eq!(answer["id"], method);
        assert_eq!(answer["error"]["code"], RpcError::INTERNAL_ERROR);
    }
    assert_usable(&client, 1);
}
