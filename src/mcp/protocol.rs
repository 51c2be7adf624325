//! MCP as a [`Protocol`].

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::exchange::McpAttempt;
use super::filter::ToolFilter;
use super::handlers::Handlers;
use super::idempotency::new_key;
use super::listing::ListCache;
use super::logging::Logging;
use super::negotiated::Negotiated;
use super::refusals::Refusals;
use super::relay::ProxiedHost;
use super::replay::Allowlist;
use super::subscriptions::Subscriber;
use super::tasks::is_complete;
use super::{Builder, Client, Era, Prompt, Resource, ResourceTemplate, ServerInfo, Tool, salvage};
use crate::error::Fault;
use crate::protocol::{Attempt, Greeting, Incoming, Peer, Protocol, RequestId};
use crate::wire::json::{member, value};
use crate::wire::mcp::SUBSCRIPTION_ID;
use crate::wire::{Request, our_id};

/// The protocol behind [`Client`]. Set it up through [`Builder`].
#[derive(Default)]
pub struct Mcp {
    /// `None` stands for this crate's name and version.
    pub(super) identity: Option<Value>,
    pub(crate) forced_era: Option<Era>,
    pub(super) allowlist: Allowlist,
    pub(super) tool_filters: Vec<ToolFilter>,
    /// The one of those that comes from a config file, as data for another process.
    #[allow(dead_code, reason = "only a session's server is filtered in another process")]
    pub(crate) file_filter: Option<serde_json::Value>,
    pub(super) handlers: Handlers,
    pub(super) meta: Vec<(String, Value)>,
    pub(super) uses_tasks: bool,
    /// Takes the place of `identity` and `handlers` while a proxy serves one host.
    pub(super) proxied_host: Mutex<Option<ProxiedHost>>,
    /// Whether a relay between this client and the server may replace that server, and say so only
    /// after a call has reached the new one.
    pub(crate) is_behind_relay: bool,
    pub(crate) relayed_idle_timeout: Option<std::time::Duration>,
    /// Whether the next handshake begins with `initialize`.
    pub(super) skip_probe: Mutex<bool>,
    server: Mutex<Option<Arc<Negotiated>>>,
    pub(super) refusals: Refusals,
    pub(super) logging: Logging,
    pub(super) subscriber: Subscriber,
    pub(super) tools: ListCache<Tool>,
    pub(super) prompts: ListCache<Prompt>,
    pub(super) resources: ListCache<Resource>,
    pub(super) templates: ListCache<ResourceTemplate>,
}

impl Builder {
    /// The name and version that the server is told. By default they are this crate's.
    pub fn client_info(mut self, name: &str, version: &str) -> Self {
        self.protocol.identity = Some(json!({ "name": name, "version": version }));
        self
    }

    /// Adds a member to the `_meta` of every call. One that the call [has](crate::CallOptions::meta)
    /// takes its place.
    pub fn meta(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.protocol.meta.push((name.into(), value.into()));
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
        Some(self.protocol().server().ok()?.info.clone())
    }
}

impl Mcp {
    /// What the latest handshake settled. An attempt on an earlier connection may get this too,
    /// which is harmless, since that connection takes no more writes.
    pub(super) fn server(&self) -> Result<Arc<Negotiated>, Fault> {
        self.server.lock().clone().ok_or_else(|| Fault::lost("no server has been greeted"))
    }

    /// One request with all its rounds. Unless it `is_last`, its result is only a part of the call's.
    pub(super) fn step(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
        is_last: bool,
    ) -> Result<Box<RawValue>, Fault> {
        self.refuse_hidden(request)?;
        self.fill_idempotency_argument(request, new_key)?;
        let server = self.server()?;
        // A tool's hint is one server's claim, and the next attempt may reach another server.
        let declared = request.is_idempotent();
        let allowed = attempt.may_replay(request) || self.allows_replay(attempt, request)?;
        request.set_idempotent(allowed);
        if is_last {
            attempt.expect_outcome(is_complete);
        }
        let outcome =
            McpAttempt { mcp: self, attempt, metadata: &server.metadata, request }.all_rounds();
        request.set_idempotent(declared);
        Ok(outcome?.0)
    }

    fn notified(&self, peer: &Peer, method: &str, params: &RawValue) {
        let id_at = |path: &[&str]| our_id(member(params, path)?);
        match method {
            "notifications/tools/list_changed" => self.tools.invalidate(),
            "notifications/prompts/list_changed" => self.prompts.invalidate(),
            "notifications/resources/list_changed" => {
                self.resources.invalidate();
                self.templates.invalidate();
            }
            "notifications/progress" => {
                if let Some(id) = id_at(&["progressToken"]) {
                    match salvage::reporting(peer, method, params) {
                        Ok(report) => peer.progress(id, report),
                        Err(flaw) => peer.skipped(format!("{method}: {flaw}")),
                    }
                }
            }
            "notifications/subscriptions/acknowledged" => {
                if let Some(id) = id_at(&["_meta", SUBSCRIPTION_ID]) {
                    self.subscriber.acknowledged(peer, id, &value(params)["notifications"]);
                }
            }
            // A legacy server cancels a request that it sent, and a modern one ends a subscription.
            "notifications/cancelled" => {
                let id = &value(params)["requestId"];
                self.handlers.cancel(peer, id);
                self.withdraw_from_host(peer, id);
                if let Some(id) = id_at(&["requestId"]) {
                    self.subscriber.cancelled(peer, id);
                }
            }
            _ => {}
        }
    }
}

impl Protocol for Mcp {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        let Some(info) = self.greet(attempt)? else { return Ok(Greeting::Respawn) };
        let metadata = self.metadata(attempt, &info.protocol_version);
        let server = Arc::new(Negotiated { info, metadata });
        *self.server.lock() = Some(server.clone());
        self.refusals.reset();
        self.logging.restore(attempt, &server)?;
        self.subscriber.restore(attempt, server)?;
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        let Ok(server) = self.server() else { return Request::new("ping") };
        server.metadata.request(match server.info.era {
            Era::Legacy => "ping",
            Era::Modern => "server/discover",
        })
    }

    fn exchange(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        self.step(attempt, request, true)
    }

    fn notify(&self, attempt: &mut Attempt<'_>, notification: &mut Request) -> Result<(), Fault> {
        // Some servers run a `tools/call` even if it comes as a notification.
        self.refuse_hidden(notification)?;
        self.server()?.metadata.add_headers(notification, &[]);
        attempt.notify(notification)
    }

    fn receive(&self, peer: &Peer, message: Incoming<'_>) {
        match message {
            Incoming::Request { id, method: "ping", .. } => peer.respond(id, Ok(json!({}))),
            Incoming::Request { id, method, params } => {
                if !self.ask_host(peer, id, method, params) {
                    self.handlers.serve(peer, id, method, params);
                }
            }
            Incoming::Notification { method, params } => {
                self.notified(peer, method, params.unwrap_or(RawValue::NULL));
            }
            Incoming::StreamEnded { id, outcome } => self.subscriber.ended(peer, id, outcome.err()),
            Incoming::Gap => {
                // First, so that whoever hears of the gap reads the lists afresh.
                self.tools.invalidate();
                self.prompts.invalidate();
                self.resources.invalidate();
                self.templates.invalidate();
                self.subscriber.missed(peer);
            }
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        let notice = self.server().ok()?.metadata.notification("notifications/cancelled");
        Some(notice.param("requestId", id))
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.server().ok().map(|server| server.info.clone());
        f.debug_struct("Mcp").field("server", &server).finish_non_exhaustive()
    }
}
