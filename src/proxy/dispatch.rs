//! What is done with each of the host's messages.

use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use super::Relay;
use super::forward::Forward;
use super::greeting::modernize;
use crate::mcp::Era;
use crate::protocol::Fault;
use crate::serve::{Answer, Call, ErrorObject, Outcome, Service};
use crate::wire::json::raw;
use crate::{Error, RpcError};

impl Relay<'_> {
    fn answer_legacy(&self, call: &Call, forward: &mut Forward) -> Result<Box<RawValue>, Error> {
        match call.method.as_str() {
            "logging/setLevel" => self.set_level(call)?,
            "resources/subscribe" => self.subscribe(call)?,
            "resources/unsubscribe" => self.unsubscribe(call)?,
            _ => {
                let _open = self.open_call(call, &forward.request, None)?;
                let outcome = self.all_rounds(&call.cancel, forward);
                self.end_call(&forward.token, &outcome);
                return outcome;
            }
        }
        Ok(raw(json!({})))
    }

    fn answer_modern(&self, call: &Call, forward: &Forward) -> Result<Box<RawValue>, Error> {
        let result = match call.method.as_str() {
            "server/discover" => self.discover(call)?,
            "subscriptions/listen" => self.listen(call)?,
            "ping" => raw(json!({})),
            _ => {
                let _open = self.open_call(call, &forward.request, self.level_of(call)?)?;
                self.run_or_suspend(call, forward)?
            }
        };
        Ok(modernize(&call.method, result, || self.identity()))
    }
}

impl Service for Relay<'_> {
    fn timeout(&self) -> Duration {
        self.client().default_timeout()
    }

    fn answer(&self, call: &Call) -> Answer {
        let encode = |error| self.upstream.encode_error(call, &error);
        if let Some(outcome) = self.obey(call) {
            return outcome.map_err(encode);
        }
        let is_modern = call.is_modern()?;
        let mut forward = self.forward(call, is_modern);
        let is_greeting = ["initialize", "server/discover"].contains(&call.method.as_str());
        // Such a host tries the other greeting next, and so arrives at the server's own era.
        if is_greeting
            && self.upstream.host_is_client()
            && is_modern != (self.server(call).map_err(encode)?.era == Era::Modern)
        {
            return Err(RpcError::method_not_found(&call.method).into());
        }
        let mut outcome = match (call.method.as_str(), is_modern) {
            ("initialize", _) => self.initialize(call),
            (_, true) => self.answer_modern(call, &forward),
            // A host's pings must neither wake an idle server nor fail during a restart.
            ("ping", false) => Ok(raw(json!({}))),
            (_, false) => self.answer_legacy(call, &mut forward),
        };
        self.tell_of_replacement(call, &mut outcome);
        outcome.inspect_err(|error| self.defer(call, error)).map_err(encode)
    }

    fn refuse(&self, call: &Call, fault: Fault) -> ErrorObject {
        let error = self.forward(call, false).refuse(fault);
        self.upstream.encode_error(call, &error)
    }

    fn takes_deadlines(&self) -> bool {
        self.upstream.host_is_client()
    }

    fn before_call(&self, call: &Call) {
        self.note_host(call);
    }

    fn on_notification(&self, method: String, params: Option<Box<RawValue>>) {
        self.host_notified(method, params);
    }

    fn on_response(&self, id: &RawValue, outcome: Outcome) {
        self.host_answered(id, outcome);
    }

    fn on_end_of_input(&self) {
        self.host_requests.close();
    }
}
