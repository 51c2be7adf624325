//! The Model Context Protocol, from revision 2024-11-05 to 2026-07-28.
//!
//! ```no_run
//! use serde_json::json;
//! use steadfast::{Process, mcp};
//!
//! let client = mcp::Client::builder(Process::new("mcp-server-time")).build();
//! for tool in client.list_tools()? {
//!     println!("{}", tool.name);
//! }
//! let now = client.call_tool("get_current_time", json!({ "timezone": "UTC" }))?;
//! println!("{}", now.text());
//! # Ok::<(), steadfast::Error>(())
//! ```

mod content;
mod dialect;
mod handshake;
mod listing;
mod replay;
mod server;
mod tools;

pub use content::Content;
pub use dialect::Mcp;
pub use handshake::Era;
pub use replay::TrustHints;
pub use server::ServerInfo;
pub use tools::{Tool, ToolAnnotations, ToolResult};

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{ErrorKind, Fault};

/// A supervised MCP client. All of [`crate::Client`] applies.
pub type Client = crate::Client<Mcp>;

/// Sets up a [`Client`]. All of [`crate::Builder`] applies.
pub type Builder = crate::Builder<Mcp>;

fn decode<T: DeserializeOwned>(result: &RawValue) -> Result<T, Fault> {
    serde_json::from_str(result.get()).map_err(|error| {
        Fault::new(ErrorKind::InvalidReply, format!("cannot decode the server's result: {error}"))
            .with_source(error)
    })
}
