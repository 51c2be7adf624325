//! Greets a new server, and replays the settings and the open documents to it.

use std::time::Duration;

use serde_json::{Value, json};

use super::disk::Snapshot;
use super::protocol::Lsp;
use super::server::Told;
use super::{decode, uri};
use crate::protocol::{Attempt, Fault};
use crate::{ErrorKind, Request};

const ENCODINGS: [&str; 3] = ["utf-8", "utf-32", "utf-16"];

impl Lsp {
    pub(super) fn greet(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        let (root, definition) = (&self.launch.root, &self.launch.definition);
        let server = self.server(attempt.epoch())?;
        // Before the server reads anything, so that every later change shows as one.
        let disk = Snapshot::take(root, || attempt.check())?;
        let quiet = Some((Duration::from_millis(definition.warm_up_ms.into()), None));
        *server.told.lock() = Told { disk, quiet, ..Told::default() };

        let options = Some(&definition.initialization_options).filter(|it| !it.is_empty());
        let hello = Request::new("initialize").params(json!({
            "processId": std::process::id(),
            "clientInfo": { "name": "steadfast", "version": env!("CARGO_PKG_VERSION") },
            "rootUri": uri::from_path(root),
            "workspaceFolders": self.folders(),
            "initializationOptions": options,
            "capabilities": capabilities(),
        }));
        let greeting: Value = decode("initialize", &attempt.request(&hello)?)?;
        let chosen = greeting["capabilities"]["positionEncoding"].as_str();
        if let Some(unknown) = chosen.filter(|chosen| !ENCODINGS.contains(chosen)) {
            let why = format!("the server counts positions in {unknown:?}, which was not offered");
            return Err(Fault::new(ErrorKind::Unsupported, why));
        }
        server.greeting.get_or_init(|| greeting);
        if let Some(options) = server.capability("/diagnosticProvider") {
            server.heard.lock().pulls.register(&options["id"], options);
        }
        if server.is_rust_analyzer() {
            server.heard.lock().expect_status();
        }
        attempt.notify(&Request::new("initialized").params(json!({})))?;

        self.sync_settings(attempt)?;
        self.documents.trim(|_, _| true);
        self.documents.refresh();
        self.sync_documents(attempt, &server)
    }

    pub(super) fn folders(&self) -> Value {
        let root = &self.launch.root;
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
