//! A transport of your own, here with a small MCP server inside it.
//!
//! The examples in the API docs run against this server too.

mod server;

use serde_json::json;
use steadfast::mcp;

fn main() -> Result<(), steadfast::Error> {
    let client = mcp::Client::builder(server::InMemory).build();
    println!("{}", client.call_tool("add", json!({ "a": 2, "b": 3 }))?.text());
    Ok(())
}
