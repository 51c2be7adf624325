//! The Model Context Protocol, from revision 2024-11-05 to 2026-07-28.
//!
//! ```
//! # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
//! # let transport = sample::InMemory;
//! use serde_json::json;
//! use steadfast::mcp;
//!
//! // The transport is a `Process`, a `Socket`, or one of your own.
//! let client = mcp::Client::builder(transport).build();
//! assert_eq!(client.list_tools()?[0].name, "add");
//! assert_eq!(client.call_tool("add", json!({ "a": 2, "b": 3 }))?.text(), "5");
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

// Calls that bring their own decoders are `#[inline]`, so that only a program that uses them
// compiles them.

mod call;
mod completion;
mod content;
mod elicitation;
mod exchange;
mod filter;
mod handlers;
mod handshake;
mod headers;
mod idempotency;
mod listing;
mod logging;
mod metadata;
mod negotiated;
mod notification;
mod paging;
mod prompts;
mod protocol;
mod refusals;
#[cfg_attr(not(feature = "proxy"), allow(dead_code))]
mod relay;
mod replay;
mod resources;
mod revision;
mod roots;
mod rounds;
mod salvage;
mod sampling;
mod server;
mod subscriptions;
mod tasks;
mod tools;

pub use completion::{CompletionRequest, CompletionResult};
pub use content::Content;
pub use elicitation::{Elicitation, Elicited, UrlElicitation};
pub use handlers::Context;
pub use logging::{LogLevel, LogMessage};
pub use notification::Notification;
pub use prompts::{Prompt, PromptArgument, PromptMessage, PromptResult};
pub use protocol::Mcp;
pub use replay::TrustHints;
pub use resources::{Resource, ResourceContents, ResourceResult, ResourceTemplate};
pub use revision::Era;
pub use roots::Root;
pub use sampling::{SamplingMessage, SamplingRequest, SamplingResult};
pub use server::ServerInfo;
pub use subscriptions::{Subscription, Topic};
pub use tools::{Tool, ToolAnnotations, ToolResult};

#[cfg(any(feature = "journal", feature = "proxy"))]
pub(crate) use idempotency::new_key;
#[cfg(feature = "journal")]
pub(crate) use {
    call::{Step, ToolCall},
    tasks::Task,
};
#[cfg(feature = "proxy")]
pub(crate) use {
    metadata::OnToken,
    relay::{Asked, AskedQueue, Origin, ProxiedHost, remove_tasks},
    rounds::{InputRequest, Rounds, is_later_round, needs_input},
};

/// A supervised MCP client. All of [`crate::Client`] applies.
pub type Client = crate::Client<Mcp>;

/// Sets up a [`Client`]. All of [`crate::Builder`] applies.
pub type Builder = crate::Builder<Mcp>;
