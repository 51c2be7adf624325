//! The HTTP transport against a [`Mock`] on loopback, whose ledger says what really ran.

mod credentials;
mod delivery;
mod handshake;
mod late;
pub mod mock;
mod network;
mod streams;
mod wire;

use std::process::Command;
use std::{env, thread};

use serde_json::json;
use steadfast::mcp::{Builder, Client};
use steadfast::{CallOptions, Delivery, Error, ErrorKind, Http};

use crate::support::PATIENCE;
use mock::{Kind, Mock, Visit};

const NOTHING: [&str; 0] = [];

fn builder(http: Http) -> Builder {
    Client::builder(http).timeout(PATIENCE).health_interval(None)
}

/// A call that must not run twice.
fn charge(client: &Client, key: &str) -> Result<String, Error> {
    charge_with(client, key, CallOptions::new())
}

/// The same call, declared idempotent.
fn look(client: &Client, key: &str) -> Result<String, Error> {
    charge_with(client, key, CallOptions::new().idempotent(true))
}

fn charge_with(client: &Client, key: &str, options: CallOptions) -> Result<String, Error> {
    client.call_tool_with("charge", json!({ "key": key }), &options).map(|result| result.text())
}

/// Makes `count` calls at once. The keys are sorted, and so are the outcomes.
fn crowd(client: &Client, count: usize) -> (Vec<String>, Vec<Result<String, Error>>) {
    let keys: Vec<_> = (0..count).map(|n| format!("crowd{n:03}")).collect();
    let outcomes = thread::scope(|scope| {
        let calls: Vec<_> = keys.iter().map(|key| scope.spawn(|| charge(client, key))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    (keys, outcomes)
}

#[track_caller]
fn fails(outcome: Result<String, Error>, delivery: Delivery, kind: ErrorKind) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!((error.delivery(), error.kind()), (delivery, kind), "{error}");
    error
}

#[track_caller]
fn says(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
}

fn stems_from<E: std::error::Error + 'static>(error: &Error) -> bool {
    let first = std::error::Error::source(error);
    std::iter::successors(first, |&error| error.source()).any(|source| source.is::<E>())
}

/// Whether this test has a process to itself. If not, it has now passed in one with `variables`.
fn is_alone(variables: &[(&str, &str)]) -> bool {
    const MARK: &str = "STEADFAST_TEST_ALONE";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .envs(variables.iter().copied().chain([(MARK, "1")]))
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains(" 1 passed"), "{report}");
    false
}
