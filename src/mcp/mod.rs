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
//!
//! `docs/mcp.md` covers resources, prompts, subscriptions and handlers.

mod changes;
mod completion;
mod content;
mod dialect;
mod elicitation;
mod envelope;
mod exchange;
mod filter;
mod handlers;
mod handshake;
mod headers;
mod json;
mod listing;
mod logging;
mod notification;
mod paging;
mod prompts;
mod relay;
mod replay;
mod resources;
pub(crate) mod revision;
mod roots;
mod rounds;
mod sampling;
mod server;
mod session;
mod subscription;
mod tools;

pub use completion::{Completion, CompletionRequest};
pub use content::Content;
pub use dialect::Mcp;
pub use elicitation::{Elicitation, Elicited, UrlElicitation};
pub use handlers::Context;
pub use logging::{LogLevel, LogMessage};
pub use notification::Notification;
pub use prompts::{Prompt, PromptArgument, PromptMessage, PromptResult};
pub use replay::TrustHints;
pub use resources::{Resource, ResourceContents, ResourceResult, ResourceTemplate};
pub use revision::Era;
pub use roots::Root;
pub use sampling::{SamplingMessage, SamplingRequest, SamplingResult};
pub use server::ServerInfo;
pub use subscription::{Subscription, Topic};
pub use tools::{Tool, ToolAnnotations, ToolResult};

pub(crate) use json::value as lenient_value;
pub(crate) use relay::{Asked, Origin, StandIn};

/// A supervised MCP client. All of [`crate::Client`] applies.
pub type Client = crate::Client<Mcp>;

/// Sets up a [`Client`]. All of [`crate::Builder`] applies.
pub type Builder = crate::Builder<Mcp>;
