//! Code tools on supervised language servers.
//!
//! A [`Pool`] starts one server for each workspace and language when a [`Tool`] first needs it.
//! Tools work on the files as they are on disk. A read gives a complete answer or an error, and is
//! replayed after a crash. An edit is validated, written as a whole, and never replayed.
//!
//! ```no_run
//! use steadfast::lsp::{FindReferencesRequest, Pool, Position, RenameRequest};
//!
//! let pool = Pool::builder().build();
//! let at = Position::new("src/shapes.py", 12, 4);
//! for found in pool.call(&FindReferencesRequest::new(at.clone()))?.items {
//!     println!("{}:{}", found.file_path.display(), found.line);
//! }
//! let edited = pool.call(&RenameRequest::new(at, "surface"))?;
//! println!("changed {} files", edited.files.len());
//! # Ok::<(), steadfast::Error>(())
//! ```
//!
//! `docs/lsp.md` describes the servers, the config file and the limits.

// Which server: config, definition, context, decisions, pool.
// Talking to it: protocol, handshake, incoming, documents, session, readiness, cover, asking.
// What is known of it: server, heard, registrations.
// Files: os, files, text, uri, locate, disk, plan, commit.
// Tools: tools, output, navigate, symbols, diagnostics, refactor, and mcp_tools to serve them.
mod asking;
mod commit;
mod config;
pub(crate) mod context;
mod cover;
mod decisions;
mod definition;
mod diagnostics;
mod disk;
mod documents;
mod files;
mod handshake;
mod heard;
mod incoming;
mod locate;
mod mcp_tools;
mod navigate;
mod os;
mod output;
mod plan;
pub(crate) mod pool;
mod protocol;
mod readiness;
mod refactor;
mod registrations;
mod server;
mod session;
mod symbols;
mod text;
mod tools;
mod uri;

pub use output::{
    Decision, Diagnostic, Edited, Listing, Location, Name, Replacement, ServerStatus, Severity,
    Symbol, Workspace,
};
pub use pool::{Builder, Pool};
pub use tools::{
    DiagnosticsRequest, FindReferencesRequest, FormatRequest, GotoDefinitionRequest,
    InstallDecisionRequest, Position, PrepareRenameRequest, RenameRequest, StatusRequest,
    SymbolsRequest, Tool,
};

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::error::{Delivery, Error, ErrorKind, Fault};

fn invalid(message: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::InvalidInput, message)
}

/// An [`invalid`] input whose message ends with its source's.
fn caused(what: impl Display, source: impl std::error::Error + Send + Sync + 'static) -> Fault {
    invalid(format!("{what}: {source}")).with_source(source)
}

/// The error of a tool that ends before it asks for a server.
fn refused<T: Tool>(fault: Fault) -> Error {
    Error::new("lsp", T::NAME, Delivery::NotSent, fault)
}

/// The error of a tool that ran, but whose output cannot be passed on.
fn bad_output<T: Tool>(fault: Fault) -> Error {
    Error::new("lsp", T::NAME, Delivery::Answered, fault)
}

fn decode<T: DeserializeOwned>(method: &str, result: &RawValue) -> Result<T, Fault> {
    serde_json::from_str(result.get()).map_err(|error| {
        caused(format!("cannot decode the answer to {method}"), error)
            .with_kind(ErrorKind::InvalidReply)
    })
}
