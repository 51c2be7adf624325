//! MCP as a [`Protocol`].

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::changes::Changes;
use super::envelope::Envelope;
use super::filter::ToolFilter;
use super::handlers::Handlers;
use super::listing::Listing;
use super::logging::Logging;
use super::relay::ProxiedHost;
use super::replay::Allowlist;
use super::session::Session;
use super::{Builder, Client, Era, Prompt, Resource, ResourceTemplate, ServerInfo, Tool};
use crate::error::Fault;
use crate::protocol::{Attempt, Greeting, Incoming, Peer, Protocol, RequestId};
use crate::wire::json::{decode, member, value};
use crate::wire::mcp::{SUBSCRIPTION_ID, identity};
use crate::wire::{Request, our_id};

/// The protocol behind [`Client`]. Set it up through [`Builder`].
pub struct Mcp {
    pub(super) identity: Value,
    pub(crate) forced_era: Option<Era>,
    pub(super) allowlist: Allowlist,
    pub(super) tool_filters: Vec<ToolFilter>,
    pub(super) handlers: Handlers,
    /// Takes the place of `identity` and `handlers` while a proxy serves one host.
    pub(super) proxied_host: Mutex<Option<ProxiedHost>>,
    /// Whether a relay between this client and the server may replace that server, and say so only
    /// after a call has reached the new one.
    pub(crate) is_behind_relay: bool,
    /// Whether the next handshake begins with `initialize`.
    pub(super) skip_probe: Mutex<bool>,
    session: Mutex<Option<Arc<Session>>>,
    pub(super) logging: Logging,
    pub(super) changes: Arc<Changes>,
    pub(super) tools: Listing<Tool>,
    pub(super) prompts: Listing<Prompt>,
    pub(super) resources: Listing<Resource>,
    pub(super) templates: Listing<ResourceTemplate>,
}

impl Default for Mcp {
    fn default() -> Self {
        Self {
            identity: identity(),
            forced_era: None,
            allowlist: Allowlist::default(),
            tool_filters: Vec::new(),
            handlers: Handlers::default(),
            proxied_host: Mutex::default(),
            is_behind_relay: false,
            skip_probe: Mutex::default(),
            session: Mutex::default(),
            logging: Logging::default(),
            changes: Arc::default(),
            tools: Listing::default(),
            prompts: Listing::default(),
            resources: Listing::default(),
            templates: Listing::default(),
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
        Some(self.protocol().session().ok()?.info.clone())
    }
}

impl Mcp {
    /// The latest. An attempt that lags behind it can no longer write to its own server.
    pub(super) fn session(&self) -> Result<Arc<Session>, Fault> {
        self.session.lock().clone().ok_or_else(|| Fault::lost("no server has been greeted"))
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
                if let (Some(id), Ok(report)) = (id_at(&["progressToken"]), decode(params)) {
                    peer.progress(id, report);
                }
            }
            "notifications/subscriptions/acknowledged" => {
                if let Some(id) = id_at(&["_meta", SUBSCRIPTION_ID]) {
                    self.changes.acknowledged(peer, id, &value(params)["notifications"]);
                }
            }
            // A legacy server means a request of its own, and a modern one a stream of ours.
            "notifications/cancelled" => {
                let id = &value(params)["requestId"];
                self.handlers.cancel(peer, id);
                self.withdraw_from_host(peer, id);
                if let Some(id) = id_at(&["requestId"]) {
                    self.changes.torn_down(peer, id);
                }
            }
            _ => {}
        }
    }
}

impl Protocol for Mcp {
    fn handshake(&self, attempt: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        let Some(info) = self.greet(attempt)? else { return Ok(Greeting::Respawn) };
        let envelope = Envelope::new(self, attempt, &info.protocol_version);
        let session = Arc::new(Session { info, envelope });
        *self.session.lock() = Some(session.clone());
        self.logging.restore(attempt, &session)?;
        self.changes.restore(attempt, session)?;
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        let Ok(session) = self.session() else { return Request::new("ping") };
        session.envelope.request(match session.info.era {
            Era::Legacy => "ping",
            Era::Modern => "server/discover",
        })
    }

    fn exchange(
        &self,
        attempt: &mut Attempt<'_>,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        self.refuse_hidden(request)?;
        let session = self.session()?;
        // A hint holds for this server only, so it must not last into the next attempt.
        let declared = request.is_idempotent();
        let allowed = attempt.may_replay(request) || self.allows_replay(attempt, request)?;
        request.set_idempotent(allowed);
        let outcome = self.all_rounds(attempt, &session, request);
        request.set_idempotent(declared);
        Ok(outcome?.result)
    }

    fn notify(&self, attempt: &mut Attempt<'_>, notification: &mut Request) -> Result<(), Fault> {
        // A lax server runs a call that has no id.
        self.refuse_hidden(notification)?;
        self.session()?.envelope.label(notification, &[]);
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
            Incoming::StreamEnded { id, outcome } => self.changes.ended(peer, id, outcome.err()),
            Incoming::Gap => {
                // First, so that whoever hears of the gap reads the lists afresh.
                self.tools.invalidate();
                self.prompts.invalidate();
                self.resources.invalidate();
                self.templates.invalidate();
                self.changes.missed(peer);
            }
        }
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        let notice = self.session().ok()?.envelope.notification("notifications/cancelled");
        Some(notice.param("requestId", id))
    }
}

impl fmt::Debug for Mcp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let server = self.session().ok().map(|session| session.info.clone());
        f.debug_struct("Mcp").field("server", &server).finish_non_exhaustive()
    }
}
