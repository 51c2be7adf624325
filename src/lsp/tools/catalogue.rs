//! How the tools are described to an MCP host.

use serde_json::{Value, json};

use super::Tool;
use super::outline::KINDS;
use crate::lsp::{
    CalleesRequest, CallersRequest, DiagnosticsRequest, FindReferencesRequest, FormatRequest,
    GotoDefinitionRequest, HoverRequest, ImplementationsRequest, InstallDecisionRequest,
    PrepareRenameRequest, RenameRequest, StatusRequest, SymbolsRequest,
};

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

/// For a tool that takes a position.
fn entry_at<T: Tool>(description: &str, required: &[&str], optional: &[&str]) -> Value {
    let position = ["line", "character", "symbol", "endLine", "endCharacter", "sourceLine"];
    entry::<T>(description, &[&["filePath"], required].concat(), &[&position, optional].concat())
}

pub(super) fn catalogue() -> Vec<Value> {
    vec![
        entry::<StatusRequest>(
            "List the known language servers, whether each is installed, and where it runs. \
             Starts nothing.",
            &[],
            &[],
        ),
        entry::<DiagnosticsRequest>(
            "Get errors and warnings for files, or for all source files below directories.",
            &["filePath"],
            &["morePaths", "severity", "limit"],
        ),
        entry_at::<GotoDefinitionRequest>(
            "Find where a symbol is defined, and optionally read its whole definition.",
            &[],
            &["includeBody", "limit"],
        ),
        entry_at::<FindReferencesRequest>(
            "Find every use of a symbol in its repository. Mentions that the server cannot \
             account for are listed as unresolved.",
            &[],
            &["includeDeclaration", "limit"],
        ),
        entry::<SymbolsRequest>(
            "List the symbols of a file with their full ranges, or search by name in the \
             workspace of a file or below a directory.",
            &["filePath"],
            &["scope", "query", "depth", "kinds", "limit"],
        ),
        entry_at::<PrepareRenameRequest>(
            "Find the name that a rename at a position would change. No item means none.",
            &[],
            &[],
        ),
        entry_at::<RenameRequest>(
            "Rename a symbol in its whole repository, and write the files: all of them or none. \
             Refuses, and names the files, if it would leave behind what may be a use.",
            &["newName"],
            &["dryRun", "allowPartial"],
        ),
        entry::<FormatRequest>(
            "Format a file as its .editorconfig says, and write it. Refuses if the project is \
             set up for another formatter.",
            &["filePath"],
            &["dryRun", "force"],
        ),
        entry::<InstallDecisionRequest>(
            "Save the user's answer to whether a missing language server may be installed, so \
             that they are not asked again. Ask the user first. Installs nothing.",
            &["server_id", "decision"],
            &[],
        ),
        entry_at::<HoverRequest>("Get a symbol's type, signature and documentation.", &[], &[]),
        entry_at::<ImplementationsRequest>(
            "Find what implements an interface or a trait, or overrides a method.",
            &[],
            &["limit"],
        ),
        entry_at::<CallersRequest>(
            "Find every call of a function in its repository, each with the calling function.",
            &[],
            &["limit"],
        ),
        entry_at::<CalleesRequest>(
            "Find the calls that a function makes, each with the called function.",
            &[],
            &["limit"],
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
        "symbol" => of(
            "string",
            "In place of line and character: a name that the file declares, such as Class.method",
        ),
        "endLine" | "endCharacter" => {
            from(0, "Ignored, so that a place in a result can be passed on")
        }
        "sourceLine" => of("string", "Ignored"),
        "morePaths" => {
            json!({ "type": "array", "items": of("string", "Another file or directory") })
        }
        "kinds" => {
            json!({ "type": "array", "items": one_of(&KINDS, "A kind to keep; all by default") })
        }
        "depth" => from(1, "The levels of an outline to list; 1 is the top level alone"),
        "includeBody" => of("boolean", "Return the source of each definition"),
        "allowPartial" => of("boolean", "Rename what the server can reach, and list the rest"),
        "force" => {
            of("boolean", "Format in the server's style, whatever the project is set up for")
        }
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
