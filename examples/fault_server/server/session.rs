//! One connection: the handshake of each era, and every method but `tools/call`.
//!
//! A legacy request before `initialize` is refused with -32600, and a modern one that lacks the
//! required `_meta` with -32602, so a client that skips a step is found out.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use serde_json::{Value, json};

use super::faults::ProcessFault;
use super::journal::Kind;
use super::json::{self, Object};
use super::options::Era;
use super::wire::Wire;
use super::{Server, crash, tools};

const MODERN: &str = "2026-07-28";
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";

pub struct Session {
    pub(super) server: &'static Server,
    pub wire: Arc<Wire>,
    initialized: bool,
    discovered: bool,
    pings: usize,
    /// Replies that wait for the answer to a ping, by that ping's id.
    after_pong: HashMap<String, Vec<u8>>,
    /// The `_meta` of notifications, which names the subscription once there is one.
    subscription: Option<Value>,
}

impl Session {
    pub(super) fn new(server: &'static Server, wire: Wire) -> Self {
        Self {
            server,
            wire: Arc::new(wire),
            initialized: false,
            discovered: false,
            pings: 0,
            after_pong: HashMap::new(),
            subscription: None,
        }
    }

    pub fn initialized(self) -> Self {
        Self { initialized: true, ..self }
    }

    /// Like real servers, this runs a last request that lacks only its newline.
    pub fn serve(mut self, input: impl BufRead) {
        if self.server.has(ProcessFault::Banner) {
            self.wire.send("The fault server is ready.\n\n");
        }
        for line in input.split(b'\n').map_while(Result::ok) {
            match Object::parse(&line) {
                Some(message) => self.receive(&message),
                None => self.reply(json::error("null", -32700, "not a JSON object")),
            }
        }
    }

    fn reply(&self, line: impl AsRef<[u8]>) {
        self.server.reply(&self.wire, line.as_ref());
    }

    /// Ping ids count from 0, so they collide with the client's own, as real servers' do.
    pub fn reply_after_pong(&mut self, line: Vec<u8>) {
        let id = self.pings;
        self.pings += 1;
        self.after_pong.insert(id.to_string(), line);
        self.wire.send(format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "ping" })));
    }

    pub fn notify(&self, method: &str) {
        let params = self.subscription.as_ref().map_or(json!({}), |meta| json!({ "_meta": meta }));
        self.wire.send(json::notification(method, params));
    }

    fn receive(&mut self, message: &Object) {
        let journal = &self.server.journal;
        let (id, params) = (message.raw("id"), message.object("params"));
        let Some(method) = message.string("method") else {
            if let (Some(id), Some(_)) = (id, message.raw("result"))
                && let Some(line) = self.after_pong.remove(id)
            {
                journal.record(Kind::Pong, id);
                self.reply(line);
            }
            return;
        };
        journal.record(Kind::Method, &method);
        if let Some(id) = id {
            if let Err(refusal) = self.request(id, &method, &params) {
                self.reply(refusal);
            }
        } else if method == "notifications/cancelled" {
            journal.record(Kind::Cancel, params.raw("requestId").unwrap_or("null"));
            if self.server.has(ProcessFault::ExitOnCancel) {
                crash("told to exit on a cancel notice");
            }
        }
    }

    /// Whether the request is a modern one, or the reply that refuses it.
    fn is_modern(&self, id: &str, method: &str, params: &Object) -> Result<bool, String> {
        let meta = params.object("_meta");
        let version = meta.string(VERSION_KEY);
        let unsupported = |requested| {
            let data = json!({ "supported": [MODERN], "requested": requested });
            let message = "unsupported protocol version";
            Err(json::error_with(id, json!({ "code": -32022, "message": message, "data": data })))
        };
        match (self.server.options.era, version) {
            (Era::Legacy, _) | (Era::Dual, None) => Ok(false),
            (Era::Modern, _) if method == "initialize" => {
                unsupported(params.string("protocolVersion"))
            }
            (_, Some(version)) if version != MODERN => unsupported(Some(version)),
            (_, Some(_)) if meta.raw(CAPABILITIES_KEY).is_some_and(|raw| raw.starts_with('{')) => {
                Ok(true)
            }
            _ => Err(json::error(id, -32602, "_meta needs protocolVersion and clientCapabilities")),
        }
    }

    fn request(&mut self, id: &str, method: &str, params: &Object) -> Result<(), String> {
        let server = self.server;
        let modern = self.is_modern(id, method, params)?;
        let answer = |mut result: Value| {
            if modern {
                result["resultType"] = json!("complete");
                result["ttlMs"] = json!(server.options.ttl_ms);
                result["cacheScope"] = json!("private");
            }
            json::result(id, result)
        };
        let capabilities = || json!({ "tools": { "listChanged": true }, "logging": {} });
        let info = || json!({ "name": "fault-server", "version": "1" });
        match (method, modern) {
            ("initialize", false) => {
                self.initialized = true;
                self.greet(answer(json!({
                    "protocolVersion": server.options.protocol_version,
                    "capabilities": capabilities(),
                    "serverInfo": info(),
                })));
            }
            ("server/discover", true) => {
                let line = answer(json!({
                    "supportedVersions": [MODERN],
                    "capabilities": capabilities(),
                    "_meta": { "io.modelcontextprotocol/serverInfo": info() },
                }));
                if !std::mem::replace(&mut self.discovered, true) {
                    self.greet(line);
                } else if !server.has(ProcessFault::IgnorePing) {
                    self.reply(line);
                }
            }
            ("ping", false) if server.has(ProcessFault::IgnorePing) => {}
            ("ping", false) => self.reply(answer(json!({}))),
            ("tools/list" | "tools/call", false) if !self.initialized => {
                return Err(json::error(id, -32600, "initialize comes first"));
            }
            ("tools/list", _) => self.reply(answer(tools::page(server, params))),
            ("tools/call", _) => {
                tools::call(self, id, params, modern)
                    .map_err(|why| json::error(id, -32602, &why))?;
            }
            ("subscriptions/listen", true) => {
                let id: Value = serde_json::from_str(id).unwrap_or_default();
                let meta = json!({ "io.modelcontextprotocol/subscriptionId": id });
                let params =
                    json!({ "_meta": meta, "notifications": { "toolsListChanged": true } });
                self.wire
                    .send(json::notification("notifications/subscriptions/acknowledged", params));
                self.subscription = Some(meta);
            }
            _ if server.has(ProcessFault::ExitUnknown) && !self.initialized => {
                crash(&format!("`{method}` came before `initialize`"))
            }
            _ if server.has(ProcessFault::SilentUnknown) => {}
            _ => return Err(json::error(id, -32601, "no such method")),
        }
        Ok(())
    }

    fn greet(&mut self, line: String) {
        if self.server.has(ProcessFault::HandshakePing) {
            self.reply_after_pong(line.into());
        } else {
            self.reply(line);
        }
    }
}

impl Server {
    pub(super) fn reply(&self, wire: &Wire, line: &[u8]) {
        if self.has(ProcessFault::InvalidUtf8) {
            wire.send(b"\xc3\x28\xff\n");
        }
        wire.send(line);
    }
}
