//! Another framing than MCP's, with a server that only copies its input to its output.
//!
//! A request comes back as the server's own, with `Q` changed to `R` in its method so that it does
//! not pass for an echo. The answer to that then comes back as the reply.

use std::thread;

use serde_json::{Value, json};
use steadfast::protocol::{Attempt, Fault, Framing, Greeting, Incoming, Peer, Protocol};
use steadfast::{Builder, Executor, Process, Request};
use tempfile::NamedTempFile;

use super::scripted::{Fate, Scripted};
use crate::support::PATIENCE;

struct Echo;

impl Protocol for Echo {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        attempt.request(&self.probe()).map(|_| Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("Q/ping")
    }

    fn framing(&self) -> Framing {
        Framing::ContentLength
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        if let Incoming::Request { id, params, .. } = message {
            peer.respond(id, Ok(params));
        }
    }
}

pub fn assert_carries_content_length(executor: Process) {
    let seen = NamedTempFile::new().unwrap();
    let server =
        Process::new("sh").args(["-c", r#"tee "$0" | stdbuf -o0 tr Q R"#]).arg(seen.path());
    let transport = Executor::new(executor, server);
    let client = Builder::new(transport, Echo).timeout(PATIENCE).build();
    thread::scope(|scope| {
        for caller in 0..4 {
            let (client, params) = (&client, json!({ "caller": caller, "text": "é\r\n\r\n🦀" }));
            scope.spawn(move || {
                let reply = client.request(Request::new("Q/echo").params(&params)).unwrap();
                assert_eq!(serde_json::from_str::<Value>(reply.get()).unwrap(), params);
            });
        }
    });
    assert_eq!(client.epoch(), 1);
    assert!(std::fs::read(seen.path()).unwrap().starts_with(b"Content-Length: "));
}

#[test]
fn content_length_frames_survive_tiny_chunks_and_duplicates() {
    let executor = Scripted::new();
    executor.script().chunk = Some(3);
    executor.fates(|_| Fate::Twice);
    assert_carries_content_length(executor.process());
}
