//! Initializes a new server, and replays the settings and the open documents to it.

use serde_json::{Value, json};

use super::protocol::{Lsp, overlay};
use super::uri;
use crate::lsp::decode;
use crate::protocol::{Attempt, Fault};
use crate::{ErrorKind, Request};

impl Lsp {
    pub(crate) fn initialize(&self, attempt: &mut Attempt<'_>) -> Result<(), Fault> {
        let server = self.server(attempt.epoch())?;
        if let Some(tools) = &self.setup.tools {
            (tools.before_start)(attempt, &self.documents)?;
        }
        let mut capabilities = capabilities();
        overlay(&mut capabilities, self.setup.capabilities.clone());
        // Documents follow what the server declares at its start, and no later registration.
        let fixed =
            json!({ "textDocument": { "synchronization": { "dynamicRegistration": false } } });
        overlay(&mut capabilities, fixed);
        let request = Request::new("initialize").params(json!({
            // A server in a container would not see our process, and would exit for that reason.
            "processId": null,
            "clientInfo": { "name": "steadfast", "version": env!("CARGO_PKG_VERSION") },
            "rootUri": self.setup.root.as_deref().map(uri::from_path),
            "workspaceFolders": self.folders(),
            "initializationOptions": self.setup.initialization_options,
            "capabilities": capabilities,
        }));
        let result: Value = decode("initialize", &attempt.request(&request)?)?;
        let chosen = &result["capabilities"]["positionEncoding"];
        let offered = capabilities["general"]["positionEncodings"].as_array();
        if chosen.is_string() && chosen != "utf-16" && offered.is_none_or(|it| !it.contains(chosen))
        {
            let why = format!("the server counts positions in {chosen}, which was not offered");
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
        self.sync(attempt)
    }

    pub(crate) fn folders(&self) -> Value {
        let Some(root) = &self.setup.root else { return Value::Null };
        let name = root.file_name().unwrap_or(root.as_os_str()).to_string_lossy();
        json!([{ "uri": uri::from_path(root), "name": name }])
    }
}

/// What the client itself does, and the forms of answers that any program can read.
fn capabilities() -> Value {
    let kinds = json!({ "valueSet": (1..=26).collect::<Vec<_>>() });
    json!({
        "window": { "workDoneProgress": true },
        "workspace": {
            "configuration": true,
            "workspaceFolders": true,
            "symbol": { "symbolKind": kinds },
        },
        "textDocument": {
            "synchronization": { "didSave": true },
            "publishDiagnostics": { "versionSupport": true },
            "hover": { "contentFormat": ["markdown", "plaintext"] },
            "completion": {},
            "definition": {},
            "implementation": {},
            "references": {},
            "callHierarchy": {},
            "documentSymbol": { "hierarchicalDocumentSymbolSupport": true, "symbolKind": kinds },
            "rename": { "prepareSupport": true },
            "formatting": {},
        },
    })
}
