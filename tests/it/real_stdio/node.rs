//! server-everything and server-filesystem.

use std::{fs, thread};

use serde_json::value::RawValue;
use serde_json::{Value, json};
use steadfast::mcp::{self, Era, TrustHints};
use steadfast::{CallOptions, CancelToken, Delivery, Error, ErrorKind, Event, Process, Request};
use tempfile::TempDir;

use super::{installed, is_running, kill};
use crate::library::{failure, time_out};
use crate::support::eventually;

const LONG_RUNNING: &str = "trigger-long-running-operation";

fn everything() -> Process {
    Process::new(installed("node/node_modules/.bin/mcp-server-everything")).arg("stdio")
}

/// Kills the server during a slow call. If the call is replayed, it is then cancelled.
fn kill_during_call(client: &mcp::Client) -> Result<Box<RawValue>, Error> {
    client.start().unwrap();
    let events = client.events();
    let request = Request::new("tools/call").params(json!({
        "name": LONG_RUNNING,
        "arguments": { "duration": 600, "steps": 6000 },
        "_meta": { "progressToken": "slow" },
    }));
    let token = CancelToken::new();
    let options = CallOptions::new().cancel_token(&token);
    let has_progress = |epoch| {
        client.epoch() == epoch && events.try_iter().any(|event| {
            matches!(event, Event::Notification { method, .. } if method.ends_with("progress"))
        })
    };
    thread::scope(|scope| {
        let call = scope.spawn(|| client.request_with(request, &options));
        eventually("the call is running", || has_progress(1));
        kill(client);
        eventually("the call has ended or is replayed", || {
            call.is_finished() || client.epoch() == 2
        });
        events.try_iter().for_each(drop);
        eventually("the call has ended or runs again", || call.is_finished() || has_progress(2));
        token.cancel();
        call.join().unwrap()
    })
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_lists_calls_and_survives_a_timeout() {
    let client = mcp::Client::builder(everything()).build();
    assert!(client.list_tools().unwrap().iter().any(|tool| tool.name == "echo"));
    assert_eq!(client.server_info().unwrap().era, Era::Legacy);
    time_out(&client, LONG_RUNNING, json!({ "duration": 600, "steps": 1 }));
    let text = "é😀 \"quoted\"\n\u{2028}";
    assert_eq!(
        client.call_tool("echo", json!({ "message": text })).unwrap().text(),
        format!("Echo: {text}")
    );
    let image = client.call_tool("get-tiny-image", ()).unwrap();
    assert!(image.content().iter().any(|block| block.kind() == "image"));
    let weather = client.call_tool("get-structured-content", json!({ "location": "Chicago" }));
    assert!(weather.unwrap().structured::<Value>().unwrap()["temperature"].is_number());
    assert_eq!(client.epoch(), 1);
}

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_killed_during_a_call_replays_it_only_if_its_hint_is_trusted() {
    let client = mcp::Client::builder(everything()).build();
    failure(kill_during_call(&client), Delivery::Unknown, ErrorKind::ConnectionLost, &["SIGKILL"]);
    assert!(client.call_tool("get-sum", json!({ "a": 2, "b": 3 })).unwrap().text().contains('5'));
    assert_eq!((client.epoch(), client.counters().replays), (2, 0));

    let client = mcp::Client::builder(everything()).trust_hints(TrustHints::ReadOnly).build();
    failure(kill_during_call(&client), Delivery::Unknown, ErrorKind::Cancelled, &[]);
    assert_eq!((client.epoch(), client.counters().replays), (2, 1));
}

fn filesystem_survives_a_kill(server: Process) {
    let directory = TempDir::new().unwrap();
    let root = fs::canonicalize(directory.path()).unwrap().display().to_string();
    let client =
        mcp::Client::builder(server.arg(&root)).idempotent_tools(["read_text_file"]).build();
    let (path, content) = (format!("{root}/a é.txt"), "line é😀\n".repeat(50_000));
    let written = client.call_tool("write_file", json!({ "path": path, "content": content }));
    assert!(!written.unwrap().is_error() && fs::read_to_string(&path).unwrap() == content);

    kill(&client);
    eventually("the kill is noticed", || client.counters().faults == 1);
    eventually("all that the launcher started is gone", || !is_running(&root));
    assert!(client.call_tool("read_text_file", json!({ "path": path })).unwrap().text() == content);
    assert!(client.epoch() == 2 && is_running(&root));
    drop(client);
    assert!(!is_running(&root));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn filesystem() {
    filesystem_survives_a_kill(Process::new(installed(
        "node/node_modules/.bin/mcp-server-filesystem",
    )));
}

#[test]
#[ignore = "needs tests/servers/install"]
fn filesystem_through_npx() {
    let npx = Process::new("npx").args(["--offline", "@modelcontextprotocol/server-filesystem"]);
    filesystem_survives_a_kill(npx.current_dir(installed("node")));
}
