//! The journal, in the library and the command. `src/checks/journal.rs` has its property tests.

mod calls;
mod command;
mod files;
mod kills;

use serde_json::{Value, json};
use steadfast::journal::{Journal, KeyState};
use steadfast::mcp::{Client, ToolResult};
use steadfast::{CallOptions, Error};

use crate::support::Rig;

fn open(rig: &Rig) -> Journal {
    Journal::open(rig.path("db")).unwrap()
}

fn state(journal: &Journal, key: &str) -> Option<KeyState> {
    journal.entry(key).unwrap().map(|entry| entry.state)
}

/// The server's ledger knows the call by the same key.
fn charge(journal: &Journal, client: &Client, key: &str) -> Result<ToolResult, Error> {
    journal.call_tool(client, key, "charge", json!({ "key": key }))
}

/// Arguments with which the first run of `key` is executed, and then crashes the server.
fn crashing(key: &str) -> Value {
    json!({ "key": key, "fault": "crash-after", "times": 1 })
}
