//! A user's program, which `.ci/package` builds against the packaged crate. Its argument is the
//! fault server.

use serde_json::{Value, json};
use steadfast::{Delivery, Process, mcp};

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let server = std::env::args_os().nth(1).ok_or("name the fault server")?;
    let client = mcp::Client::builder(Process::new(server)).build();

    let crashed = client.call_tool("charge", json!({ "fault": "crash-after" }));
    assert_eq!(crashed.err().map(|error| error.delivery()), Some(Delivery::Unknown));

    let greeting = json!({ "text": "hello" });
    assert_eq!(client.call_tool("echo", &greeting)?.structured::<Value>()?, greeting);
    println!("the packaged crate outlived a crash");
    Ok(())
}
