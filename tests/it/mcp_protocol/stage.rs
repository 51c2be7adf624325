//! A transport whose server is a closure, with a ledger of all that it read.

use std::process::ExitStatus;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use crossbeam_channel::Receiver;
use serde_json::{Value, json};
use steadfast::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport};
use steadfast::{Delivery, Error, ErrorKind, Event, mcp};

use crate::support::{PATIENCE, eventually};

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";
pub const ERAS: [&str; 2] = [LEGACY, MODERN];

/// What the server does with one message.
pub enum Act {
    /// What a plain server of its revision would do.
    Usual,
    Reply(Value),
    /// A result as JSON text.
    Verbatim(&'static str),
    Fail(i64),
    FailWith(i64, Value),
    Silent,
    /// It dies after reading the message.
    Crash,
    /// It dies before reading the message, which the ledger therefore lacks.
    Unread,
}

/// One message from the client.
#[derive(Clone)]
pub struct Seen {
    /// Which server got it, counting from 1.
    pub server: u64,
    /// Empty for an answer.
    pub method: String,
    pub json: Value,
    pub params: Value,
    pub headers: Vec<(String, String)>,
    inbox: Inbox,
}

impl Seen {
    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.inbox.message(message.to_string().as_bytes());
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({ "method": format!("notifications/{method}"), "params": params }));
    }

    pub fn reply(&self, result: Value) {
        self.send(json!({ "id": self.json["id"], "result": result }));
    }

    pub fn acknowledge(&self, honoured: &Value) {
        let meta = json!({ "io.modelcontextprotocol/subscriptionId": self.json["id"] });
        self.notify(
            "subscriptions/acknowledged",
            json!({ "_meta": meta, "notifications": honoured }),
        );
    }

    /// Breaks this request's stream, and leaves the connection open.
    pub fn cut(&self) {
        let fault = Fault::new(ErrorKind::ConnectionLost, "the stream was cut");
        self.inbox.fail_request(self.json["id"].as_u64().unwrap(), Delivery::Unknown, fault);
    }

    pub fn crash(&self) {
        self.inbox.fail_connection(died());
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }
}

#[derive(Clone)]
pub struct Stage {
    /// The revision of each server in turn. The last goes for all that follow.
    versions: Vec<&'static str>,
    capabilities: Value,
    has_headers: bool,
    script: Arc<dyn Fn(&Seen) -> Act + Send + Sync>,
    ledger: Arc<Mutex<Vec<Seen>>>,
    servers: Arc<AtomicU64>,
}

impl Stage {
    pub fn new(
        version: &'static str,
        script: impl Fn(&Seen) -> Act + Send + Sync + 'static,
    ) -> Self {
        let capabilities = json!({
            "tools": { "listChanged": true },
            "prompts": { "listChanged": true },
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
        });
        Self {
            versions: vec![version],
            capabilities,
            has_headers: false,
            script: Arc::new(script),
            ledger: Arc::default(),
            servers: Arc::default(),
        }
    }

    pub fn plain(version: &'static str) -> Self {
        Self::new(version, |_| Act::Usual)
    }

