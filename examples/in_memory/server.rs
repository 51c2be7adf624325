use std::process::ExitStatus;

use serde_json::{Value, json};
use steadfast::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport};

/// A server that answers while it is being written to, so it needs no thread.
pub struct InMemory;

impl Transport for InMemory {
    fn name(&self) -> String {
        "in-memory".to_owned()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        Ok(Box::new(Server(inbox)))
    }
}

struct Server(Inbox);

impl Link for Server {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        let request: Value = serde_json::from_slice(message.body()).unwrap_or_default();
        if let (Some(id), Some(method)) = (message.id(), message.method()) {
            self.say(match self.answer(method, &request["params"]) {
                Some(result) => json!({ "id": id, "result": result }),
                None => json!({ "id": id, "error": { "code": -32601, "message": "Not served" } }),
            });
        }
        Ok(message.frame().len())
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        None
    }
}

impl Server {
    fn say(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.0.message(message.to_string().as_bytes());
    }

    fn answer(&self, method: &str, params: &Value) -> Option<Value> {
        let (arguments, notes) = (&params["arguments"], "file:///notes.txt");
        let text = |text: String| json!({ "type": "text", "text": text });
        Some(match method {
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {
                    "completions": {}, "prompts": {}, "resources": { "subscribe": true }, "tools": {},
                },
            }),
            "tools/list" => json!({ "tools": [{ "name": "add" }] }),
            "tools/call" if params["name"] == "add" => {
                if let Some(token) = params["_meta"].get("progressToken") {
                    let report = json!({ "progressToken": token, "progress": 0.5 });
                    self.say(json!({ "method": "notifications/progress", "params": report }));
                }
                let sum = arguments["a"].as_f64()? + arguments["b"].as_f64()?;
                json!({ "content": [text(sum.to_string())], "structuredContent": { "sum": sum } })
            }
            "resources/list" => json!({ "resources": [{ "uri": notes, "name": "Notes" }] }),
            "resources/read" => json!({ "contents": [{ "uri": notes, "text": "Buy milk" }] }),
            "resources/subscribe" => {
                self.say(json!({ "method": "notifications/resources/updated", "params": params }));
                json!({})
            }
            "prompts/get" => {
                let content =
                    text(format!("Review this {} code.", arguments["language"].as_str()?));
                json!({ "messages": [{ "role": "user", "content": content }] })
            }
            "completion/complete" => {
                let typed = params["argument"]["value"].as_str()?;
                let known = ["Go", "Ruby", "Rust"].into_iter();
                let values: Vec<_> = known.filter(|language| language.starts_with(typed)).collect();
                json!({ "completion": { "values": values } })
            }
            _ => return None,
        })
    }
}
