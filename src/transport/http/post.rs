//! One message, from its POST to its verdict.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use ureq::http::header::{ACCEPT, CONTENT_TYPE};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::exchange::Exchange;
use super::fetch::{Fetch, Fetched, SESSION_ID, VERSION};
use super::refusal::Refusal;
use super::{Fault, Session, credentials, http_sse, stream};
use crate::error::{ErrorKind, RpcError};
use crate::transport::Outgoing;
use crate::wire::RequestId;
use crate::wire::mcp::{HEADER_MISMATCH, MISSING_CAPABILITY, MODERN, UNSUPPORTED_VERSION};

const HANDSHAKE: [&str; 3] = ["server/discover", "initialize", "notifications/initialized"];

pub(super) struct Post {
    pub(super) id: Option<RequestId>,
    /// Empty for an answer to the server.
    pub(super) method: String,
    headers: HeaderMap,
    body: Vec<u8>,
}

enum Taken {
    Replied,
    Accepted(Box<Fetched>),
}

impl Post {
    pub(super) fn new(session: &Session, message: &Outgoing<'_>) -> Result<Self, Fault> {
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
        let mut version = session.version.lock();
        // `initialize` starts afresh: the version of the probe before it would make it modern.
        if headers.contains_key(VERSION) || method == "initialize" {
            *version = headers.get(VERSION).cloned();
        } else {
            headers.extend(version.clone().map(|version| (VERSION, version)));
        }
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(Self { id: message.id(), method, headers, body: message.body().to_vec() })
    }

    /// Revisions are dates, so later ones compare greater.
    pub(super) fn is_modern(&self) -> bool {
        self.headers.get(VERSION).is_some_and(|version| *version >= *MODERN)
    }

    fn is_greeting(&self) -> bool {
        HANDSHAKE.contains(&self.method.as_str())
    }

    fn call(&self) -> Option<RequestId> {
        self.id.filter(|_| !self.is_greeting())
    }

    /// Posts the message. `report` hears that a request has its reply, that the message was
    /// accepted, or why not, in which case the exchange knows the delivery.
    pub(super) fn run(
        &self,
        session: &Arc<Session>,
        exchange: &Exchange,
        report: impl FnOnce(Result<(), Fault>),
    ) {
        match self.post(session, exchange) {
            Ok(Taken::Replied) => report(Ok(())),
            Ok(Taken::Accepted(mut receipt)) => {
                report(Ok(()));
                if self.id.is_none() {
                    exchange.settle();
                }
                // Only so that the connection can be used again.
                _ = receipt.read(1024);
                // In HTTP+SSE a call is in progress until its reply comes on the shared stream.
                _ = exchange.over().recv();
            }
            // Whoever cut the exchange gives the verdict.
            Err(_) if !exchange.is_open() => {}
            Err(fault) => {
                exchange.settle();
                if matches!(fault.kind(), ErrorKind::ConnectionLost | ErrorKind::InvalidReply) {
                    session.count_failure(&fault);
                }
                report(Err(fault));
            }
        }
    }

    fn post(&self, session: &Arc<Session>, exchange: &Exchange) -> Result<Taken, Fault> {
        let endpoint = session.endpoint.get();
        let address = endpoint.or(session.landing.get()).unwrap_or(&session.home);
        let (headers, body) = (&self.headers, Some(self.body.as_slice()));
        let fetch = Fetch { method: Method::POST, address, headers, body, call: self.call() };
        match fetch.run(session, exchange)? {
            Ok(receipt) if self.id.is_none() || endpoint.is_some() => {
                return Ok(Taken::Accepted(Box::new(receipt)));
            }
            Ok(fetched) => self.receive(session, exchange, fetched)?,
            Err(refusal) => {
                if self.may_be_http_sse(session, &refusal)
                    && http_sse::open(session, exchange, &refusal)?
                {
                    return self.post(session, exchange);
                }
                self.refused(session, exchange, &refusal)?;
            }
        }
        Ok(Taken::Replied)
    }

    fn receive(
        &self,
        session: &Session,
        exchange: &Exchange,
        mut fetched: Fetched,
    ) -> Result<(), Fault> {
        if self.is_greeting() && fetched.at_home && fetched.address.differs_by_slash(&session.home)
        {
            session.landing.get_or_init(|| fetched.address.clone());
        }
        if self.method == "initialize"
            && fetched.at_home
            && let Some(id) = fetched.response.headers().get(SESSION_ID)
        {
            session.id.get_or_init(|| id.clone());
        }
        if fetched.is_event_stream() {
            return stream::await_reply(session, exchange, fetched, !self.is_modern());
        }
        let body = fetched.read(session.inbox.max_message_size())?;
        if session.deliver_reply(&body, self.id) {
            return Ok(());
        }
        let surprise = Refusal::new(session, &fetched, Some(body));
        Err(surprise
            .error
            .clone()
            .map_or_else(|| surprise.fault().context("there is no JSON-RPC reply"), Fault::from))
    }

    /// `Ok` means that the refusal held the request's reply.
    fn refused(
        &self,
        session: &Session,
        exchange: &Exchange,
        refusal: &Refusal,
    ) -> Result<(), Fault> {
        if refusal.is_lost_session(self.id) {
            exchange.turned_away();
            session.give_up(refusal.lost_session());
            return Err(refusal.lost_session());
        }
        let (status, mut fault, is_greeting) =
            (refusal.status, refusal.fault(), self.is_greeting());
        if let Some(pause) = refusal.retry_after.filter(|_| is_greeting) {
            session.put_off_next_handshake(pause);
        }
        if status == StatusCode::TOO_MANY_REQUESTS {
            // A handshake would take a JSON-RPC error for a sign of the server's era.
            let error = refusal.error.clone().filter(|_| !is_greeting);
            return Err(error.into_iter().fold(fault, Fault::with_source));
        }
        if refusal.is_denied_entry(self.call()) {
            return Err(fault);
        }
        if status == StatusCode::UNAUTHORIZED && session.credentials.tokens.is_some() {
            // It may have run, so only the client can tell whether to try the next token.
            fault = fault.retry_after(Duration::ZERO);
        }
        // A gateway's 5xx says nothing of the call, even if it is dressed as a reply.
        let from_server = status.is_client_error()
            || (status == StatusCode::INTERNAL_SERVER_ERROR && refusal.replies_to(self.id));
        let (Some(id), true) = (self.id, from_server) else { return Err(fault) };
        let Some(error) = &refusal.error else {
            let replied = refusal.body.iter().any(|body| session.deliver_reply(body, self.id));
            return if replied { Ok(()) } else { Err(fault) };
        };
        if fault.kind() == ErrorKind::Unauthorized {
            return Err(fault.with_source(error.clone()));
        }
        let reply = json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string();
        if concerns_one_call(error) {
            session.deliver(reply.as_bytes());
        } else {
            // A server that rejects the session or the era does so for every call.
            exchange.settle();
            session.count_failure(&fault);
            session.inbox.message(reply.as_bytes());
        }
        Ok(())
    }

    fn may_be_http_sse(&self, session: &Session, refusal: &Refusal) -> bool {
        let is_modern_error = |error: &RpcError| {
            matches!(error.code, UNSUPPORTED_VERSION..=HEADER_MISMATCH | RpcError::METHOD_NOT_FOUND)
        };
        self.method == "initialize"
            && session.endpoint.get().is_none()
            && matches!(refusal.status.as_u16(), 400 | 404 | 405)
            && !refusal.error.as_ref().is_some_and(is_modern_error)
    }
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
