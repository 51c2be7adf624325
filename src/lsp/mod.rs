//! Supervised language servers: a [`Client`] for any program, and code tools that are built on it.
//!
//! A [`Pool`] starts one server for each workspace and language when a [`Tool`] first needs it.
//! Tools work on the files as they are on disk. A read gives a whole answer or says what it lacks,
//! and is replayed after a crash. An edit is validated, written as a whole, and never replayed.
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
//! `docs/lsp.md` describes the tools, `docs/lsp-servers.md` the servers and the config file, and
//! `docs/lsp-client.md` the client.

// Each folder uses only those before it: client, workspace, edit, tools.
mod client;
mod edit;
mod tools;
pub(crate) mod workspace;

pub use client::{Lsp, file_uri, notification};
pub use edit::Replacement;
/// LSP's requests, notifications and structures, from `gen-lsp-types` 0.11. Its `Uri` is another type
/// if a crate in your build turns on one of its features for that, so make one with [`file_uri`].
pub use gen_lsp_types as types;
pub use tools::Tool;
pub use tools::calls::{Call, CalleesRequest, CallersRequest};
pub use tools::diagnostics::{Diagnostic, DiagnosticsRequest, Severity};
pub use tools::edited::Edited;
pub use tools::format::FormatRequest;
pub use tools::goto_definition::GotoDefinitionRequest;
pub use tools::hover::{Hover, HoverRequest};
pub use tools::implementations::ImplementationsRequest;
pub use tools::listing::Listing;
pub use tools::outline::{Range, Symbol};
pub use tools::position::Position;
pub use tools::references::FindReferencesRequest;
pub use tools::rename::RenameRequest;
pub use tools::rename::prepare::{Name, PrepareRenameRequest};
pub use tools::status::{InstallDecisionRequest, ServerStatus, StatusRequest, Workspace};
pub use tools::symbols::SymbolsRequest;
pub use workspace::{Body, Builder, Decision, Location, Pool};

/// A supervised client for one language server. All of [`crate::Client`] applies.
///
/// Its buffers and settings are replayed to each new server. LSP's reads are replayed after a
/// crash, and `workspace/executeCommand` never is. Positions count UTF-16 units, unless its
/// [capabilities](crate::Builder::capabilities) offer the server something else.
///
/// ```no_run
/// use steadfast::Process;
/// use steadfast::lsp::{self, types};
///
/// let client = lsp::Client::builder(Process::new("clangd")).root(".").build();
/// let uri = lsp::file_uri("unsaved.c")?;
/// client.open_document(&uri, "c", "int answer = 42;")?;
/// let outline = client.send::<types::DocumentSymbolRequest>(types::DocumentSymbolParams {
///     text_document: types::TextDocumentIdentifier { uri },
///     work_done_progress_params: Default::default(),
///     partial_result_params: Default::default(),
/// })?;
/// # Ok::<(), steadfast::Error>(())
/// ```
pub type Client = crate::Client<Lsp>;

/// Sets up a [`Client`]. All of [`crate::Builder`] applies.
pub type ClientBuilder = crate::Builder<Lsp>;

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
fn refused(tool: &str, fault: Fault) -> Error {
    Error::new("lsp", tool, Delivery::NotSent, fault)
}

fn decode<T: DeserializeOwned>(method: &str, result: &RawValue) -> Result<T, Fault> {
    serde_json::from_str(result.get()).map_err(|error| undecodable(method, error))
}

fn undecodable(method: &str, error: serde_json::Error) -> Fault {
    caused(format!("cannot decode the answer to {method}"), error)
        .with_kind(ErrorKind::InvalidReply)
}

fn not_ready(why: &str) -> Fault {
    Fault::new(ErrorKind::NotReady, format!("not ready: {why}"))
}
