//! A host that a test speaks for.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::thread;

use serde_json::{Value, json};
use steadfast::Proxy;

use crate::mcp_protocol::stage::{LEGACY, MODERN, Stage};
use crate::support::PATIENCE;

/// The host's version, then the server's.
pub const PAIRS: [(&str, &str); 4] =
    [(LEGACY, LEGACY), (LEGACY, MODERN), (MODERN, LEGACY), (MODERN, MODERN)];

pub struct Host {
    stream: BufReader<UnixStream>,
    version: &'static str,
    capabilities: Value,
    last_id: u64,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    /// What has come and has not been asked for, oldest first.
    pub unread: VecDeque<Value>,
}

impl Host {
    pub fn of(stage: &Stage, version: &'static str) -> Self {
        Self::greet(Proxy::new(stage.client()), version, json!({}))
    }

    pub fn greet(proxy: Proxy, version: &'static str, capabilities: Value) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(PATIENCE)).unwrap();
        thread::spawn(move || proxy.serve(BufReader::new(&theirs), &theirs));
        let hello = json!({
            "protocolVersion": version,
            "capabilities": capabilities,
            "clientInfo": { "name": "host", "version": "1" },
        });
        let (stream, greeting, unread) = (BufReader::new(ours), Value::Null, VecDeque::new());
        let mut host = Self { stream, version, capabilities, last_id: 0, greeting, unread };
        if version == MODERN {
            host.greeting = host.result("server/discover", json!({}));
        } else {
            host.greeting = host.result("initialize", hello);
            host.notify("initialized", json!({}));
        }
        host
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.stream.get_ref(), "{message}").unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": format!("notifications/{method}"), "params": params }));
    }

    /// Returns the request's id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> Value {
        if self.version == MODERN {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            meta["io.modelcontextprotocol/clientInfo"] = json!({ "name": "host", "version": "1" });
        }
        self.last_id += 1;
        let id = json!(format!("host-{}", self.last_id));
        self.send(json!({ "id": id, "method": method, "params": params }));
        id
    }

    #[track_caller]
    pub fn reply(&mut self, id: &Value) -> Value {
        self.next(|message| message["id"] == *id)
    }

    #[track_caller]
    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.reply(&id)
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let reply = self.ask(method, params);
        reply.get("result").unwrap_or_else(|| panic!("{method} failed: {reply}")).clone()
    }

    /// The next request or notification of this method.
    #[track_caller]
    pub fn hears(&mut self, method: &str) -> Value {
        self.next(|message| message["method"] == method)
    }

    /// The parameters of all that has come with this method so far.
    pub fn heard(&mut self, method: &str) -> Vec<Value> {
        let (heard, others): (VecDeque<_>, _) =
            self.unread.drain(..).partition(|it| it["method"] == method);
        self.unread = others;
        heard.into_iter().map(|message| message["params"].clone()).collect()
    }

    /// Ends the input, and returns all that is unread when the proxy has ended.
    pub fn leave(self) -> Vec<Value> {
        self.stream.get_ref().shutdown(Shutdown::Write).unwrap();
        let rest = self.stream.lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        self.unread.into_iter().chain(rest).collect()
    }

    #[track_caller]
    fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&wanted) {
                return self.unread.remove(index).unwrap();
            }
            let mut line = String::new();
            let read = self.stream.read_line(&mut line);
            assert!(read.is_ok_and(|bytes| bytes > 0), "nothing came but {:?}", self.unread);
            self.unread.push_back(serde_json::from_str(&line).expect(&line));
        }
    }
}

pub fn tool(name: &str) -> Value {
    json!({ "name": name, "arguments": {} })
}
