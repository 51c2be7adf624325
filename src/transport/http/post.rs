//! One message, from its POST to its outcome.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::http::header::{ACCEPT, CONTENT_TYPE};
use super::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use serde_json::json;

use super::exchange::{Exchange, Fetched};
use super::fetch::{Begun, Fetch, SESSION_ID, VERSION};
use super::refusal::Refusal;
use super::{Fault, LinkState, POLL_INTERVAL, credentials, http_sse, stream};
use crate::error::{ErrorKind, RpcError};
use crate::transport::Outgoing;
use crate::wire::mcp::{HEADER_MISMATCH, MISSING_CAPABILITY, MODERN, UNSUPPORTED_VERSION};
use crate::wire::{Frame, RequestId};

const HANDSHAKE: [&str; 3] = ["server/discover", "initialize", "notifications/initialized"];

/// An idle connection takes this much without a wait.
const MAX_SMALL: usize = 16 << 10;

pub(super) struct Post {
    pub(super) id: Option<RequestId>,
    /// Empty for an answer to the server.
    pub(super) method: String,
    headers: HeaderMap,
    /// Given up once the server has responded, since it may be large.
    body: Mutex<Option<Arc<Frame>>>,
    begun: Mutex<Option<Begun>>,
}

impl Post {
    pub(super) fn new(link: &LinkState, message: &Outgoing<'_>) -> Result<Self, Fault> {
        let mut headers = HeaderMap::new();
        for (name, value) in message.headers() {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            header.and_then(|(name, value)| headers.try_append(name, value).ok()).ok_or_else(
                || Fault::new(ErrorKind::InvalidRequest, format!("{name:?} cannot be a header")),
            )?;
        }
        let unreserved = headers.keys().try_for_each(credentials::unreserved);
        unreserved.map_err(|flaw| Fault::new(ErrorKind::InvalidRequest, flaw))?;
        let method = message.method().unwrap_or_default().to_owned();
        let mut version = link.version.lock();
        // `initialize` must not inherit the version of `server/discover`, or it would look modern.
        if headers.contains_key(VERSION) || method == "initialize" {
            *version = headers.get(VERSION).cloned();
        } else {
            headers.extend(version.clone().map(|version| (VERSION, version)));
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(Self {
            id: message.id(),
            method,
            headers,
            body: Mutex::new(Some(message.shared_frame())),
            begun: Mutex::default(),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        is_modern(self.headers.get(VERSION))
    }

    fn is_handshake(&self) -> bool {
        HANDSHAKE.contains(&self.method.as_str())
    }

    fn call(&self) -> Option<RequestId> {
        self.id.filter(|_| !self.is_handshake())
    }

    /// Begins a small call on its caller's thread, and waits a moment for the reply. Returns whether
    /// that is in hand, so that [`run`](Self::run) will not wait and needs no other thread.
    pub(super) fn begin(
        &self,
        link: &LinkState,
        exchange: &Exchange,
        message: &Outgoing<'_>,
    ) -> bool {
        let (call, body) = (self.call(), message.body());
        if call.is_none() || body.len() > MAX_SMALL || link.endpoint.get().is_some() {
            return false;
        }
        let address = link.redirected_url.get().unwrap_or(&link.site.home);
        let fetch =
            Fetch { method: Method::POST, address, headers: &self.headers, body: Some(body), call };
        let Some(mut begun) = fetch.begin(link, exchange, message.deadline()) else { return false };
        let until = message.deadline().min(Instant::now() + POLL_INTERVAL);
        let is_whole = begun.pending.as_mut().is_ok_and(|pending| pending.is_whole_by(until));
        *self.begun.lock() = Some(begun);
        is_whole
    }

    /// Posts the message. `report` hears that a request has its reply, that the message was
    /// accepted, or why not, in which case the exchange knows the delivery.
    pub(super) fn run(
        &self,
        link: &Arc<LinkState>,
        exchange: &Exchange,
        report: impl FnOnce(Result<(), Fault>),
    ) {
        match self.post(link, exchange) {
            Ok(None) => report(Ok(())),
            Ok(Some(mut accepted)) => {
                report(Ok(()));
                if self.id.is_none() {
                    exchange.settle();
                }
                // A connection can be reused only once its body has been read.
                _ = accepted.response.read(1024);
                // In HTTP+SSE a call is in progress until its reply comes on the shared stream.
                _ = exchange.over().recv();
            }
            // The exchange was cut, and whoever cut it reports the call's delivery.
            Err(_) if !exchange.is_open() => {}
            Err(fault) => {
                let was_kept = exchange.is_kept();
                exchange.settle();
                // A server that was told to stop may well end the stream without a reply.
                if matches!(fault.kind(), ErrorKind::ConnectionLost | ErrorKind::InvalidReply)
                    && !was_kept
                {
                    link.count_failure(&fault);
                }
                report(Err(fault));
            }
        }
    }

    /// Returns the response if it only accepted the message, and `None` if the reply was delivered.
    fn post(&self, link: &Arc<LinkState>, exchange: &Exchange) -> Result<Option<Fetched>, Fault> {
        let endpoint = link.endpoint.get();
        // No modern server has this transport, and some old ones end their stream at this method.
        if endpoint.is_some() && self.method == "server/discover" {
            return Err(Fault::new(ErrorKind::InvalidReply, "HTTP+SSE has no modern era"));
        }
        let address = endpoint.or(link.redirected_url.get()).unwrap_or(&link.site.home);
        let frame = self.body.lock().clone();
        let (headers, body) = (&self.headers, frame.as_deref().map(Frame::body));
        let fetch = Fetch { method: Method::POST, address, headers, body, call: self.call() };
        let begun = self.begun.lock().take();
        let answer = fetch.run(link, exchange, begun)?;
        drop(frame);
        // Only a handshake is posted again after this.
        self.body.lock().take_if(|_| !self.is_handshake());
        match answer {
            Ok(accepted) if self.id.is_none() || endpoint.is_some() => {
                return Ok(Some(accepted));
            }
            Ok(fetched) => match self.receive(link, exchange, fetched) {
                // Such a server may answer any request to its URL with its stream, or with a page.
                Err(fault)
                    if self.method == "initialize"
                        && fault.kind() == ErrorKind::InvalidReply
                        && http_sse::open_after(link, exchange, &fault, true)? =>
                {
                    return self.post(link, exchange);
                }
                received => received?,
            },
            Err(refusal) => {
                if self.may_be_http_sse(link, &refusal)
                    && http_sse::open_after(
                        link,
                        exchange,
                        &refusal.fault(),
                        refusal.error.is_some(),
                    )?
                {
                    return self.post(link, exchange);
                }
                self.refused(link, exchange, &refusal)?;
            }
        }
        Ok(None)
    }

    fn receive(
        &self,
        link: &LinkState,
        exchange: &Exchange,
        mut fetched: Fetched,
    ) -> Result<(), Fault> {
        if self.is_handshake()
            && fetched.same_origin
            && fetched.address.differs_by_slash(&link.site.home)
        {
            link.redirected_url.get_or_init(|| fetched.address.clone());
        }
        if self.method == "initialize"
            && fetched.same_origin
            && let Some(id) = fetched.response.headers.get(SESSION_ID)
        {
            link.id.get_or_init(|| id.clone());
        }
        if fetched.response.is_event_stream() {
            return stream::await_reply(
                link,
                exchange,
                fetched,
                !self.is_modern(),
                self.is_handshake(),
            );
        }
        let body = fetched.response.read(link.inbox.max_message_size())?;
        if link.deliver_reply(&body, self.id) {
            return Ok(());
        }
        let other = Refusal::new(link, &fetched, Some(body));
        Err(other
            .error
            .clone()
            .map_or_else(|| other.fault().context("there is no JSON-RPC reply"), Fault::from))
    }

    /// `Ok` means that the refusal held the request's reply.
    fn refused(
        &self,
        link: &LinkState,
        exchange: &Exchange,
        refusal: &Refusal,
    ) -> Result<(), Fault> {
        if refusal.is_lost_session(self.id) {
            exchange.control.exposure.note_not_run();
            link.give_up(refusal.lost_session());
            return Err(refusal.lost_session());
        }
        let (status, mut fault, is_handshake) =
            (refusal.status, refusal.fault(), self.is_handshake());
        if let Some(pause) = refusal.retry_after.filter(|_| is_handshake) {
            link.delay_next_handshake(pause);
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            // A handshake would take a JSON-RPC error for a sign of the server's era.
            return Err(match &refusal.error {
                Some(error) if !is_handshake => fault.with_source(error.clone()),
                _ => fault,
            });
        }
        if refusal.is_401_before_dispatch(self.call()) {
            return Err(fault);
        }
        if status == StatusCode::UNAUTHORIZED && link.tokens.is_some() && refusal.advice.is_none() {
            // The call may have run, so the client decides whether to resend it with a new token.
            fault = fault.retry_after(Duration::ZERO);
        }
        // A gateway's 5xx says nothing of the call, even if its body looks like a reply.
        let from_server = status.is_client_error()
            || (status == StatusCode::INTERNAL_SERVER_ERROR && refusal.replies_to(self.id));
        let (Some(id), true) = (self.id, from_server) else { return Err(fault) };
        let Some(error) = &refusal.error else {
            let replied = refusal.body.iter().any(|body| link.deliver_reply(body, self.id));
            return if replied { Ok(()) } else { Err(fault) };
        };
        if fault.kind() == ErrorKind::Unauthorized {
            return Err(fault.with_source(error.clone()));
        }
        let reply = json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string();
        if concerns_one_call(error) {
            link.deliver(reply.as_bytes());
        } else {
            // A server that rejects the session or the era does so for every call.
            exchange.settle();
            link.count_failure(&fault);
            link.inbox.message(reply.as_bytes());
        }
        Ok(())
    }

    fn may_be_http_sse(&self, link: &LinkState, refusal: &Refusal) -> bool {
        let is_modern_error = |error: &RpcError| {
            matches!(error.code, UNSUPPORTED_VERSION..=HEADER_MISMATCH | RpcError::METHOD_NOT_FOUND)
        };
        self.method == "initialize"
            && link.endpoint.get().is_none()
            && matches!(refusal.status.as_u16(), 400 | 404 | 405)
            && !refusal.error.as_ref().is_some_and(is_modern_error)
    }
}

/// Revisions are dates, so later ones compare greater.
pub(super) fn is_modern(version: Option<&HeaderValue>) -> bool {
    version.is_some_and(|version| *version >= *MODERN)
}

fn concerns_one_call(error: &RpcError) -> bool {
    matches!(
        error.code,
        RpcError::METHOD_NOT_FOUND
            | RpcError::INVALID_PARAMS
            | RpcError::INTERNAL_ERROR
            | HEADER_MISMATCH
            | MISSING_CAPABILITY
    )
}
