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

// Each folder uses only those before it: client, workspace, edit, tools.
mod client;
mod edit;
mod tools;
pub(crate) mod workspace;

pub use edit::Replacement;
pub use tools::Tool;
pub use tools::diagnostics::{Diagnostic, DiagnosticsRequest, Severity};
pub use tools::edited::Edited;
pub use tools::format::FormatRequest;
pub use tools::goto_definition::GotoDefinitionRequest;
pub use tools::listing::Listing;
pub use tools::position::Position;
pub use tools::references::FindReferencesRequest;
pub use tools::rename::{Name, PrepareRenameRequest, RenameRequest};
pub use tools::status::{InstallDecisionRequest, ServerStatus, StatusRequest, Workspace};
pub use tools::symbols::{Symbol, SymbolsRequest};
pub use workspace::{Builder, Decision, Location, Pool};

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
