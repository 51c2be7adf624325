//! The tools as an MCP server.

use std::io::{self, BufRead, Write};
use std::time::Duration;

use serde_json::{Value, json};

use super::Tool;
use super::format::FormatRequest;
use super::goto_definition::GotoDefinitionRequest;
use super::references::FindReferencesRequest;
use super::rename::{PrepareRenameRequest, RenameRequest};
use super::status::{InstallDecisionRequest, StatusRequest};
use super::symbols::SymbolsRequest;
use crate::lsp::workspace::Pool;
use crate::lsp::{DiagnosticsRequest, invalid};
use crate::serve::{self, Call, Service};
use crate::{Delivery, Error, RpcError};

/// No tool has a use for long arguments.
const MAX_MESSAGE_SIZE: usize = 1 << 20;

impl Pool {
    /// Offers the tools to an MCP host of either era, one JSON-RPC message a line.
    ///
    /// Returns once `input` has ended and every call has been answered. If either stream fails,
    /// the calls are cancelled. The servers stay up until the pool is dropped.
    ///
    /// ```
    /// let pool = steadfast::lsp::Pool::builder().build();
    /// // A real host is on `stdin().lock()` and `stdout()`.
    /// let input = br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;
    /// let mut output = Vec::new();
    /// pool.serve(&input[..], &mut output)?;
    /// let answer: serde_json::Value = serde_json::from_slice(&output)?;
    /// assert_eq!(answer["result"]["tools"][0]["name"], "status");
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn serve(&self, input: impl BufRead, output: impl Write + Send) -> io::Result<()> {
        serve::run(
            &ToolService { pool: self, tools: catalogue() },
            input,
            &serve::Output::new(output),
            MAX_MESSAGE_SIZE,
        )
    }
}

struct ToolService<'a> {
    pool: &'a Pool,
    tools: Vec<Value>,
}

impl Service for ToolService<'_> {
    const MAX_RUNNING: usize = 16;

    fn timeout(&self) -> Duration {
        self.pool.timeout
    }

    fn answer(&self, call: &Call) -> serve::Answer {
        call.is_modern()?;
        let result = match call.method.as_str() {
            "tools/list" => serve::cacheable(call, json!({ "tools": self.tools })),
            "tools/call" => self.call_tool(call)?,
            _ => return serve::answer_basics(call, json!({ "tools": {} }), INSTRUCTIONS),
        };
        serve::complete(call, result)
    }
}

impl ToolService<'_> {
    fn call_tool(&self, call: &Call) -> Result<Value, RpcError> {
        let params = call.params_value();
        let name = &params["name"];
        let unknown =
            || RpcError::new(RpcError::INVALID_PARAMS, format!("no tool is named {name}"));
        let tool = self.tools.iter().find(|tool| tool["name"] == *name).ok_or_else(unknown)?;
        let (name, arguments) = (name.as_str().unwrap_or_default(), params["arguments"].clone());
        let outcome = match misfit(&tool["inputSchema"], &arguments) {
            Some(why) => Err(Error::new("lsp", name, Delivery::NotSent, invalid(why))),
            None => self.pool.call_by_name(name, arguments, &call.options()).ok_or_else(unknown)?,
        };
        Ok(match outcome.map(|output| json!(output)) {
            Ok(output) => json!({
                "content": [{ "type": "text", "text": output.to_string() }],
                "structuredContent": output,
            }),
            Err(error) => serve::tool_error(&error, tool["annotations"]["readOnlyHint"] == true),
        })
    }
}

/// Names an argument of the wrong type, which serde's own error would not.
fn misfit(schema: &Value, arguments: &Value) -> Option<String> {
    arguments.as_object()?.iter().find_map(|(name, value)| {
        let expected = schema["properties"].get(name)?;
        let fits = match expected["type"].as_str() {
            Some("integer") => value.is_u64(),
            Some("boolean") => value.is_boolean(),
            _ => value.is_string(),
        };
        let why = || format!("invalid arguments: {name} does not fit {expected}");
        (!fits && !value.is_null()).then(why)
    })
}

