//! Initializes a new server, and replays the settings and the open documents to it.

use serde_json::{Value, json};

use super::protocol::Lsp;
use super::uri;
use crate::lsp::decode;
use crate::protocol::{Attempt, Fault};
use crate::{ErrorKind, Request};

const ENCODINGS: [&str; 3] = ["utf-8", "utf-32", "utf-16"];

impl Lsp {
    pub(crate) fn initialize(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        let server = self.server(attempt.epoch())?;
        (self.setup.before_start)(attempt, &self.documents)?;
        let options = Some(&self.setup.initialization_options).filter(|it| !it.is_empty());
        let request = Request::new("initialize").params(json!({
            "processId": std::process::id(),
            "clientInfo": { "name": "steadfast", "version": env!("CARGO_PKG_VERSION") },
            "rootUri": uri::from_path(&self.setup.root),
            "workspaceFolders": self.folders(),
            "initializationOptions": options,
            "capabilities": capabilities(),
        }));
        let result: Value = decode("initialize", &attempt.request(&request)?)?;
        let chosen = result["capabilities"]["positionEncoding"].as_str();
        if let Some(unknown) = chosen.filter(|chosen| !ENCODINGS.contains(chosen)) {
            let why = format!("the server counts positions in {unknown:?}, which was not offered");
            return Err(Fault::new(ErrorKind::Unsupported, why));
        }
        server.initialize_result.get_or_init(|| result);
        if let Some(options) = server.capability("/diagnosticProvider") {
            server.reports.lock().pulls.register(&options["id"], options);
        }
        if server.is_rust_analyzer() {
            server.reports.lock().expect_status();
        }
        attempt.notify(&Request::new("initialized").params(json!({})))?;

        self.sync_settings(attempt)?;
        self.sync_documents(attempt, &server)
    }

    pub(crate) fn folders(&self) -> Value {
        let root = &self.setup.root;
        let name = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy();
        json!([{ "uri": uri::from_path(root), "name": name }])
    }
}

/// With no `resourceOperations`, a server may not ask to create, move or delete files.
fn capabilities() -> Value {
    let kinds = json!({ "valueSet": (1..=26).collect::<Vec<_>>() });
    json!({
        "general": { "positionEncodings": ENCODINGS },
        "offsetEncoding": ENCODINGS,
        "window": { "workDoneProgress": true },
        "experimental": { "serverStatusNotification": true },
        "workspace": {
            "applyEdit": true,
            "configuration": true,
            "workspaceFolders": true,
            "workspaceEdit": {
                "documentChanges": true,
                "failureHandling": "undo",
                "normalizesLineEndings": true,
            },
            "didChangeWatchedFiles": { "dynamicRegistration": true, "relativePatternSupport": true },
            "symbol": { "symbolKind": kinds },
        },
        "textDocument": {
            "synchronization": { "didSave": true },
            "publishDiagnostics": { "versionSupport": true },
            "diagnostic": { "dynamicRegistration": true },
            "definition": { "linkSupport": true },
            "references": {},
            "documentSymbol": { "hierarchicalDocumentSymbolSupport": true, "symbolKind": kinds },
            "rename": { "prepareSupport": true, "prepareSupportDefaultBehavior": 1 },
            "formatting": {},
        },
    })
}
