//! One of the host's requests on its way to the server, and the progress that comes back.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::Relay;
use super::round_keys::RoundKeys;
use super::upstream::{Relayed, Upstream};
use crate::mcp::{OnToken, Origin, is_later_round, new_key};
use crate::protocol::{Fault, RequestId};
use crate::serve::Call;
use crate::wire::json::{self, Object, raw};
use crate::wire::our_id;
use crate::{CallOptions, Delivery, Error, ErrorKind, Request};

/// Progress restarts a call's timeout for this long.
const PROGRESS_CAP: Duration = Duration::from_secs(24 * 3600);
/// A task reports progress after its call has ended, so tokens go only when they are the oldest.
const MAX_TOKENS: usize = 4096;

/// The host's token for a call, while the host takes progress on it.
pub(super) type Token = Arc<Mutex<Option<Box<RawValue>>>>;

/// The host's progress tokens, by the client's.
#[derive(Default)]
pub(super) struct Tokens(Mutex<BTreeMap<RequestId, Token>>);

impl Tokens {
    fn add(&self, ours: RequestId, hosts: Token) {
        let mut tokens = self.0.lock();
        if tokens.len() >= MAX_TOKENS {
            tokens.retain(|_, token| token.lock().is_some());
        }
        if tokens.len() >= MAX_TOKENS {
            tokens.pop_first();
        }
        tokens.insert(ours, hosts);
    }

    /// A report as the host must get it, unless it is about none of the host's calls.
    pub(super) fn translate(&self, mut report: Object) -> Option<Box<RawValue>> {
        let ours = our_id(report.get("progressToken")?)?;
        report.set("progressToken", self.0.lock().get(&ours)?.lock().as_ref()?);
        Some(raw(report))
    }
}

/// A request for the server. It borrows nothing, since a suspended call outlasts the host's request.
#[derive(Clone)]
pub(super) struct Forward {
    /// What errors call it.
    pub(super) operation: String,
    pub(super) request: Request,
    pub(super) origin: Origin,
    pub(super) token: Token,
    pub(super) options: CallOptions,
    /// The idempotency argument of all its rounds.
    key: OnceLock<String>,
    upstream: Arc<dyn Upstream>,
    tokens: Arc<Tokens>,
    round_keys: Arc<RoundKeys>,
}

impl Forward {
    pub(super) fn send(&self) -> Result<Relayed, Error> {
        let Self { upstream, operation, request, origin, options, .. } = self;
        let mcp = upstream.client().protocol();
        // Before the call, which would start a server.
        mcp.refuse_hidden(request).map_err(|fault| self.refuse(fault))?;
        let (given, mut request) = (request, Cow::Borrowed(request));
        if mcp.has_idempotency_arguments() {
            let filled = mcp.fill_idempotency_argument(request.to_mut(), || {
                let earlier = || is_later_round(given).then(|| self.round_keys.take(given))?;
                self.key.get_or_init(|| earlier().unwrap_or_else(new_key)).clone()
            });
            filled.map_err(|fault| self.refuse(fault))?;
        }
        let (tokens, token) = (self.tokens.clone(), self.token.clone());
        let on_token: OnToken = Arc::new(move |ours| tokens.add(ours, token.clone()));
        let relayed = upstream
            .run(operation, options, &|attempt| mcp.relay(attempt, &request, origin, &on_token));
        match (&relayed, self.key.get().filter(|_| origin.legacy_version.is_none())) {
            (Ok((result, _)), Some(key)) => self.round_keys.note(given, result, key),
            (Err(error), Some(key))
                if is_later_round(given) && error.delivery() != Delivery::Answered =>
            {
                self.round_keys.put_back(given, key);
            }
            _ => {}
        }
        let (result, era) = relayed?;
        Ok((self.without_hidden_tools(&result).unwrap_or(result), era))
    }

    /// The error of a call whose next request is not made.
    pub(super) fn refuse(&self, fault: Fault) -> Error {
        self.upstream.client().refuse(&self.operation, &self.options, fault)
    }

    /// `None` unless this is a listing from which the client's filters take something.
    fn without_hidden_tools(&self, result: &RawValue) -> Option<Box<RawValue>> {
        if self.request.method() != "tools/list" {
            return None;
        }
        let mut page = Object::parse(result)?;
        let mut tools: Vec<Box<RawValue>> = serde_json::from_str(page.get("tools")?.get()).ok()?;
        let listed = tools.len();
        tools.retain(|tool| {
            let name = Object::of(Some(tool)).value("name");
            !name.as_str().is_some_and(|name| self.upstream.client().hides_tool(name))
        });
        (tools.len() < listed).then(|| {
            page.set("tools", tools);
            raw(page)
        })
    }
}

impl Relay<'_> {
    pub(super) fn options_of(&self, call: &Call) -> CallOptions {
        let mut options = call.options();
        let epoch = call.extras.and_then(|it| it.epoch).or_else(|| self.upstream.bound_epoch());
        options.server = epoch.map(|it| self.client().guard(it));
        options
    }

    pub(super) fn forward(&self, call: &Call, is_modern: bool) -> Forward {
        let request = Request::new(call.method.clone()).params(&call.params);
        let token = Object::of(request.get("_meta")).get("progressToken").map(ToOwned::to_owned);
        let name = request.get("name").map(json::value).unwrap_or_default();
        let mut options = self.options_of(call);
        // A modern host may have put the state of an earlier round in what was not read.
        let may_follow =
            is_later_round(&request) || (call.is_oversize && !self.host_sent_initialize());
        options.follows_effect = may_follow && !self.upstream.host_is_client();
        if token.is_some() {
            options = options.extend_on_progress(PROGRESS_CAP);
        }
        Forward {
            operation: match (call.method.as_str(), name.as_str()) {
                ("tools/call", Some(name)) => format!("tool {name}"),
                (method, _) => method.to_owned(),
            },
            request,
            origin: self.origin(call, is_modern),
            token: Arc::new(Mutex::new(token)),
            options,
            key: OnceLock::new(),
            upstream: self.upstream.clone(),
            tokens: self.tokens.clone(),
            round_keys: self.round_keys.clone(),
        }
    }

    /// The error of a request that is malformed, and goes no further.
    pub(super) fn invalid(&self, call: &Call, why: impl Into<String>) -> Error {
        let options = self.forward(call, false).options;
        self.client().refuse(&call.method, &options, Fault::new(ErrorKind::InvalidRequest, why))
    }

    /// Passes on what the server sent during a call. No progress follows the call's answer, unless
    /// that is a task.
    pub(super) fn end_call(&self, token: &Token, outcome: &Result<Box<RawValue>, Error>) {
        self.queue_for_host();
        if token.lock().is_none() {
            return;
        }
        let result = Object::of(outcome.as_deref().ok());
        if result.get("task").is_none() && result.value("resultType") != "task" {
            *token.lock() = None;
        }
    }
}
