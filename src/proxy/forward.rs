//! One of the host's requests on its way to the server, and the progress that comes back.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use super::relay::Relay;
use super::shared::Place;
use crate::mcp::{self, Era, OnToken, Origin};
use crate::protocol::{Attempt, RequestId};
use crate::serve::{Call, options_until};
use crate::wire::json::{self, Object, raw};
use crate::wire::our_id;
use crate::{CancelToken, Error, Request};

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

/// It owns all that it needs, so that it can outlast the request that it came from.
#[derive(Clone)]
pub(super) struct Forward {
    /// What errors call it.
    pub(super) operation: String,
    pub(super) request: Request,
    pub(super) origin: Origin,
    pub(super) token: Token,
    wants_progress: bool,
    deadline: Option<Instant>,
    seat: Option<Arc<Place>>,
    client: mcp::Client,
    tokens: Arc<Tokens>,
}

impl Forward {
    pub(super) fn send(&self, cancel: &CancelToken) -> Result<Box<RawValue>, Error> {
        self.round(cancel).map(|(result, _)| result)
    }

    /// Also returns the era of the server that answered.
    pub(super) fn round(&self, cancel: &CancelToken) -> Result<(Box<RawValue>, Era), Error> {
        let Self { client, operation, request, origin, .. } = self;
        client.screen(operation, request)?;
        let mut options = options_until(self.deadline);
        if self.wants_progress {
            options = options.extend_on_progress(PROGRESS_CAP);
        }
        let (tokens, token) = (self.tokens.clone(), self.token.clone());
        let on_token: OnToken = Arc::new(move |ours| tokens.add(ours, token.clone()));
        let relay = |attempt: &mut Attempt<'_>| {
            client.protocol().relay(attempt, request, origin, &on_token)
        };
        let (result, era) = match &self.seat {
            Some(seat) => seat.take_turn(operation, options, cancel, relay),
            None => client.run(operation, &options.cancel_token(cancel), relay),
        }?;
        Ok((self.without_hidden_tools(&result).unwrap_or(result), era))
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
            !name.as_str().is_some_and(|name| self.client.hides_tool(name))
        });
        (tools.len() < listed).then(|| {
            page.set("tools", tools);
            raw(page)
        })
    }
}

impl Relay<'_> {
    pub(super) fn forward(&self, call: &Call, is_modern: bool) -> Forward {
        let request = Request::new(call.method.clone()).params(&call.params);
        let token = Object::of(request.get("_meta")).get("progressToken").map(ToOwned::to_owned);
        let name = request.get("name").map(json::value).unwrap_or_default();
        Forward {
            operation: match (call.method.as_str(), name.as_str()) {
                ("tools/call", Some(name)) => format!("tool {name}"),
                (method, _) => method.to_owned(),
            },
            request,
            origin: self.origin(call, is_modern),
            wants_progress: token.is_some(),
            token: Arc::new(Mutex::new(token)),
            deadline: call.deadline,
            seat: self.seat.cloned(),
            client: self.client.clone(),
            tokens: self.tokens.clone(),
        }
    }

    /// Passes on the last of a call's progress. None follows its answer, unless that is a task.
    pub(super) fn end_progress(&self, token: &Token, outcome: &Result<Box<RawValue>, Error>) {
        if token.lock().is_none() {
            return;
        }
        self.tell_host();
        let result = Object::of(outcome.as_deref().ok());
        if result.get("task").is_none() && result.value("resultType") != "task" {
            *token.lock() = None;
        }
    }
}
