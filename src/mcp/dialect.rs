//! MCP as a [`Protocol`].

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::handshake::MODERN;
use super::listing::Listing;
use super::replay::Allowlist;
use super::{Builder, Client, Era, ServerInfo, Tool};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::{Attempt, Greeting, Incoming, Peer, Protocol, RequestId};
use crate::wire::Request;

type Meta = BTreeMap<Cow<'static, str>, Box<RawValue>>;

/// The protocol behind [`Client`]. Set it up through [`Builder`].
pub struct Mcp {
    pub(super) identity: Value,
    pub(super) forced_era: Option<Era>,
    pub(super) allowlist: Allowlist,
    /// Whether the next handshake begins with `initialize`.
    pub(super) skip_probe: Mutex<bool>,
    server: Mutex<Option<Arc<ServerInfo>>>,
    pub(super) tools: Listing<Tool>,
}

impl Default for Mcp {
    fn default() -> Self {
        Self {
            identity: json!({ "name": "steadfast", "version": env!("CARGO_PKG_VERSION") }),
            forced_era: None,
            allowlist: Allowlist::default(),
            skip_probe: Mutex::default(),
            server: Mutex::default(),
            tools: Listing::new("tools/list", "tools"),
        }
    }
}

impl Builder {
    /// The name and version that the server is told. By default they are this crate's.
    pub fn client_info(mut self, name: &str, version: &str) -> Self {
        self.protocol.identity = json!({ "name": name, "version": version });
        self
    }

    /// Speaks only this era. By default the client asks the server, and remembers what worked.
    pub fn era(mut self, era: impl Into<Option<Era>>) -> Self {
        self.protocol.forced_era = era.into();
        self
    }
}

impl Client {
    /// What the latest server said in its handshake. This starts nothing.
    pub fn server_info(&self) -> Option<ServerInfo> {
        self.protocol().server.lock().as_deref().cloned()
    }
}

impl Mcp {
    pub(super) fn era(&self) -> Era {
        self.server.lock().as_ref().map_or(Era::Legacy, |server| server.era)
    }

    pub(super) fn capabilities(&self) -> Value {
        json!({})
    }

    pub(super) fn modern_meta(&self) -> Value {
        json!({
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientInfo": self.identity,
            "io.modelcontextprotocol/clientCapabilities": self.capabilities(),
        })
    }

    /// Gives a request the `_meta` that this server's era demands, keeping the caller's own.
    fn stamp(&self, request: &mut Request) -> Result<(), Fault> {
        let (modern, given) = (self.era() == Era::Modern, request.get("_meta"));
        if !modern && given.is_none() {
            return Ok(());
        }
        let invalid =
            |error| Fault::new(ErrorKind::InvalidRequest, format!("invalid _meta: {error}"));
        let mut meta: Meta =
            serde_json::from_str(given.map_or("{}", RawValue::get)).map_err(invalid)?;
        for (name, value) in self.modern_meta().as_object().into_iter().flatten() {
            if modern {
                meta.insert(name.clone().into(), to_raw_value(value).map_err(invalid)?);
            } else {
                // An earlier attempt may have gone to a modern server.
                meta.remove(name.as_str());
            }
        }
        request.set("_meta", meta);
        Ok(())
    }
}

impl Protocol for Mcp {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        let Some(server) = self.greet(attempt)? else { return Ok(Greeting::Respawn) };
        *self.server.lock() = Some(Arc::new(server));
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        match self.era() {
            Era::Legacy => Request::new("ping"),
            Era::Modern => self.discover_request(),
        }
    }

    fn exchange(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        #[derive(Deserialize)]
        struct Kind {
            #[serde(rename = "resultType")]
            result_type: String,
        }

        self.stamp(request)?;
        // A hint holds for this server only, so it must not last into the next attempt.
        let declared = request.is_idempotent();
        let allowed = attempt.may_replay(request) || self.allows_replay(attempt, request)?;
        request.set_idempotent(allowed);
        let result = attempt.request(request);
        request.set_idempotent(declared);

        let result = result?;
        if self.era() == Era::Modern
            && serde_json::from_str(result.get())
                .is_ok_and(|kind: Kind| kind.result_type == "input_required")
        {
            attempt.checkpoint();
            return Err(Fault::new(
                ErrorKind::Unsupported,
                "the server asked for input, which this client cannot give",
            ));
        }
        Ok(result)
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::Request { id, method: "ping", .. } => peer.respond(id, Ok(json!({}))),
            Incoming::Request { id, method, .. } => {
                peer.respond(id, Err::<(), _>(RpcError::method_not_found(method)))
            }
            Incoming::Notification { method: "notifications/tools/list_changed", .. } => {
                self.tools.invalidate()
            }
            _ => {}
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("notifications/cancelled").param("requestId", id))
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mcp").field("server", &self.server.lock()).finish_non_exhaustive()
    }
}
