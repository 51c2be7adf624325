//! The least that calls a tool with steadfast.

use steadfast::{Process, mcp};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let server = std::env::args().nth(1).ok_or("name a server")?;
    let client = mcp::Client::builder(Process::new(server)).build();
    let result = client.call_tool("echo", serde_json::json!({ "text": "hello" }))?;
    println!("{}", result.text());
    Ok(())
}
