//! The whole client, on an in-memory transport.

mod calls;
mod defaults;
mod inbound;
mod memory;
mod scripts;
mod steps;
mod supervision;
mod toy;

use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::value::RawValue;

use crate::{Builder, CallOptions, Client, Delivery, Error, ErrorKind, Event, Request};
use memory::{Fate, Memory};
use toy::Toy;

/// A wait that relies on a timeout this long shows as a hang.
const NEVER: Duration = Duration::from_secs(3600);
const BRIEF: Duration = Duration::from_millis(30);

type Outcome = Result<Box<RawValue>, Error>;

/// No timer runs, unless a test sets one.
fn builder(server: &Memory) -> Builder<Toy> {
    Client::builder(server.clone())
        .timeout(NEVER)
        .drain_timeout(NEVER)
        .health_interval(None)
        .backoff(Duration::ZERO, Duration::ZERO)
        .hold(Duration::ZERO, Duration::ZERO)
}

/// A client whose server is running, and deals out these fates.
fn started(fates: impl IntoIterator<Item = Fate>) -> (Memory, Client<Toy>) {
    let server = Memory::new([], fates);
    let client = builder(&server).build();
    client.start().unwrap();
    (server, client)
}

/// A request that the server enters in its ledger, and answers with `step`.
fn work(call: usize, step: usize) -> Request {
    Request::new("work").param("call", call).param("step", step)
}

fn in_background(client: &Client<Toy>, call: usize, options: CallOptions) -> JoinHandle<Outcome> {
    let client = client.clone();
    thread::spawn(move || client.request_with(work(call, 0), &options))
}

fn verdict<T>(outcome: Result<T, Error>) -> Option<(Delivery, ErrorKind)> {
    outcome.err().map(|error| (error.delivery(), error.kind()))
}

/// Calls with a brief timeout, again if a loaded machine spent it before the write.
fn briefly(client: &Client<Toy>, options: CallOptions) -> Outcome {
    let options = options.timeout(BRIEF);
    loop {
        match client.request_with(work(0, 0).idempotent(true), &options) {
            Err(error) if error.delivery() == Delivery::NotSent => {
                assert_eq!(error.kind(), ErrorKind::Timeout);
            }
            outcome => return outcome,
        }
    }
}

fn skipped(events: impl Iterator<Item = Event>) -> Vec<String> {
    let what = |event| if let Event::Skipped { what } = event { Some(what) } else { None };
    events.filter_map(what).collect()
}
