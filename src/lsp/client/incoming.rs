//! A server's own requests and notifications. This runs on the reading thread, and never waits.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::protocol::Lsp;
use super::server::RunningServer;
use crate::RpcError;
use crate::wire::json::value;

impl Lsp {
    pub(crate) fn handle_request(
        &self,
        server: &RunningServer,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Value, RpcError> {
        let (mut params, reports) =
            (params.map(value).unwrap_or_default(), || server.reports.lock());
        match method {
            "workspace/configuration" => {
                let sections = list(&params["items"]).map(|item| item["section"].as_str());
                return Ok(sections.map(|it| self.setting(it.unwrap_or_default())).collect());
            }
            "workspace/workspaceFolders" => return Ok(self.folders()),
            "workspace/applyEdit" => {
                let edit = params.get_mut("edit").map(Value::take).unwrap_or_default();
                if serde_json::from_value(edit).is_ok_and(|edit| reports().offer(edit)) {
                    return Ok(json!({ "applied": true }));
                }
                let why = "this client does not apply edits now";
                return Ok(json!({ "applied": false, "failureReason": why }));
            }
            "window/showDocument" => return Ok(json!({ "success": false })),
            "window/workDoneProgress/create" => reports().announce(&params["token"]),
            "client/registerCapability" => {
                let all = list(&params["registrations"]);
                for it in all.filter(|it| it["method"] == "textDocument/diagnostic") {
                    reports().pulls.register(&it["id"], &it["registerOptions"]);
                }
            }
            // The misspelling is LSP's.
            "client/unregisterCapability" => list(&params["unregisterations"])
                .for_each(|it| reports().pulls.unregister(&it["id"])),
            "window/showMessageRequest" => self.show(&params),
            // Nothing is cached, so there is nothing to refresh.
            _ if method.starts_with("workspace/") && method.ends_with("/refresh") => {}
            _ => return Err(RpcError::method_not_found(method)),
        }
        Ok(Value::Null)
    }

    pub(crate) fn handle_notification(
        &self,
        server: &RunningServer,
        method: &str,
        params: Option<&RawValue>,
    ) {
        let (params, reports) = (params.map(value).unwrap_or_default(), || server.reports.lock());
        match method {
            "textDocument/publishDiagnostics" => {
                reports().push(params, |path| self.documents.get(path).is_some())
            }
            "$/progress" => reports().progress(&params["token"], &params["value"]),
            "experimental/serverStatus" => reports().status(&params),
            "window/logMessage" => reports().log(params["message"].as_str().unwrap_or_default()),
            "window/showMessage" => self.show(&params),
            _ => {}
        }
    }

    /// A library cannot show the user a message, so it is logged.
    fn show(&self, params: &Value) {
        let is_severe = matches!(params["type"].as_u64(), Some(1 | 2));
        let level = if is_severe { log::Level::Warn } else { log::Level::Info };
        let name = self.setup.tools.as_ref().map_or("a language server", |it| &it.name);
        log::log!(level, "{name} says {}", params["message"]);
    }
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
