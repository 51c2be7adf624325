//! One HTTP request, with the redirects and the fresh token that it may take.

use std::borrow::Cow;
use std::fmt::Display;

use ureq::SendBody;
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, LOCATION};
use ureq::http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode};

use super::credentials::may_cross_origins;
use super::exchange::Exchange;
use super::refusal::Refusal;
use super::response::{Fetched, text_of};
use super::{Address, Fault, LinkState, cut_off, transient};
use crate::error::{Delivery, ErrorKind};
use crate::wire::RequestId;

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

/// A GET or a DELETE of the server's URL.
pub(super) fn without_body(
    link: &LinkState,
    exchange: &Exchange,
    method: Method,
    mut headers: HeaderMap,
) -> Result<Result<Fetched, Refusal>, Fault> {
    headers.extend(link.version.lock().clone().map(|version| (VERSION, version)));
    Fetch { method, address: &link.home, headers: &headers, body: None, call: None }
        .run(link, exchange)
}

impl Fetch<'_> {
    /// The inner error is a status other than 2xx, the outer one means that there is no response.
    pub(super) fn run(
        &self,
        link: &LinkState,
        exchange: &Exchange,
    ) -> Result<Result<Fetched, Refusal>, Fault> {
        let tokens = link.credentials.tokens.as_ref();
        let (mut address, mut same_origin) = (self.address.clone(), true);
        let (mut grant, mut refreshed, mut redirects) = (None, false, 0);
        loop {
            same_origin &= address.origin() == link.home.origin();
            let mut headers = HeaderMap::new();
            if same_origin {
                headers.clone_from(&link.credentials.headers);
                headers.extend(link.id.get().map(|id| (SESSION_ID, id.clone())));
                if let Some(tokens) = tokens {
                    let current =
                        grant.take().map_or_else(|| tokens.grant(None, link.start_timeout), Ok)?;
                    let bearer = grant.insert(current).header(exchange)?;
                    link.note_bearer(&bearer);
                    headers.insert(AUTHORIZATION, bearer);
                }
            }
            let mut own = self.headers.clone();
            for name in self.headers.keys().filter(|name| !same_origin && !may_cross_origins(name))
            {
                own.remove(name);
            }
            headers.extend(own);
            let had_session_id = headers.contains_key(SESSION_ID);
            let response = self.once(link, exchange, &address, headers)?;

            if let Some(location) = self.redirection(&response) {
                exchange.redirected();
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(bad_redirect(format!("the limit is {MAX_REDIRECTS} in a row")));
                }
                address = address.follow(&location).map_err(bad_redirect)?;
                continue;
            }
            let fetched =
                Fetched { response, address: address.clone(), same_origin, had_session_id };
            if fetched.status().is_success() {
                return Ok(Ok(fetched));
            }
            // A 401's body of no stated length may never end. It is read only if it could hold a
            // call's reply.
            let is_needless = self.call.is_none()
                && fetched.status() == StatusCode::UNAUTHORIZED
                && fetched.response.body().content_length().is_none();
            let refusal = match is_needless {
                true => Refusal::new(link, &fetched, None),
                false => Refusal::read(link, exchange, fetched),
            };
            if refusal.is_401_before_dispatch(self.call) {
                // A refused GET proves nothing about the POST whose stream it was to resume.
                if self.body.is_some() {
                    exchange.mark_not_run();
                }
                if let Some(tokens) = tokens.filter(|_| same_origin && !refreshed) {
                    (grant, refreshed) =
                        (Some(tokens.grant(grant.as_ref(), link.start_timeout)?), true);
                    continue;
                }
            } else if let Some(grant) = grant.filter(|_| same_origin && refusal.wants_another_token)
            {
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
        link: &LinkState,
        exchange: &Exchange,
        address: &Address,
        mut headers: HeaderMap,
    ) -> Result<Response<ureq::Body>, Fault> {
        let agent = exchange.agent().ok_or_else(cut_off)?;
        headers.extend(self.body.map(|body| (CONTENT_LENGTH, body.len().into())));
        let request = Request::builder().method(&self.method).uri(address.reveal()).body(());
        let sent = request.map_err(ureq::Error::from).and_then(|mut request| {
            *request.headers_mut() = headers;
            let Some(bytes) = self.body else { return agent.run(request) };
            let mut reader = exchange.body(bytes);
            let body = SendBody::from_reader(&mut reader);
            agent.run(request.map(|()| body))
        });
        sent.map_err(|error| self.failure(link, exchange, error))
    }

    fn failure(&self, link: &LinkState, exchange: &Exchange, error: ureq::Error) -> Fault {
        #[cfg(feature = "tls")]
        if super::tls::is_objection(&error) {
            let error = error.into_io();
            return Fault::lost(format!("TLS failed: {error}")).permanent().with_source(error);
        }
        let failed = |why: &dyn Display| transient(format!("the {} failed: {why}", self.method));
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
            error => failed(&link.secrets().mask(&error.to_string())),
        }
    }
}

fn bad_redirect(why: String) -> Fault {
    Fault::new(ErrorKind::InvalidReply, format!("the server's redirect was not followed: {why}"))
}