    /// A server that is unusual for one method only.
    pub fn on(
        version: &'static str,
        method: &'static str,
        script: impl Fn(&Seen) -> Act + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            version,
            move |seen| if seen.method == method { script(seen) } else { Act::Usual },
        )
    }

    pub fn then(mut self, version: &'static str) -> Self {
        self.versions.push(version);
        self
    }

    pub fn declaring(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    pub fn with_headers(self) -> Self {
        Self { has_headers: true, ..self }
    }

    pub fn builder(&self) -> mcp::Builder {
        mcp::Client::builder(self.clone()).timeout(PATIENCE)
    }

    pub fn client(&self) -> mcp::Client {
        self.builder().build()
    }

    pub fn ledger(&self) -> Vec<Seen> {
        self.ledger.lock().unwrap().clone()
    }

    pub fn seen(&self, method: &str) -> Vec<Seen> {
        self.ledger().into_iter().filter(|seen| seen.method == method).collect()
    }

    /// Waits for the message of this method with this index.
    #[track_caller]
    pub fn nth(&self, method: &str, index: usize) -> Seen {
        eventually(&format!("`{method}` number {index} came"), || self.seen(method).len() > index);
        self.seen(method).swap_remove(index)
    }

    /// A way to speak as the latest server.
    pub fn last(&self) -> Seen {
        self.ledger().pop().unwrap()
    }

    fn usual(&self, seen: &Seen) -> Act {
        let version = self.versions[self.versions.len().min(seen.server as usize) - 1];
        let capabilities = &self.capabilities;
        Act::Reply(match (seen.method.as_str(), version == MODERN) {
            _ if seen.method.is_empty() || seen.json["id"].is_null() => return Act::Silent,
            ("server/discover", true) => {
                json!({ "supportedVersions": [MODERN], "capabilities": capabilities })
            }
            ("initialize", false) => {
                json!({ "protocolVersion": version, "capabilities": capabilities })
            }
            ("server/discover" | "initialize", _) => return Act::Fail(-32601),
            ("subscriptions/listen", true) => {
                seen.acknowledge(&seen.params["notifications"]);
                return Act::Silent;
            }
            ("tools/list", _) => json!({ "tools": [] }),
            ("tools/call", _) => done(),
            ("resources/read", _) => json!({ "contents": [] }),
            ("prompts/get", _) => json!({ "messages": [] }),
            _ => json!({}),
        })
    }
}

impl Transport for Stage {
    fn name(&self) -> String {
        "stage".into()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let server = self.servers.fetch_add(1, Ordering::SeqCst) + 1;
        Ok(Box::new(Line { stage: self.clone(), inbox, server }))
    }

    fn carries_headers(&self) -> bool {
        self.has_headers
    }
}

struct Line {
    stage: Stage,
    inbox: Inbox,
    server: u64,
}

impl Link for Line {
    fn send(&self, message: &Outgoing<'_>) -> Result<usize, SendError> {
        let json: Value = serde_json::from_slice(message.body()).unwrap();
        let seen = Seen {
            server: self.server,
            method: message.method().unwrap_or_default().to_owned(),
            params: json["params"].clone(),
            json,
            headers: message.headers().to_vec(),
            inbox: self.inbox.clone(),
        };
        let act = match (self.stage.script)(&seen) {
            Act::Unread => return Err(SendError::Broken { written: Some(0), fault: died() }),
            Act::Usual => self.stage.usual(&seen),
            act => act,
        };
        self.stage.ledger.lock().unwrap().push(seen.clone());
        let id = &seen.json["id"];
        let fail = |code, data| {
            seen.send(
                json!({ "id": id, "error": { "code": code, "message": "no", "data": data } }),
            );
        };
        match act {
            Act::Reply(result) => seen.reply(result),
            Act::Verbatim(result) => {
                self.inbox.message(
                    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).as_bytes(),
                );
            }
            Act::Fail(code) => fail(code, Value::Null),
            Act::FailWith(code, data) => fail(code, data),
            Act::Crash => seen.crash(),
            Act::Silent | Act::Usual | Act::Unread => {}
        }
        Ok(message.frame().len())
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        None
    }
}

fn died() -> Fault {
    Fault::new(ErrorKind::ConnectionLost, "the server died")
}

/// A tool's result.
pub fn done() -> Value {
    json!({ "content": [{ "type": "text", "text": "done" }] })
}

/// The parameters of an elicitation.
pub fn form() -> Value {
    json!({ "message": "Who?", "requestedSchema": { "type": "object", "properties": {} } })
}

#[track_caller]
pub fn verdict<T: std::fmt::Debug>(result: Result<T, Error>) -> (ErrorKind, Delivery) {
    let error = result.unwrap_err();
    (error.kind(), error.delivery())
}

/// Waits for the first event that `pick` takes.
#[track_caller]
pub fn next<T>(events: &Receiver<Event>, pick: impl Fn(&Event) -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(picked) = pick(&events.recv_deadline(deadline).expect("the event comes")) {
            return picked;
        }
    }
}

pub fn skipped(events: &Receiver<Event>) -> Vec<String> {
    let what = |event| if let Event::Skipped { what, .. } = event { Some(what) } else { None };
    events.try_iter().filter_map(what).collect()
}
