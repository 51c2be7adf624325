//! One HTTP request, with the redirects and the fresh token that it may take.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::credentials::may_cross_origins;
use super::exchange::{Exchange, Fetched};
use super::http::header::LOCATION;
use super::http::{HeaderMap, HeaderName, Method, StatusCode};
use super::refusal::Refusal;
use super::token::Grant;
use super::{Address, Fault, LinkState, text_of};
use crate::error::ErrorKind;
use crate::transport::net::{Pending, Request, Response};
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
    Fetch { method, address: &link.site.home, headers: &headers, body: None, call: None }
        .run(link, exchange, None)
}

/// A first request that its caller's thread has written.
pub(super) struct Begun {
    pub(super) pending: Result<Pending, Fault>,
    grant: Option<Arc<Grant>>,
    had_session_id: bool,
}

impl Fetch<'_> {
    /// Writes the request, if that takes no wait for a connection or a token.
    pub(super) fn begin(
        &self,
        link: &LinkState,
        exchange: &Exchange,
        deadline: Instant,
    ) -> Option<Begun> {
        let mut grant = match &link.tokens {
            Some(tokens) => Some(tokens.ready()?),
            None => None,
        };
        let request = self.request(link, exchange, self.address, true, &mut grant).ok()?;
        let (had_session_id, pool) = (request.headers.contains_key(SESSION_ID), &link.threads.pool);
        let request = Request { deadline: Some(deadline), ..request };
        let pending = request.write(pool.take(self.address)?, Some(pool), &exchange.control);
        Some(Begun { pending, grant, had_session_id })
    }

    /// The inner error is a status other than 2xx, the outer one means that there is no response.
    pub(super) fn run(
        &self,
        link: &LinkState,
        exchange: &Exchange,
        mut begun: Option<Begun>,
    ) -> Result<Result<Fetched, Refusal>, Fault> {
        let (mut address, mut same_origin) = (self.address.clone(), true);
        let (mut grant, mut renewals, mut redirects) = (None, 0, 0);
        loop {
            same_origin &= address.origin() == link.site.home.origin();
            let (had_session_id, response) = match begun.take() {
                Some(begun) => {
                    grant = begun.grant;
                    (begun.had_session_id, begun.pending?.response(None)?)
                }
                None => {
                    let request =
                        self.request(link, exchange, &address, same_origin, &mut grant)?;
                    let (dialer, pool) = (&link.site.dialer, Some(&link.threads.pool));
                    (
                        request.headers.contains_key(SESSION_ID),
                        request.send(dialer, pool, &exchange.control)?,
                    )
                }
            };
            if same_origin {
                link.cookies.take_from(&response.headers, &address);
            }

            if let Some(location) = self.redirection(&response) {
                exchange.control.exposure.note_redirect();
                redirects += 1;
                if redirects > MAX_REDIRECTS {
                    return Err(bad_redirect(format!("the limit is {MAX_REDIRECTS} in a row")));
                }
                address = address.follow(&location).map_err(bad_redirect)?;
                continue;
            }
            let fetched =
                Fetched { response, address: address.clone(), same_origin, had_session_id };
            if fetched.response.status.is_success() {
                fetched.response.check_encoding()?;
                return Ok(Ok(fetched));
            }
            let mut refusal = self.refusal(link, exchange, fetched);
            let may_repeat = refusal.is_401_before_dispatch(self.call);
            // A refused GET proves nothing about the POST whose stream it was to resume.
            if may_repeat && self.body.is_some() {
                exchange.control.exposure.note_not_run();
            }
            let refused = grant.take().filter(|_| same_origin);
            let (Some(tokens), Some(refused)) = (&link.tokens, refused) else {
                return Ok(Err(refusal));
            };
            let Some(rejection) = refusal.rejection(&refused.credential(exchange)?.headers) else {
                return Ok(Err(refusal));
            };
            // A provider with a store may at first only find what another process has left there.
            let is_stored = refused.credential(exchange)?.was_stored;
            if may_repeat && renewals > u8::from(is_stored) {
                // It stays, so that the next request asks the provider only once.
                refusal.advice = tokens.provider.advice_on_refusal();
                return Ok(Err(refusal));
            } else if !may_repeat && !tokens.provider.keeps_state() {
                refused.reject(rejection);
                return Ok(Err(refusal));
            }
            let renewed =
                tokens.renew(&link.site, refused, rejection, (exchange, link.start_timeout));
            let renewed = if may_repeat { Some(renewed?) } else { renewed.ok() };
            refusal.advice =
                renewed.as_ref().and_then(|it| it.credential(exchange).ok()?.advice.clone());
            if !may_repeat || refusal.advice.is_some() {
                return Ok(Err(refusal));
            }
            (grant, renewals) = (renewed, renewals + 1);
        }
    }

    fn request<'r>(
        &'r self,
        link: &LinkState,
        exchange: &Exchange,
        address: &'r Address,
        is_ours: bool,
        grant: &mut Option<Arc<Grant>>,
    ) -> Result<Request<'r>, Fault> {
        let mut headers = self.headers.clone();
        if is_ours {
            let given = credentials(link, exchange, grant)?;
            for (name, value) in given.iter().filter(|it| !self.headers.contains_key(it.0)) {
                headers.append(name, value.clone());
            }
            link.cookies.add_to(&mut headers, address);
        } else {
            self.headers
                .keys()
                .filter(|it| !may_cross_origins(it))
                .for_each(|it| _ = headers.remove(it));
        }
        Ok(Request {
            method: self.method.clone(),
            address,
            headers,
            body: self.body,
            is_ours,
            deadline: None,
        })
    }

    /// The other redirects turn a POST into a GET, and may mean that it has run.
    fn redirection<'r>(&self, response: &'r Response) -> Option<Cow<'r, str>> {
        match (response.status.as_u16(), &self.method) {
            (307 | 308, _) | (301..=303, &Method::GET) => {
                response.headers.get(LOCATION).map(text_of)
            }
            _ => None,
        }
    }

    fn refusal(&self, link: &LinkState, exchange: &Exchange, fetched: Fetched) -> Refusal {
        // A 401's body of no stated length may never end. It is read only if it could hold a call's reply.
        match (self.call, fetched.response.status, fetched.response.length) {
            (None, StatusCode::UNAUTHORIZED, None) => Refusal::new(link, &fetched, None),
            _ => Refusal::read(link, exchange, fetched),
        }
    }
}

/// The headers for the server's own origin. `grant` is the one to use, and else gets the current one.
fn credentials(
    link: &LinkState,
    exchange: &Exchange,
    grant: &mut Option<Arc<Grant>>,
) -> Result<HeaderMap, Fault> {
    let mut headers = link.site.headers.clone();
    headers.extend(link.id.get().map(|id| (SESSION_ID, id.clone())));
    if let Some(tokens) = &link.tokens {
        let current = || tokens.grant(&link.site, None, link.start_timeout);
        let current = grant.take().map_or_else(current, Ok)?;
        let provided = &grant.insert(current).credential(exchange)?.headers;
        link.note_credential(provided);
        headers.extend(provided.clone());
    }
    Ok(headers)
}

fn bad_redirect(why: String) -> Fault {
    Fault::new(ErrorKind::InvalidReply, format!("the server's redirect was not followed: {why}"))
}
