//! Introduces the host and the server to each other, once for the host and at each start.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Relay;
use super::subscriptions::reported_lists;
use crate::mcp::{Era, Origin, ServerInfo};
use crate::serve::{self, Call};
use crate::wire::json::{Object, raw};
use crate::wire::mcp::{CLIENT_CAPABILITIES, CLIENT_INFO, SERVER_INFO, identity};
use crate::{Error, error::Fault};

const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

impl Relay<'_> {
    /// Notes who the host is. This comes before any call can start a server.
    pub(super) fn note_host(&self, call: &Call) {
        let origin = match call.method.as_str() {
            "initialize" => Some(legacy_origin(call)),
            _ if !self.host_sent_initialize() && call.is_modern() == Ok(true) => {
                Some(self.modern_origin(call))
            }
            _ => None,
        };
        if let Some(origin) = origin {
            self.upstream.introduce(&origin);
            *self.host.lock() = Some(origin);
        }
        // After `server/discover` a host may still settle for `initialize`.
        if !["initialize", "server/discover", "ping"].contains(&call.method.as_str()) {
            self.notifications.end_greeting();
        }
    }

    pub(super) fn host_sent_initialize(&self) -> bool {
        self.host.lock().as_ref().is_some_and(|host| host.legacy_version.is_some())
    }

    pub(super) fn origin(&self, call: &Call, is_modern: bool) -> Origin {
        match &*self.host.lock() {
            _ if is_modern => self.modern_origin(call),
            Some(host) => host.clone(),
            None => Origin { identity: identity(), ..Origin::default() },
        }
    }

    fn modern_origin(&self, call: &Call) -> Origin {
        let origin = Origin {
            identity: or_ours(call.meta[CLIENT_INFO].clone()),
            capabilities: call.meta[CLIENT_CAPABILITIES].clone(),
            legacy_version: None,
        };
        if self.upstream.is_merged() { origin.without_tasks() } else { origin }
    }

    /// What the latest server said. One is started only if there has never been one.
    pub(super) fn server(&self, call: &Call) -> Result<ServerInfo, Error> {
        let client = self.client();
        let known = || client.server_info().ok_or_else(|| Fault::lost("no server was greeted"));
        known().or_else(|_| client.run(&call.method, &call.options(), |_| known()))
    }

    pub(super) fn initialize(&self, call: &Call) -> Result<Box<RawValue>, Error> {
        let server = self.server(call)?;
        self.watch(&server, &reported_lists(&server), call)?;
        let asked = legacy_origin(call).legacy_version.unwrap_or_default();
        let mut result = description(&server, Era::Legacy);
        // Versions are dates, and the server may not know the host's.
        result["protocolVersion"] = asked.min(&server.protocol_version).into();
        result["serverInfo"] = server_identity(&server);
        Ok(raw(result))
    }

    pub(super) fn discover(&self, call: &Call) -> Result<Box<RawValue>, Error> {
        let mut result = description(&self.server(call)?, Era::Modern);
        result["supportedVersions"] = serve::versions().into();
        Ok(raw(result))
    }

    pub(super) fn identity(&self) -> Option<Value> {
        self.client().server_info().as_ref().map(server_identity)
    }
}

/// Adds what a modern host demands, to a result that comes from a legacy server or from here.
pub(super) fn modernize(
    method: &str,
    result: Box<RawValue>,
    server: impl FnOnce() -> Option<Value>,
) -> Box<RawValue> {
    let Some(mut members) = Object::parse(&result).filter(|it| it.get("resultType").is_none())
    else {
        return result;
    };
    members.set("resultType", "complete");
    if CACHEABLE.contains(&method) {
        members.set_if_absent("ttlMs", 0);
        members.set_if_absent("cacheScope", "private");
    }
    if let Some(server) = server() {
        members.edit_meta(|meta| meta.set_if_absent(SERVER_INFO, server));
    }
    raw(members)
}

fn legacy_origin(initialize: &Call) -> Origin {
    let params = Object::of(initialize.params.as_deref());
    Origin {
        identity: or_ours(params.value("clientInfo")),
        capabilities: params.value("capabilities"),
        legacy_version: Some(serve::legacy_version(&params.value("protocolVersion"))),
    }
}

fn server_identity(server: &ServerInfo) -> Value {
    or_ours(server.identity.clone())
}

/// A name is optional in the modern era, and required in the legacy one.
fn or_ours(given: Value) -> Value {
    if given.is_object() { given } else { identity() }
}

/// What both greetings say.
fn description(server: &ServerInfo, host: Era) -> Value {
    let mut capabilities = server.capabilities.clone();
    if server.era != host {
        crate::mcp::remove_tasks(&mut capabilities);
    }
    let mut result = json!({ "capabilities": capabilities });
    if let Some(instructions) = &server.instructions {
        result["instructions"] = instructions.as_str().into();
    }
    result
}
