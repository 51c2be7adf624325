//! The nine tools, each as its arguments. Their JSON form is that of the MCP tools.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{
    Decision, Diagnostic, Edited, Listing, Location, Name, Pool, ServerStatus, Severity, Symbol,
    bad_output, caused, diagnostics, navigate, refactor, refused, symbols,
};
use crate::{CallOptions, Error};

pub(super) const DEFAULT_LIMIT: usize = 200;

/// Something that [`Pool::call`] can do. Only this crate implements it.
///
/// A tool and its output serialize as the arguments and the result of the MCP tool of its name.
/// Arguments with an unknown member do not deserialize.
///
/// ```
/// use serde_json::json;
/// use steadfast::lsp::{Position, RenameRequest, Tool};
///
/// let arguments = json!({ "filePath": "a.py", "line": 1, "character": 4, "newName": "area" });
/// let rename: RenameRequest = serde_json::from_value(arguments)?;
/// assert_eq!(rename, RenameRequest::new(Position::new("a.py", 1, 4), "area"));
/// assert_eq!((RenameRequest::NAME, RenameRequest::READ_ONLY), ("rename", false));
/// # Ok::<(), serde_json::Error>(())
/// ```
pub trait Tool: Serialize + DeserializeOwned + Run<<Self as Tool>::Output> {
    /// The tool's name over MCP and in errors.
    const NAME: &'static str;
    /// Whether it changes nothing, and so is replayed after a lost connection.
    const READ_ONLY: bool;
    /// What it returns.
    type Output: Serialize + DeserializeOwned;
}

/// Not exported, which seals [`Tool`].
pub trait Run<Output> {
    fn run(&self, pool: &Pool, options: &CallOptions, _: Seal) -> Result<Output, Error>;
}

/// Generic code can reach a supertrait's method without naming the trait, but cannot make this.
#[derive(Debug)]
pub struct Seal(pub(super) ());

fn call_with_json<T: Tool>(
    pool: &Pool,
    arguments: Value,
    options: &CallOptions,
) -> Result<Box<RawValue>, Error> {
    let arguments = if arguments.is_null() { json!({}) } else { arguments };
    let tool: T = serde_json::from_value(arguments)
        .map_err(|error| refused::<T>(caused("invalid arguments", error)))?;
    // A path that is not Unicode has no JSON form.
    to_raw_value(&pool.call_with(&tool, options)?).map_err(|error| {
        bad_output::<T>(caused("the call was made, but its result is not text", error))
    })
}

macro_rules! tools {
    ($($tool:ident $name:literal $read_only:literal $run:path => $output:ty;)*) => {
        pub(super) const NAMES: &[&str] = &[$($name),*];

        impl Pool {
            /// Runs a tool on arguments in JSON. `None` if there is no such tool.
            pub(crate) fn call_by_name(
                &self,
                name: &str,
                arguments: Value,
                options: &CallOptions,
            ) -> Option<Result<Box<RawValue>, Error>> {
                match name {
                    $($name => Some(call_with_json::<$tool>(self, arguments, options)),)*
                    _ => None,
                }
            }
        }
        $(
            impl Tool for $tool {
                const NAME: &'static str = $name;
                const READ_ONLY: bool = $read_only;
                type Output = $output;
            }

            impl Run<$output> for $tool {
                fn run(&self, pool: &Pool, options: &CallOptions, _: Seal) -> Result<$output, Error> {
                    $run(pool, self, options)
                }
            }
        )*
    };
}

tools! {
    StatusRequest "status" true Pool::status => Listing<ServerStatus>;
    DiagnosticsRequest "diagnostics" true diagnostics::run => Listing<Diagnostic>;
    GotoDefinitionRequest "goto_definition" true navigate::definition => Listing<Location>;
    FindReferencesRequest "find_references" true navigate::references => Listing<Location>;
    SymbolsRequest "symbols" true symbols::run => Listing<Symbol>;
    PrepareRenameRequest "prepare_rename" true refactor::prepare_rename => Listing<Name>;
    RenameRequest "rename" false refactor::rename => Edited;
    FormatRequest "format" false refactor::format => Edited;
    InstallDecisionRequest "install_decision" false Pool::decide => ServerStatus;
}

/// An unknown member is refused, or a misspelt `dryRun` would make a real edit. So an option that
/// is not set must be left out, or an older release in another process would refuse it.
macro_rules! request {
    ($request:item) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        #[must_use]
        $request
    };
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub(super) file_path: PathBuf,
    pub(super) line: u32,
    pub(super) character: u32,
}

