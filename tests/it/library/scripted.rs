//! A transport written outside the crate. Its server is a closure, which answers during the write.

use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use steadfast::transport::{Fault, Inbox, Link, Outgoing, SendError, Stop, Transport};
use steadfast::{ErrorKind, mcp};

use crate::support::PATIENCE;

type Script = dyn Fn(&Turn<'_>) -> Result<(), SendError> + Send + Sync;

#[derive(Clone)]
pub struct Scripted {
    script: Arc<Script>,
    /// For each connection, all that was offered to it.
    offered: Arc<Mutex<Vec<Vec<Value>>>>,
}

/// One message, as the script sees it.
pub struct Turn<'a> {
    pub message: &'a Value,
    pub method: &'a str,
    /// Which connection it came on, counting from 1.
    pub connection: usize,
    pub inbox: &'a Inbox,
    pub outgoing: &'a Outgoing<'a>,
}

impl Scripted {
    pub fn new(script: impl Fn(&Turn) -> Result<(), SendError> + Send + Sync + 'static) -> Self {
        Self { script: Arc::new(script), offered: Arc::default() }
    }

    pub fn mcp(&self) -> mcp::Builder {
        mcp::Client::builder(self.clone()).timeout(PATIENCE)
    }

    /// The messages with this method, on all connections.
    pub fn offered(&self, method: &str) -> Vec<Value> {
        let offered = self.offered.lock();
        offered.iter().flatten().filter(|message| message["method"] == method).cloned().collect()
    }

    /// For each connection, its methods with spaces between them.
    pub fn methods(&self) -> Vec<String> {
        let join = |messages: &Vec<Value>| {
            messages.iter().filter_map(|sent| sent["method"].as_str()).collect::<Vec<_>>().join(" ")
        };
        self.offered.lock().iter().map(join).collect()
    }
}

impl Turn<'_> {
    pub fn say(&self, mut message: Value) -> Result<(), SendError> {
        message["jsonrpc"] = json!("2.0");
        self.inbox.message(message.to_string().as_bytes());
        Ok(())
    }

    pub fn answer(&self, result: Value) -> Result<(), SendError> {
        match self.message.get("id") {
            Some(id) => self.say(json!({ "id": id, "result": result })),
            None => Ok(()),
        }
    }

    pub fn refuse(&self, code: i64, data: Value) -> Result<(), SendError> {
        let error = json!({ "code": code, "message": "refused", "data": data });
        self.say(json!({ "id": self.message["id"], "error": error }))
    }

    pub fn crash(&self) -> Result<(), SendError> {
        self.inbox.fail_connection(Fault::new(ErrorKind::ConnectionLost, "scripted crash"));
        Ok(())
    }

    /// What a plain server of the `initialize` era would do.
    pub fn legacy(&self) -> Result<(), SendError> {
        match self.method {
            "server/discover" => self.refuse(-32601, Value::Null),
            "initialize" => self.answer(json!({ "protocolVersion": "2025-11-25" })),
            "tools/call" => self.answer(json!({ "content": [] })),
            _ => self.answer(json!({})),
        }
    }
}

impl Transport for Scripted {
    fn name(&self) -> String {
        "scripted".into()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let mut offered = self.offered.lock();
        offered.push(Vec::new());
        Ok(Box::new(Line { server: self.clone(), connection: offered.len(), inbox }))
    }
}

struct Line {
    server: Scripted,
    connection: usize,
    inbox: Inbox,
}

impl Link for Line {
    fn send(&self, outgoing: &Outgoing<'_>) -> Result<usize, SendError> {
        let Self { server, connection, inbox } = self;
        let message: &Value = &serde_json::from_slice(outgoing.body()).unwrap();
        server.offered.lock()[connection - 1].push(message.clone());
        let method = outgoing.method().unwrap_or_default();
        (server.script)(&Turn { message, method, connection: *connection, inbox, outgoing })?;
        Ok(outgoing.frame().len())
    }

    fn close(&self, _: Stop) -> Option<ExitStatus> {
        None
    }
}
