//! One run of a server's process: what it can do, and what it has reported.

use std::sync::OnceLock;

use parking_lot::Mutex;
use serde_json::Value;

use super::reports::ServerReports;
use super::text::Encoding;

/// The command with which typescript-language-server passes a request on to TypeScript's server.
pub(crate) const TSSERVER_REQUEST: &str = "typescript.tsserverRequest";

#[derive(Default)]
pub(crate) struct RunningServer {
    pub(crate) epoch: u64,
    pub(crate) initialize_result: OnceLock<Value>,
    /// The reading thread writes here, so no one holds this for long.
    pub(crate) reports: Mutex<ServerReports>,
}

impl RunningServer {
    pub(crate) fn capability(&self, pointer: &str) -> Option<&Value> {
        let found = self.initialize_result.get()?["capabilities"].pointer(pointer);
        found.filter(|value| !matches!(value, Value::Null | Value::Bool(false)))
    }

    /// Whether documents can be opened in it. If not, it reads every file from disk.
    pub(crate) fn takes_documents(&self) -> bool {
        self.takes_changes() || self.capability("/textDocumentSync/openClose").is_some()
    }

    pub(crate) fn takes_changes(&self) -> bool {
        let kind = self.capability("/textDocumentSync").map(|it| it.get("change").unwrap_or(it));
        kind.and_then(Value::as_u64).is_some_and(|kind| kind != 0)
    }

    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.initialize_result.get().is_some_and(|it| it["serverInfo"]["name"] == name)
    }

    pub(crate) fn is_rust_analyzer(&self) -> bool {
        self.is_named("rust-analyzer")
    }

    pub(crate) fn wraps_tsserver(&self) -> bool {
        let commands = self.capability("/executeCommandProvider/commands");
        commands
            .and_then(|all| all.as_array())
            .is_some_and(|all| all.contains(&TSSERVER_REQUEST.into()))
    }

    /// TypeScript reads all open files that no `tsconfig.json` covers as one project.
    pub(crate) fn merges_open_documents(&self) -> bool {
        self.wraps_tsserver() || self.is_named("typescript")
    }

    pub(crate) fn encoding(&self) -> Encoding {
        // Older versions of clangd name the encoding in a member of their own.
        let older = || self.initialize_result.get()?.get("offsetEncoding");
        match self.capability("/positionEncoding").or_else(older).and_then(Value::as_str) {
            Some("utf-8") => Encoding::Utf8,
            Some("utf-32") => Encoding::Utf32,
            _ => Encoding::Utf16,
        }
    }
}