impl Position {
    /// `line` counts from 1. `character` counts Unicode characters from 0.
    pub fn new(file: impl Into<PathBuf>, line: u32, character: u32) -> Self {
        Self { file_path: file.into(), line, character }
    }

    /// The file, as it was given.
    pub fn file_path(&self) -> &Path {
        &self.file_path
    }

    /// The line, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The Unicode characters before it in its line.
    pub fn character(&self) -> u32 {
        self.character
    }
}

impl From<&Location> for Position {
    fn from(location: &Location) -> Self {
        Self::new(&location.file_path, location.line, location.character)
    }
}

request! {
    /// Lists the defined servers, whether they are installed, and where they run. It starts
    /// nothing.
    #[derive(Default)]
    #[non_exhaustive]
    pub struct StatusRequest {}
}

impl StatusRequest {
    /// It has no arguments.
    pub fn new() -> Self {
        Self {}
    }
}

request! {
    /// Checks the text that is on disk now. The gravest findings come first.
    #[serde(rename_all = "camelCase")]
    pub struct DiagnosticsRequest {
        pub(super) file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) severity: Option<Severity>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) limit: Option<usize>,
    }
}

impl DiagnosticsRequest {
    /// Checks a file, or the source files in and below a directory.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { file_path: path.into(), severity: None, limit: None }
    }

    /// Leaves out what is less grave than this.
    pub fn severity(self, severity: Severity) -> Self {
        Self { severity: Some(severity), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

request! {
    /// Finds where a symbol is defined.
    pub struct GotoDefinitionRequest {
        #[serde(flatten)]
        pub(super) at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) limit: Option<usize>,
    }
}

impl GotoDefinitionRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, limit: None }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

request! {
    /// Finds every use of a symbol in its workspace.
    #[serde(rename_all = "camelCase")]
    pub struct FindReferencesRequest {
        #[serde(flatten)]
        pub(super) at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) include_declaration: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) limit: Option<usize>,
    }
}

impl FindReferencesRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, include_declaration: None, limit: None }
    }

    /// Whether the declaration counts as a use. By default it does.
    pub fn include_declaration(self, include: bool) -> Self {
        Self { include_declaration: Some(include), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

request! {
    /// Lists the symbols of a file, or searches those of a workspace.
    #[serde(rename_all = "camelCase")]
    pub struct SymbolsRequest {
        pub(super) file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) scope: Option<Scope>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) query: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) limit: Option<usize>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Scope {
    Document,
    Workspace,
}

impl SymbolsRequest {
    /// The outline of one file.
    pub fn document(file: impl Into<PathBuf>) -> Self {
        Self { file_path: file.into(), scope: Some(Scope::Document), query: None, limit: None }
    }

    /// Searches the workspace that `file` belongs to, in its language.
    pub fn workspace(file: impl Into<PathBuf>, query: impl Into<String>) -> Self {
        Self { scope: Some(Scope::Workspace), ..Self::document(file).query(query) }
    }

    /// In a document, keeps the names that contain this, in any case. In a workspace, the server
    /// decides what matches.
    pub fn query(self, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

request! {
    /// Asks what a [`RenameRequest`] would rename. The list has one name, or none if nothing can
    /// be renamed.
    pub struct PrepareRenameRequest {
        #[serde(flatten)]
        pub(super) at: Position,
    }
}

impl PrepareRenameRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at }
    }
}

request! {
    /// Renames a symbol throughout its workspace, on disk. It is never replayed.
    #[serde(rename_all = "camelCase")]
    pub struct RenameRequest {
        #[serde(flatten)]
        pub(super) at: Position,
        pub(super) new_name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub(super) dry_run: Option<bool>,
    }
}

impl RenameRequest {
    /// For the symbol at this position.
    pub fn new(at: Position, new_name: impl Into<String>) -> Self {
        Self { at, new_name: new_name.into(), dry_run: None }
    }

    /// Validates and returns the edit, but writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run: Some(dry_run), ..self }
    }
}

request! {
    /// Formats a file on disk. It is never replayed.
    #[serde(rename_all = "camelCase")]
    pub struct FormatRequest {
        pub(super) file_path: PathBuf,
    }
}

impl FormatRequest {
    /// For the whole of this file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file_path: file.into() }
    }
}

request! {
    /// Saves what the user said about installing a server, so that they are not asked again. It
    /// installs nothing.
    pub struct InstallDecisionRequest {
        pub(super) server_id: String,
        pub(super) decision: Decision,
    }
}

impl InstallDecisionRequest {
    /// `server_id` is a [`ServerStatus::id`].
    pub fn new(server_id: impl Into<String>, decision: Decision) -> Self {
        Self { server_id: server_id.into(), decision }
    }
}
