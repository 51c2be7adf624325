//! One HTTP request, with the redirects and the fresh token that it may take.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Read;

use ureq::SendBody;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};

use super::credentials::may_leave_home;
use super::exchange::Exchange;
use super::refusal::Refusal;
use super::{Address, Fault, Session, cut_off, setback};
use crate::error::{Delivery, ErrorKind};
use crate::wire::{RequestId, too_large};

pub(super) const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
pub(super) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const MAX_REDIRECTS: usize = 5;

pub(super) struct Fetch<'a> {
    pub(super) method: Method,
    pub(super) address: &'a Address,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: Option<&'a [u8]>,
    /// The request in the body, unless it is a handshake, which may well run twice.
    pub(super) call: Option<RequestId>,
}

pub(super) struct Fetched {
    pub(super) response: Response<ureq::Body>,
    /// Who answered.
    pub(super) address: Address,
    /// Whether the request stayed on the server's origin, and so had the credentials.
    pub(super) at_home: bool,
    pub(super) had_session_id: bool,
}

impl Fetch<'_> {
    /// The inner error is a status other than 2xx, the outer one means that there is no response.
    pub(super) fn run(
        &self,
        session: &Session,
        exchange: &Exchange,
    ) -> Result<Result<Fetched, Refusal>, Fault> {
        let tokens = session.credentials.tokens.as_ref();
        let (mut address, mut at_home) = (self.address.clone(), true);
        let (mut grant, mut refreshed, mut redirects) = (None, false, 0);
        loop {
            at_home &= address.origin() == session.home.origin();
            let mut headers = HeaderMap::new();
            if at_home {
                headers.clone_from(&session.credentials.headers);
                headers.extend(session.id.get().map(|id| (SESSION_ID, id.clone())));
                if let Some(tokens) = tokens {
                    let current = grant.take().map_or_else(|| tokens.grant(None), Ok)?;
                    let bearer = grant.insert(current).header(exchange)?;
                    session.present(&bearer);
                    headers.insert(AUTHORIZATION, bearer);
                }
            }
            let mut own = self.headers.clone();
            for name in self.headers.keys().filter(|name| !at_home && !may_leave_home(name)) {
                own.remove(name);
            }
            headers.extend(own);
            let had_session_id = headers.contains_key(SESSION_ID);
            let response = self.once(session, exchange, &address, headers)?;

            if let Some(location) = self.redirection(&response) {
                exchange.passed_on();
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(bad_redirect(format!("the limit is {MAX_REDIRECTS} in a row")));
                }
                address = address.follow(&location).map_err(bad_redirect)?;
                continue;
            }
            let fetched = Fetched { response, address: address.clone(), at_home, had_session_id };
            if fetched.status().is_success() {
                return Ok(Ok(fetched));
            }
            // Such a body may never end, and there is no call whose reply it could hold.
            let is_needless = self.call.is_none()
                && fetched.status() == StatusCode::UNAUTHORIZED
                && fetched.response.body().content_length().is_none();
            let refusal = match is_needless {
                true => Refusal::new(session, &fetched, None),
                false => Refusal::read(session, exchange, fetched),
            };
            if refusal.is_denied_entry(self.call) {
                // A refused GET proves nothing about the POST whose stream it was to resume.
                if self.body.is_some() {
                    exchange.turned_away();
                }
                if let Some(tokens) = tokens.filter(|_| at_home && !refreshed) {
                    (grant, refreshed) = (Some(tokens.grant(grant.as_ref())?), true);
                    continue;
                }
            } else if let Some(grant) = grant.filter(|_| at_home && refusal.wants_another_token) {
                grant.retire();
            }
            return Ok(Err(refusal));
        }
    }

    /// The other redirects turn a POST into a GET, and may mean that it has run.
    fn redirection<'r>(&self, response: &'r Response<ureq::Body>) -> Option<Cow<'r, str>> {
        match (response.status().as_u16(), &self.method) {
            (307 | 308, _) | (301..=303, &Method::GET) => {
                response.headers().get(LOCATION).map(text_of)
            }
            _ => None,
        }
    }

    fn once(
        &self,
        session: &Session,
        exchange: &Exchange,
        address: &Address,
        mut headers: HeaderMap,
    ) -> Result<Response<ureq::Body>, Fault> {
        let line = exchange.line().ok_or_else(cut_off)?;
        headers.extend(self.body.map(|body| (CONTENT_LENGTH, body.len().into())));
        let request = Request::builder().method(&self.method).uri(address.reveal()).body(());
        let sent = request.map_err(ureq::Error::from).and_then(|mut request| {
            *request.headers_mut() = headers;
            let Some(bytes) = self.body else { return line.run(request) };
            let mut reader = exchange.body(bytes);
            let body = SendBody::from_reader(&mut reader);
            line.run(request.map(|()| body))
        });
        sent.map_err(|error| self.failure(session, exchange, error))
    }

    fn failure(&self, session: &Session, exchange: &Exchange, error: ureq::Error) -> Fault {
        #[cfg(feature = "tls")]
        if super::tls::is_objection(&error) {
            let error = error.into_io();
            return Fault::lost(format!("TLS failed: {error}")).permanent().with_source(error);
        }
        let failed = |why: &dyn Display| setback(format!("the {} failed: {why}", self.method));
        match error {
            ureq::Error::Io(error) => failed(&error).with_source(error),
            ureq::Error::InvalidProxyUrl => {
                failed(&"SOCKS proxies are not supported: set HTTPS_PROXY to an HTTP one")
                    .permanent()
            }
            ureq::Error::BadUri(_) => failed(&"the URL is invalid").permanent(),
            ureq::Error::Protocol(error)
                if self.body.is_some() && exchange.delivery() == Delivery::NotSent =>
            {
                let flaw = format!("the request's headers are too long or invalid: {error}");
                Fault::new(ErrorKind::InvalidRequest, flaw)
            }
            error => failed(&session.redact(&error.to_string())),
        }
    }
}

impl Fetched {
    pub(super) fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub(super) fn is_event_stream(&self) -> bool {
        let given = self.response.headers().get(CONTENT_TYPE).map(text_of);
        let essence = given.as_deref().and_then(|given| given.split(';').next());
        essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("text/event-stream"))
    }

    /// The whole body. One that announces more than `limit` bytes is not read at all.
    pub(super) fn read(&mut self, limit: usize) -> Result<Vec<u8>, Fault> {
        let (body, mut bytes) = (self.response.body_mut(), Vec::new());
        if body.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large("the response", limit));
        }
        let read = body.as_reader().take((limit as u64).saturating_add(1)).read_to_end(&mut bytes);
        read.map_err(|error| setback(format!("the reply broke off: {error}")).with_source(error))?;
        if bytes.len() > limit { Err(too_large("the response", limit)) } else { Ok(bytes) }
    }
}

/// `HeaderValue::to_str` would give up at the first byte that is not ASCII.
pub(super) fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}

fn bad_redirect(why: String) -> Fault {
    Fault::new(ErrorKind::InvalidReply, format!("the server's redirect was not followed: {why}"))
}
