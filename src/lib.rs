//! A synchronous client that keeps its server alive and never runs a mutating call twice.
//!
//! A [`Client`] starts its server when it is first needed, checks its health, replaces it after a
//! crash or a freeze, and can stop it when idle. Every [`Error`] has a [`Delivery`], which says
//! whether the call was not sent, was answered, or has an unknown outcome. A call that was not
//! sent is sent again. One that may have run is replayed only if you declared it idempotent.
//!
//! ```no_run
//! # #[cfg(feature = "mcp")]
//! # fn commit() -> Result<(), steadfast::Error> {
//! use serde_json::json;
//! use steadfast::{Delivery, Process, mcp};
//!
//! let client = mcp::Client::builder(Process::new("mcp-server-git"))
//!     .idempotent_tools(["git_status"])
//!     .build();
//! match client.call_tool("git_commit", json!({ "repo_path": ".", "message": "Fix" })) {
//!     Ok(result) => println!("{}", result.text()),
//!     Err(error) if error.delivery() == Delivery::Unknown => println!("check the log first"),
//!     Err(error) => return Err(error),
//! }
//! # Ok(())
//! # }
//! ```
//!
//! To reach a server in another way, see [`transport`]. To speak something else, see [`protocol`].
//! To study the state machine, or to supervise a resource of your own with it, see [`lifecycle`].
//!
//! | Feature | What it adds |
//! |---|---|
//! | `mcp` (default) | The module `mcp` |
//! | `http`, `tls` | The transport `Http`, for `http` and for `https` URLs |
//! | `executor`, `websocket` | The transport `Executor`, for a command and for a URL |
//! | `proxy` | `Proxy`, which serves a supervised client to an MCP host |
//! | `lsp`, `daemon`, `journal`, `oauth`, `config` | The modules `lsp`, `daemon`, `journal`, `oauth` and `registry` |
//! | `cli` | The command, and all of the above |

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(test)]
mod checks;
mod client;
mod connection;
mod error;
mod progress;
#[cfg(feature = "proxy")]
mod proxy;
#[cfg(any(feature = "proxy", feature = "lsp"))]
mod serve;
mod sync;
#[cfg(any(feature = "config", feature = "lsp", feature = "oauth"))]
mod system;
mod wire;

#[cfg(all(unix, feature = "daemon"))]
pub mod daemon;
#[cfg(feature = "journal")]
pub mod journal;
pub mod lifecycle;
#[cfg(feature = "lsp")]
pub mod lsp;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "oauth")]
pub mod oauth;
#[cfg(feature = "config")]
pub mod registry;
pub mod transport;

pub mod protocol {
    //! What it takes to supervise a server that speaks another dialect of JSON-RPC.
    //!
    //! Start at [`Protocol`].

    pub use crate::client::{Attempt, Greeting, Incoming, Mirror, Peer, Protocol};
    pub use crate::error::Fault;
    pub use crate::wire::{Framing, RequestId};
}

pub use client::{
    Builder, CallHandle, CallOptions, Client, Counters, Event, PinGuard, ServerGuard, WeakClient,
};
/// The channel behind [`Client::events`].
pub use crossbeam_channel;
pub use error::{Delivery, Error, ErrorKind, RpcError};
pub use lifecycle::{State, Transition};
pub use progress::Progress;
#[cfg(feature = "proxy")]
pub use proxy::Proxy;
pub use sync::CancelToken;
#[cfg(feature = "executor")]
pub use transport::Executor;
#[cfg(feature = "http")]
pub use transport::Http;
pub use transport::{Process, Socket};
pub use wire::Request;

#[cfg(all(doctest, unix, feature = "cli"))]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/configuration.md")]
#[doc = include_str!("../docs/daemon.md")]
#[doc = include_str!("../docs/executor.md")]
#[doc = include_str!("../docs/http.md")]
#[doc = include_str!("../docs/delivery.md")]
#[doc = include_str!("../docs/journal.md")]
#[doc = include_str!("../docs/lsp.md")]
#[doc = include_str!("../docs/lsp-client.md")]
#[doc = include_str!("../docs/mcp.md")]
#[doc = include_str!("../docs/oauth.md")]
struct Manual;
