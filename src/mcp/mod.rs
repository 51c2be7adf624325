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
//! | To | Start at |
//! |---|---|
//! | Call tools | [`Client::call_tool`], [`Builder::idempotent_tools`] |
//! | Read resources and prompts | [`Client::read_resource`], [`Client::get_prompt`] |
//! | Hear of changes and logs | [`Client::subscribe`], [`Notification`] |
//! | Answer the server | [`Builder::on_elicitation`], [`Builder::on_sampling`], [`Builder::on_roots`] |
//!
//! `docs/mcp.md` has the details, and the departures from the specification.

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
#[cfg_attr(not(feature = "proxy"), allow(dead_code))]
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

pub use completion::{CompletionRequest, CompletionResult};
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

#[cfg(feature = "proxy")]
pub(crate) use {
    json::value as lenient_value,
    relay::{Asked, OnToken, Origin, StandIn},
    rounds::is_later_round,
};

/// A supervised MCP client. All of [`crate::Client`] applies.
pub type Client = crate::Client<Mcp>;

/// Sets up a [`Client`]. All of [`crate::Builder`] applies.
pub type Builder = crate::Builder<Mcp>;
