//! The tools, each in a file with its arguments and its result. Their JSON form is that of MCP.

/// An unknown member is refused, or a misspelt `dryRun` would make a real edit. So an option that
/// is not set must be left out, or an older release in another process would refuse it.
macro_rules! request {
    ($request:item) => {
        #[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        #[must_use]
        $request
    };
}

mod call_site;
pub(super) mod calls;
mod catalogue;
mod cursor;
pub(super) mod diagnostics;
pub(super) mod edited;
pub(super) mod format;
pub(super) mod goto_definition;
mod groups;
pub(super) mod hover;
pub(super) mod implementations;
mod imports;
pub(super) mod listing;
pub(super) mod outline;
pub(super) mod position;
pub(super) mod references;
pub(super) mod rename;
mod serve;
pub(super) mod status;
pub(super) mod symbols;
mod syntax;
mod uses;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::{
    Call, CalleesRequest, CallersRequest, Diagnostic, DiagnosticsRequest, Edited,
    FindReferencesRequest, FormatRequest, GotoDefinitionRequest, Hover, HoverRequest,
    ImplementationsRequest, InstallDecisionRequest, Listing, Name, PrepareRenameRequest,
    RenameRequest, ServerStatus, StatusRequest, Symbol, SymbolsRequest, caused, decode, refused,
};
use crate::lsp::workspace::{Builder, Location, Pool};
use crate::{CallOptions, Delivery, Error, Request};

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
pub struct Seal(());

impl Pool {
    /// Begins with the built-in servers and the user's config file.
    pub fn builder() -> Builder {
        Builder::new(NAMES)
    }

    /// Runs a tool.
    pub fn call<T: Tool>(&self, tool: &T) -> Result<T::Output, Error> {
        self.call_with(tool, &CallOptions::new())
    }

    /// Like [`call`](Self::call), with a timeout or a cancel token. No option replays an edit.
    pub fn call_with<T: Tool>(&self, tool: &T, options: &CallOptions) -> Result<T::Output, Error> {
        let options = if T::READ_ONLY { options } else { &options.clone().idempotent(false) };
        let Some(remote) = &self.remote else { return tool.run(self, options, Seal(())) };
        let mut request = Request::new(T::NAME).params(tool);
        request.set_idempotent(T::READ_ONLY);
        decode(T::NAME, &remote.call(&request, options)?).map_err(bad_output::<T>)
    }
}

/// The error of a tool that ran, but whose output cannot be passed on.
fn bad_output<T: Tool>(fault: crate::error::Fault) -> Error {
    Error::new("lsp", T::NAME, Delivery::Answered, fault)
}

fn call_with_json<T: Tool>(
    pool: &Pool,
    arguments: Value,
    options: &CallOptions,
) -> Result<Box<RawValue>, Error> {
    let arguments = if arguments.is_null() { json!({}) } else { arguments };
    let tool: T = serde_json::from_value(arguments)
        .map_err(|error| refused(T::NAME, caused("invalid arguments", error)))?;
    // A path that is not Unicode has no JSON form.
    to_raw_value(&pool.call_with(&tool, options)?).map_err(|error| {
        bad_output::<T>(caused("the call was made, but its result is not text", error))
    })
}

macro_rules! tools {
    ($($tool:ident $name:literal $read_only:literal $run:path => $output:ty;)*) => {
        const NAMES: &[&str] = &[$($name),*];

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
    StatusRequest "status" true status::run => Listing<ServerStatus>;
    DiagnosticsRequest "diagnostics" true diagnostics::run => Listing<Diagnostic>;
    GotoDefinitionRequest "goto_definition" true goto_definition::run => Listing<Location>;
    FindReferencesRequest "find_references" true references::run => Listing<Location>;
    SymbolsRequest "symbols" true symbols::run => Listing<Symbol>;
    PrepareRenameRequest "prepare_rename" true rename::prepare::run => Listing<Name>;
    RenameRequest "rename" false rename::run => Edited;
    FormatRequest "format" false format::run => Edited;
    InstallDecisionRequest "install_decision" false status::decide => ServerStatus;
    HoverRequest "hover" true hover::run => Listing<Hover>;
    ImplementationsRequest "implementations" true implementations::run => Listing<Location>;
    CallersRequest "callers" true calls::callers => Listing<Call>;
    CalleesRequest "callees" true calls::callees => Listing<Call>;
}
