//! Tasks on server-everything, and on FastMCP with Redis.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;
use steadfast::journal::Journal;
use steadfast::mcp::{Client, Elicited};
use steadfast::{CallOptions, Delivery, Http, Process};

use crate::cli::driver::{Running, run, steadfast};
use crate::real_http::{SCRIPTS, Server};
use crate::support::{PATIENCE, eventually, installed};

const RESEARCH: &str = "simulate-research-query";

#[test]
#[ignore = "needs tests/servers/install"]
fn everything_runs_a_legacy_task_that_asks_a_question() {
    let server = Process::new(installed("node/node_modules/.bin/mcp-server-everything"));
    let client = Client::builder(server.arg("stdio")).timeout(PATIENCE).tasks(true);
    let client = client.on_elicitation(|_, _| {
        let answer = json!({ "interpretation": "the snake" });
        Ok(Elicited::Accept(answer.as_object().unwrap().clone()))
    });
    let (client, ambiguous) = (client.build(), json!({ "topic": "python", "ambiguous": true }));
    let report = client.call_tool(RESEARCH, ambiguous).unwrap().text();
    assert!(report.contains("python (the snake)"), "{report}");

    let brief = CallOptions::new().timeout(Duration::from_secs(2));
    let error = client.call_tool_with(RESEARCH, json!({ "topic": "owls" }), &brief).unwrap_err();
    let (task, options) = (error.task_id().expect("a task"), CallOptions::new());
    assert!(client.task_result_with(task, &options).unwrap().text().contains("owls"));
    // It keeps its tasks in memory.
    client.restart().unwrap();
    assert_eq!(client.task_result_with(task, &options).unwrap_err().delivery(), Delivery::Unknown);
}

fn fastmcp() -> (Server, Server) {
    let redis = Server::new(installed("redis/bin/redis-server"), |command, port, _| {
        command.args(["--bind", "127.0.0.1", "--save", "", "--port", port]);
    });
    let server = Server::new(installed("fastmcp/bin/python"), |command, port, _| {
        command.args([&format!("{SCRIPTS}/tasks.py"), port]).stderr(Stdio::null());
        command.env("FASTMCP_DOCKET_URL", format!("redis://{}/0", redis.port.address));
        command.env("FASTMCP_CHECK_FOR_UPDATES", "off");
    });
    (server, redis)
}

#[test]
#[ignore = "needs tests/servers/install"]
fn fastmcp_gives_a_new_caller_the_result_after_both_were_killed() {
    let (mut server, _redis) = fastmcp();
    let (url, db) = (server.url("mcp"), server.dir.path().join("calls.db"));
    let flags = ["--tasks", "--journal", db.to_str().unwrap(), "--key", "k", "--url", &url];
    let call = || steadfast(&[&["call", "charge", "key=k"], &flags[..]].concat());
    let (journal, mut first) = (Journal::open(&db).unwrap(), Running::start(call()));
    let task = || journal.entry("k").unwrap()?.task_id;
    eventually("the task is stored and runs", || task().is_some() && !server.ledger().is_empty());
    first.signal(Signal::KILL);
    eventually("the caller is dead", || first.has_exited());

    fs::write(server.dir.path().join("go"), "").unwrap();
    let observer = Client::builder(Http::new(&url)).tasks(true).build();
    observer.task_result(&task().unwrap()).unwrap();
    server.restart();
    assert_eq!(run(call()).exits(0).stdout, "charged k\n");
    assert_eq!(server.ledger(), ["k"]);
}

/// This is why tasks are off by default.
#[test]
#[ignore = "needs tests/servers/install"]
fn fastmcp_is_polled_across_its_restart_and_runs_an_interrupted_task_again() {
    let (mut server, _redis) = fastmcp();
    let client =
        Client::builder(Http::new(server.url("mcp"))).timeout(PATIENCE).tasks(true).build();
    let handle = client.spawn_tool("charge", json!({ "key": "k" }), &CallOptions::new());
    eventually("the task is polled", || client.counters().calls > 1 && !server.ledger().is_empty());
    server.restart();
    fs::write(server.dir.path().join("go"), "").unwrap();
    assert_eq!(handle.join().unwrap().text(), "charged k");
    assert_eq!(server.ledger(), ["k", "k"]);
}
