//! One of a caller's requests, with its metadata, and the refusals that concern that metadata.

use serde_json::value::RawValue;

use super::headers::{self, Header};
use super::listing::if_listed;
use super::negotiated::Negotiated;
use super::revision::{offers, supported_versions};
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
        capable: impl Fn(&Negotiated) -> Result<(), Fault>,
        read: impl Fn(Box<RawValue>) -> Result<T, Fault>,
    ) -> Result<T, Error> {
        let mcp = self.protocol();
        self.run(operation, options, |attempt| {
            capable(&*mcp.server()?)?;
            read(mcp.exchange(attempt, &mut request)?)
        })
    }
}

impl Mcp {
    pub(super) fn one_round(
        &self,
        attempt: &mut Attempt<'_>,
        server: &Negotiated,
        request: &mut Request,
    ) -> Result<Box<RawValue>, Fault> {
        if !server.metadata.mirrors_params() || request.method() != "tools/call" {
            return self.send(attempt, server, request, &[]);
        }
        let sent = self.param_headers(attempt, request)?.unwrap_or_default();
        self.send(attempt, server, request, &sent).or_else(|fault| {
            if fault.rpc().is_none_or(|error| error.code != HEADER_MISMATCH) {
                return Err(fault);
            }
            self.tools.invalidate();
            // This error does not prove that the tool never ran: it may be passing on its upstream's.
            if !attempt.may_replay(request) {
                return Err(fault);
            }
            match self.param_headers(attempt, request)? {
                Some(due) if due != sent => self.send(attempt, server, request, &due),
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
        let tools = if_listed(self.tools.containing(self, attempt, is_called))?;
        let arguments = request.get("arguments").unwrap_or(RawValue::NULL);
        let tool = tools.iter().find(|tool| is_called(tool));
        tool.map(|tool| headers::params(&tool.input_schema, arguments)).transpose()
    }

    fn send(
        &self,
        attempt: &mut Attempt<'_>,
        server: &Negotiated,
        request: &mut Request,
        params: &[Header],
    ) -> Result<Box<RawValue>, Fault> {
        let progress_token = attempt.wants_progress().then(|| attempt.next_id());
        server.metadata.add_meta(request, progress_token, self.logging.level())?;
        server.metadata.add_headers(request, params);
        attempt.request(request).inspect_err(|fault| {
            // Behind a URL, a server can be replaced by one of another revision without a break.
            let version = &server.info.protocol_version;
            if !attempt.has_fixed_server()
                && supported_versions(fault).is_some_and(|offered| !offers(offered, version))
            {
                attempt.peer().fail(Fault::lost(format!("the server no longer speaks {version}")));
            }
        })
    }
}