const INSTRUCTIONS: &str = "Code tools backed by language servers. They work on files as saved on \
    disk. Lines count from 1 and characters from 0, in arguments and in results. \"Not ready\" \
    means that a server is still loading: call again. Read the notes of a result before trusting \
    that it is complete.";

fn entry<T: Tool>(description: &str, required: &[&str], optional: &[&str]) -> Value {
    let properties: serde_json::Map<_, _> =
        required.iter().chain(optional).map(|name| (name.to_string(), parameter(name))).collect();
    json!({
        "name": T::NAME,
        "description": description,
        "inputSchema": {
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        },
        // Each write replaces something, and a late repeat of one could undo newer work.
        "annotations": {
            "readOnlyHint": T::READ_ONLY,
            "destructiveHint": !T::READ_ONLY,
            "idempotentHint": T::READ_ONLY,
            "openWorldHint": false,
        },
    })
}

fn catalogue() -> Vec<Value> {
    let at = ["filePath", "line", "character"];
    vec![
        entry::<StatusRequest>(
            "List the known language servers, whether each is installed, and where it runs. \
             Starts nothing.",
            &[],
            &[],
        ),
        entry::<DiagnosticsRequest>(
            "Get errors and warnings for a file, or for all source files below a directory.",
            &["filePath"],
            &["severity", "limit"],
        ),
        entry::<GotoDefinitionRequest>(
            "Find where the symbol at a position is defined.",
            &at,
            &["limit"],
        ),
        entry::<FindReferencesRequest>(
            "Find every use of the symbol at a position in its workspace.",
            &at,
            &["includeDeclaration", "limit"],
        ),
        entry::<SymbolsRequest>(
            "List the symbols of a file, or search the workspace that the file belongs to.",
            &["filePath"],
            &["scope", "query", "limit"],
        ),
        entry::<PrepareRenameRequest>(
            "Find the name that a rename at a position would change. No item means none.",
            &at,
            &[],
        ),
        entry::<RenameRequest>(
            "Rename the symbol at a position in its whole workspace, and write the files: all \
             of them or none. Give the position of its declaration.",
            &[&at[..], &["newName"]].concat(),
            &["dryRun"],
        ),
        entry::<FormatRequest>("Format a file, and write it.", &["filePath"], &[]),
        entry::<InstallDecisionRequest>(
            "Save the user's answer to whether a missing language server may be installed, so \
             that they are not asked again. Ask the user first. Installs nothing.",
            &["server_id", "decision"],
            &[],
        ),
    ]
}

fn parameter(name: &str) -> Value {
    let of = |kind, description| json!({ "type": kind, "description": description });
    let from =
        |least: u8, about| json!({ "type": "integer", "minimum": least, "description": about });
    let one_of =
        |all: &[&str], about| json!({ "type": "string", "enum": all, "description": about });
    match name {
        "filePath" => of("string", "Absolute, or relative to where this server was started"),
        "line" => from(1, "Counted from 1"),
        "character" => from(0, "Counted from 0, in Unicode characters"),
        "limit" => from(0, "The most results; 200 by default"),
        "severity" => one_of(
            &["error", "warning", "information", "hint", "all"],
            "The least severe to report; all by default",
        ),
        "includeDeclaration" => of("boolean", "Whether the declaration counts; true by default"),
        "scope" => one_of(&["document", "workspace"], "Where to look; document by default"),
        "query" => of("string", "Part of a name; needed for the workspace scope"),
        "newName" => of("string", "The symbol's new name"),
        "dryRun" => of("boolean", "Return the edit without writing it"),
        "decision" => one_of(&["allowed", "declined"], "What the user said"),
        _ => of("string", "An id from the status tool"),
    }
}
