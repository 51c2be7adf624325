//! Crashes a real server during a read and during a write, hears a late reply, and lets the
//! server go idle.
//!
//! The server is this program again, run with `serve`. It writes each call that it executes into
//! a ledger, so you can compare what the client says with what happened.

#[path = "fault_server/server/mod.rs"]
mod server;

use std::error::Error;
use std::time::Duration;

use crossbeam_channel::Receiver;
use serde_json::{Value, json};
use steadfast::{CallOptions, Delivery, Event, Process, State, mcp};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    if std::env::args().nth(1).as_deref() == Some("serve") {
        server::run(std::env::args().skip(2).collect());
    }
    let directory = tempfile::tempdir()?;
    let ledger = directory.path().join("ledger");
    let server = Process::new(std::env::current_exe()?).args(["serve", "--journal"]).arg(&ledger);

    let client = mcp::Client::builder(server)
        .idempotent_tools(["read"]) // Only these may run twice.
        .idle_timeout(Duration::from_secs(1))
        .build();
    let events = client.events();

    // Makes one call, and checks its verdict and how often the server executed it.
    let call = |tool: &str, mut arguments: Value, expected: (Option<Delivery>, usize)| -> Outcome {
        let key = client.counters().calls.to_string();
        arguments["key"] = json!(key);
        let result = client.call_tool(tool, arguments);
        events.try_iter().for_each(|event| show(&event));
        match &result {
            Ok(_) => println!("   verdict: ok"),
            Err(error) => println!("   verdict: {:?} ({:?})", error.delivery(), error.kind()),
        }
        let runs = server::journal::runs(&ledger, &key);
        println!("   executions in the ledger: {runs}");
        let found = (result.err().map(|error| error.delivery()), runs);
        if found == expected { Ok(()) } else { Err(format!("expected {expected:?}").into()) }
    };

    println!("1. The first call starts the server.");
    call("read", json!({}), (None, 1))?;

    println!("\n2. It crashes during a read. Reads are on the allowlist, so this one is replayed.");
    call("read", json!({ "fault": "crash-after", "times": 1 }), (None, 2))?;

    println!("\n3. It crashes during a write. That may have run, so it is not replayed.");
    call("charge", json!({ "fault": "crash-after", "times": 1 }), (Some(Delivery::Unknown), 1))?;

    println!("\n4. The next write gets a new server.");
    call("charge", json!({}), (None, 1))?;

    println!("\n5. A write times out. Its error keeps listening, and gets the receipt.");
    let (gate, brief) = (directory.path().join("go"), Duration::from_millis(500));
    let options = CallOptions::new().timeout(brief);
    let outcome = client.call_tool_with("hold", json!({ "key": "17", "until": gate }), &options);
    let error = outcome.err().ok_or("expected a timeout")?;
    println!("   verdict: {:?} ({:?})", error.delivery(), error.kind());
    std::fs::write(gate, "")?;
    let late = error.late_reply::<mcp::ToolResult>(Duration::from_secs(60));
    println!("   late reply: {}", late.ok_or("expected a late reply")??.text());

    println!("\n6. After a second without calls, the server is stopped.");
    show_until_idle(&events)?;

    println!("\n7. A call brings it back.");
    call("read", json!({}), (None, 1))?;

    println!("\n8. Dropping the client stops it for good.");
    drop(client);
    events.iter().for_each(|event| show(&event));
    Ok(())
}

fn show(event: &Event) {
    match event {
        Event::Transition(change) => {
            println!("   {} -> {}: {}", change.from, change.to, change.cause);
        }
        Event::Retry { operation, delivery, .. } => {
            println!("   trying {operation} again ({delivery})");
        }
        _ => {}
    }
}

fn show_until_idle(events: &Receiver<Event>) -> Outcome {
    loop {
        let event = events.recv_timeout(Duration::from_secs(60))?;
        show(&event);
        if matches!(event, Event::Transition(change) if change.to == State::Idle) {
            return Ok(());
        }
    }
}
