//! One host's connection, and what is done with each of its messages.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use serde_json::value::RawValue;

use super::desk::Desk;
use super::failure::Refusal;
use super::forward::Tokens;
use super::json::raw;
use super::logging::Logging;
use super::notices::Notices;
use super::subscriptions::Subscriptions;
use super::suspended::Suspended;
use crate::mcp::{self, Origin};
use crate::serve::{Call, Heard, Output, Service, is_later_round};
use crate::{CallOptions, Error};

pub(super) struct Relay<'a> {
    pub(super) client: &'a mcp::Client,
    pub(super) output: Output<Box<dyn Write + Send + 'a>>,
    /// As of its `initialize`, or of its latest modern request. `None` before either.
    pub(super) host: Mutex<Option<Origin>>,
    pub(super) notices: Notices,
    pub(super) desk: Arc<Desk>,
    pub(super) tokens: Arc<Tokens>,
    pub(super) logging: Logging,
    pub(super) subscriptions: Mutex<Subscriptions>,
    pub(super) suspended: Suspended,
}

impl<'a> Relay<'a> {
    pub(super) fn new(client: &'a mcp::Client, output: Box<dyn Write + Send + 'a>) -> Self {
        Self {
            client,
            output: Output::new(output),
            host: Mutex::default(),
            notices: Notices::new(client),
            desk: Arc::default(),
            tokens: Arc::default(),
            logging: Logging::default(),
            subscriptions: Mutex::default(),
            suspended: Suspended::default(),
        }
    }

    /// Whether the host takes requests and notifications that it did not ask for.
    pub(super) fn host_is_legacy(&self) -> bool {
        self.host.lock().as_ref().is_none_or(|host| host.legacy_version.is_some())
    }

    fn answer_legacy(&self, call: &Call) -> Result<Box<RawValue>, Error> {
        match call.method.as_str() {
            "logging/setLevel" => self.set_level(call)?,
            "resources/subscribe" => self.subscribe(call)?,
            "resources/unsubscribe" => self.unsubscribe(call)?,
            _ => {
                let _open = self.open_call(call, None)?;
                return self.all_rounds(call, self.forward(call, false));
            }
        }
        Ok(raw(json!({})))
    }

    fn answer_modern(&self, call: &Call) -> Result<Box<RawValue>, Error> {
        let result = match call.method.as_str() {
            "server/discover" => self.discover(call)?,
            "subscriptions/listen" => self.listen(call)?,
            "ping" => raw(json!({})),
            _ => {
                let _open = self.open_call(call, self.level_of(call)?)?;
                self.run_or_suspend(call, self.forward(call, true))?
            }
        };
        Ok(self.modernize(&call.method, result))
    }
}

pub(super) fn options(call: &Call) -> CallOptions {
    CallOptions::new().cancel_token(&call.cancel)
}

impl Service<Refusal> for Relay<'_> {
    /// The limit on a server's load is the client's `max_in_flight`. This one bounds threads.
    const MAX_RUNNING: usize = 256;

    fn answer(&self, call: &Call) -> Result<Box<RawValue>, Refusal> {
        let outcome = match (call.method.as_str(), call.is_modern()?) {
            ("initialize", _) => self.initialize(call),
            (_, true) => self.answer_modern(call),
            // A host's pings must neither wake an idle server nor fail during a restart.
            ("ping", false) => Ok(raw(json!({}))),
            (_, false) => self.answer_legacy(call),
        };
        Ok(outcome.map_err(|error| match is_later_round(call.params.as_deref()) {
            true => error.after_earlier_request(),
            false => error,
        })?)
    }

    fn hear(&self, heard: Heard<'_>) {
        match heard {
            Heard::Call(call) => self.meet(call),
            Heard::Notification { method, params } => self.host_notified(method, params),
            Heard::Response { id, outcome } => self.host_answered(&id, outcome),
            Heard::End => self.desk.close(),
        }
    }
}

impl Drop for Relay<'_> {
    fn drop(&mut self) {
        self.client.stand_in(None);
    }
}
