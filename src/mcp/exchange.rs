//! One of a caller's requests, with its metadata, and the refusals that concern that metadata.

use serde_json::value::RawValue;

use super::headers::{self, Header};
use super::listing::if_listed;
use super::metadata::Metadata;
use super::revision::{offers, supported_versions};
use super::{Mcp, Tool};
use crate::error::Fault;
use crate::protocol::Attempt;
use crate::wire::Request;
use crate::wire::json::{Object, text_param};
use crate::wire::mcp::{HEADER_MISMATCH, MODERN};

/// One attempt at a caller's request.
pub(super) struct McpAttempt<'a, 'b> {
    pub(super) mcp: &'a Mcp,
    pub(super) attempt: &'a mut Attempt<'b>,
    pub(super) metadata: &'a Metadata,
    pub(super) request: &'a mut Request,
}

impl McpAttempt<'_, '_> {
    pub(super) fn one_round(&mut self) -> Result<Box<RawValue>, Fault> {
        if !self.metadata.mirrors_params() || self.request.method() != "tools/call" {
            return self.send(&[]);
        }
        let sent = self.param_headers()?.unwrap_or_default();
        self.send(&sent).or_else(|fault| {
            if fault.rpc().is_none_or(|error| error.code != HEADER_MISMATCH) {
                return Err(fault);
            }
            self.mcp.tools.invalidate();
            // This error does not prove that the tool never ran: it may be passing on its upstream's.
            if !self.attempt.may_replay(self.request) {
                return Err(fault);
            }
            match self.param_headers()? {
                Some(due) if due != sent => self.send(&due),
                _ => Err(fault),
            }
        })
    }

    /// `None` for a tool that is not listed.
    fn param_headers(&mut self) -> Result<Option<Vec<Header>>, Fault> {
        let name = text_param(self.request, "name");
        let is_called = |tool: &Tool| Some(&tool.name) == name.as_ref();
        let tools = if_listed(self.mcp.list_with(self.attempt, is_called))?;
        let arguments = self.request.get("arguments").unwrap_or(RawValue::NULL);
        let tool = tools.iter().find(|tool| is_called(tool));
        tool.map(|tool| headers::params(&tool.input_schema, arguments)).transpose()
    }

    fn send(&mut self, params: &[Header]) -> Result<Box<RawValue>, Fault> {
        let Self { mcp, attempt, metadata, request } = self;
        let progress_token = attempt.wants_progress().then(|| attempt.next_id());
        if !mcp.meta.is_empty() || !attempt.meta().is_empty() {
            let mut meta = Object::of(request.get("_meta"));
            mcp.meta.iter().rev().for_each(|(name, value)| meta.set_if_absent(name, value));
            attempt.meta().iter().for_each(|(name, value)| meta.set(name, value));
            request.set("_meta", meta);
        }
        metadata.add_meta(request, progress_token, mcp.logging.level())?;
        metadata.add_headers(request, params);
        let (outcome, version) = (attempt.request(request), &metadata.version);
        // Behind a URL, a server can be replaced without a break, even by one of another revision.
        match &outcome {
            _ if attempt.has_fixed_server() => {}
            Ok(_) => mcp.refusals.reset(),
            Err(fault) if supported_versions(fault).is_some_and(|it| !offers(it, version)) => {
                attempt.peer().fail(Fault::lost(format!("the server no longer speaks {version}")));
            }
            Err(fault) if version != MODERN => mcp.refusals.count(attempt, metadata, fault),
            Err(_) => {}
        }
        outcome
    }
}
