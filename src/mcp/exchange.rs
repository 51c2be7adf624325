//! One of a caller's requests, with its metadata, and the refusals that concern that metadata.

use serde_json::value::RawValue;

use super::headers::{self, Header};
use super::listing::if_listed;
use super::revision::{offers, supported_versions};
use super::session::Session;
use super::{Client, Mcp, Tool};
use crate::client::CallOptions;
use crate::error::{Error, Fault};
use crate::protocol::{Attempt, Protocol};
use crate::wire::Request;
use crate::wire::json::text_param;
use crate::wire::mcp::HEADER_MISMATCH;

impl Client {
    /// Makes a call that needs one of the server's capabilities, and reads its result.
    pub(super) fn request_if_capable<T>(
        &self,
        operation: &str,
        options: &CallOptions,
        mut request: Request,
        capable: impl Fn(&Session) -> Result<(), Fault>,
        read: impl Fn(Box<RawValue>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let mcp = self.protocol();
        self.run(operation, options, |attempt| {
            capable(&*mcp.session()?)?;
            read(mcp.exchange(attempt, &mut request)?)
        })
    }
}

impl Mcp {
    pub(super) fn one_round(
        &self,
        attempt: &mut Attempt<'_>,
        session: &Session,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        if !session.envelope.mirrors_params() || request.method() != "tools/call" {
            return self.send(attempt, session, request, &[]);
        }
        let sent = self.param_headers(attempt, request)?.unwrap_or_default();
        self.send(attempt, session, request, &sent).or_else(|fault| {
            if fault.rpc().is_none_or(|error| error.code != HEADER_MISMATCH) {
                return Err(fault);
            }
            self.tools.invalidate();
            // The code proves nothing, since a tool that ran may pass it on from elsewhere.
            if !attempt.may_replay(request) {
                return Err(fault);
            }
            match self.param_headers(attempt, request)? {
                Some(due) if due != sent => self.send(attempt, session, request, &due),
                _ => Err(fault),
            }
        })
    }

    /// `None` for a tool that is not listed.
    fn param_headers(
        &self,
        attempt: &mut Attempt<'_>,
        request: &Request,
    ) -> Result<Option<Vec<Header>>, Fault> {
        let name = text_param(request, "name");
        let is_called = |tool: &Tool| Some(&tool.name) == name.as_ref();
        let tools = if_listed(self.tools.holding(self, attempt, is_called))?;
        let arguments = request.get("arguments").unwrap_or(RawValue::NULL);
        let tool = tools.iter().find(|tool| is_called(tool));
        tool.map(|tool| headers::params(&tool.input_schema, arguments)).transpose()
    }

    fn send(
        &self,
        attempt: &mut Attempt<'_>,
        session: &Session,
        request: &mut Request,
        params: &[Header],
    ) -> Result<Box<RawValue>, Fault> {
        let progress_token = attempt.wants_progress().then(|| attempt.next_id());
        session.envelope.stamp(request, progress_token, self.logging.level())?;
        session.envelope.label(request, params);
        attempt.request(request).inspect_err(|fault| {
            // Behind a URL, a server can be replaced by one of another revision without a break.
            let version = &session.info.protocol_version;
            if !attempt.has_fixed_server()
                && supported_versions(fault).is_some_and(|offered| !offers(offered, version))
            {
                attempt.peer().fail(Fault::lost(format!("the server no longer speaks {version}")));
            }
        })
    }
}
