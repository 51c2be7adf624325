//! Which of a caller's messages are replayed, and which the client keeps for itself.

use crate::protocol::Fault;
use crate::wire::json::member;
use crate::{ErrorKind, Request};

/// It can do anything, so no option replays it.
pub(super) const EXECUTE_COMMAND: &str = "workspace/executeCommand";

/// Left out are `rename`, during which a server may ask for its edit to be applied, and the
/// requests that resolve or update an earlier result, which a new server has never given.
const DOCUMENT_READS: &str = "codeAction codeLens colorPresentation completion declaration \
    definition diagnostic documentColor documentHighlight documentLink documentSymbol \
    foldingRange formatting hover implementation inlayHint inlineCompletion inlineValue \
    linkedEditingRange moniker onTypeFormatting prepareCallHierarchy prepareRename \
    prepareTypeHierarchy rangeFormatting rangesFormatting references selectionRange \
    semanticTokens/full semanticTokens/range signatureHelp typeDefinition";
const OTHER_READS: &str = "workspace/symbol workspace/diagnostic callHierarchy/incomingCalls \
    callHierarchy/outgoingCalls typeHierarchy/supertypes typeHierarchy/subtypes";

pub(super) fn is_read(request: &Request) -> bool {
    let (list, name) = match request.method().strip_prefix("textDocument/") {
        Some(name) => (DOCUMENT_READS, name),
        None => (OTHER_READS, request.method()),
    };
    // These mean something only to the server that has given them.
    let tokens = [
        request.get("item").and_then(|item| member(item, &["data"])),
        request.get("previousResultId"),
        request.get("previousResultIds").filter(|ids| ids.get() != "[]"),
    ];
    list.split(' ').any(|read| read == name) && tokens.iter().flatten().all(|it| it.get() == "null")
}

/// Refuses a message that would put a server out of step with what is replayed to the next one.
pub(super) fn permit(method: &str) -> Result<(), Fault> {
    let instead = match method {
        "initialize" | "initialized" => "start",
        "shutdown" | "exit" => "shutdown",
        "textDocument/didOpen" => "open_document",
        "textDocument/didChange" => "change_document",
        "textDocument/didClose" => "close_document",
        "workspace/didChangeConfiguration" => "configure",
        _ if method == "workspace/didChangeWorkspaceFolders"
            || method.starts_with("notebookDocument/did") =>
        {
            let why =
                format!("{method} cannot be replayed, so a later server would not know of it");
            return Err(Fault::new(ErrorKind::Unsupported, why));
        }
        _ => return Ok(()),
    };
    let why = format!("the client sends {method} itself: call `{instead}`");
    Err(Fault::new(ErrorKind::InvalidRequest, why))
}
