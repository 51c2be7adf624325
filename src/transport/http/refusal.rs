//! What a response that is no success says, and what it proves.

use std::time::{Duration, SystemTime};

use super::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use super::http::{HeaderMap, StatusCode};
use serde::de::IgnoredAny;

use super::contents::Contents;
use super::exchange::{Exchange, Fetched};
use super::token::Rejection;
use super::{Fault, LinkState, text_of, transient};
use crate::error::{ErrorKind, RpcError};
use crate::wire::{self, RequestId};

/// With these words the official SDKs refuse a session id, before they look at the message.
const ID_REJECTIONS: [&str; 2] =
    ["Bad Request: No valid session ID provided", "Bad Request: Server not initialized"];
const ID_REJECTION_CODE: i64 = -32000;
/// How long to stay away after a 429 that names no time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const CHALLENGE_SHOWN: usize = 1000;
/// A longer body is not searched for secrets, so none of it is shown.
const LONGEST_QUOTED: usize = 1 << 20;

pub(super) struct Refusal {
    pub(super) status: StatusCode,
    /// `None` if it could not be read, and so might hold anything.
    pub(super) body: Option<Vec<u8>>,
    /// The JSON-RPC error in the body, whatever its id, without secrets.
    pub(super) error: Option<RpcError>,
    pub(super) retry_after: Option<Duration>,
    /// What the user can do about it.
    pub(super) advice: Option<String>,
    challenges: Vec<String>,
    had_session_id: bool,
    summary: String,
}

impl Refusal {
    pub(super) fn read(link: &LinkState, exchange: &Exchange, mut fetched: Fetched) -> Self {
        // A stream may never end.
        let readable = !fetched.response.is_event_stream();
        let body =
            readable.then(|| fetched.response.read(link.inbox.max_message_size()).ok()).flatten();
        // A body of no stated length seems whole when its connection is cut.
        let body = body.filter(|body| exchange.is_open() && !may_hide_a_reply(body));
        Self::new(link, &fetched, body)
    }

    pub(super) fn new(link: &LinkState, fetched: &Fetched, body: Option<Vec<u8>>) -> Self {
        let (status, headers) = (fetched.response.status, &fetched.response.headers);
        let secrets = link.secrets();
        let mut summary = format!("the server answered {status}");
        let challenges = headers.get_all(WWW_AUTHENTICATE).iter();
        let challenges: Vec<_> = challenges.map(|it| text_of(it).into_owned()).collect();
        let shown = secrets.mask(&challenges.join(", ")).replace(char::is_control, " ");
        if !shown.is_empty() {
            summary += &format!(", and asks for {shown:.CHALLENGE_SHOWN$}");
        }
        let text = body.as_deref().unwrap_or_default().trim_ascii();
        let error = error_in(secrets.mask_error(text).as_deref().unwrap_or(text));
        if let Some(error) = &error {
            summary += &format!(": {}", wire::excerpt(error.message.as_bytes()));
        } else if (1..=LONGEST_QUOTED).contains(&text.len()) {
            let clean = secrets.mask_noise(text);
            summary += &format!(": {}", wire::excerpt(clean.as_deref().unwrap_or(text)));
        }
        let retry_after = headers.get(RETRY_AFTER).and_then(|it| pause(it.to_str().ok()?));
        let had_session_id = fetched.had_session_id;
        Self { status, body, error, retry_after, advice: None, challenges, had_session_id, summary }
    }

    /// What it says of a credential, if that is invalid or lacks a scope.
    pub(super) fn rejection(&self, refused: &HeaderMap) -> Option<Rejection> {
        let lacks_scope = self.status == StatusCode::FORBIDDEN
            && self.challenges.iter().any(|it| it.contains("insufficient_scope"));
        (lacks_scope || self.status == StatusCode::UNAUTHORIZED).then(|| Rejection {
            refused: refused.clone(),
            challenges: self.challenges.clone(),
            lacks_scope,
        })
    }

    pub(super) fn replies_to(&self, id: Option<RequestId>) -> bool {
        self.body.as_ref().is_some_and(|body| Contents::of(body).replies_to(id))
    }

    /// Whether it is a 401 that surely holds no reply to `call`. One that does may come from a tool
    /// that ran, and passed on what its upstream said.
    pub(super) fn is_401_before_dispatch(&self, call: Option<RequestId>) -> bool {
        self.status == StatusCode::UNAUTHORIZED
            && (call.is_none() || (self.body.is_some() && !self.replies_to(call)))
    }

    /// Whether the server has forgotten the session, and so cannot have dispatched the message.
    pub(super) fn is_lost_session(&self, id: Option<RequestId>) -> bool {
        let Some(body) = self.body.as_ref().filter(|_| self.had_session_id) else { return false };
        // Read from the body again, since masking may have changed the words of `self.error`.
        match (self.status, error_in(body)) {
            (StatusCode::NOT_FOUND, _) => !self.replies_to(id),
            (StatusCode::BAD_REQUEST, Some(error)) => {
                error.code == ID_REJECTION_CODE && ID_REJECTIONS.contains(&error.message.as_str())
            }
            (StatusCode::BAD_REQUEST, None) => body.trim_ascii() == ID_REJECTIONS[0].as_bytes(),
            _ => false,
        }
    }

    pub(super) fn lost_session(&self) -> Fault {
        Fault::lost(format!("the session is gone: {}", self.summary))
    }

    pub(super) fn fault(&self) -> Fault {
        let summary = Vec::from_iter(
            [&self.summary].into_iter().chain(&self.advice).filter(|it| !it.is_empty()).cloned(),
        )
        .join("\n");
        match (self.status.as_u16(), self.retry_after) {
            (401 | 403, _) => Fault::new(ErrorKind::Unauthorized, summary),
            (429, pause) => {
                let pause = pause.unwrap_or(USUAL_PAUSE);
                let fault = Fault::new(ErrorKind::RateLimited, summary).retry_after(pause);
                fault.remark(format_args!("try again in {} s", pause.as_secs_f64().ceil()))
            }
            (408 | 500.., Some(pause)) => Fault::lost(summary).retry_after(pause),
            (408 | 500.., None) => transient(summary),
            _ => Fault::new(ErrorKind::InvalidReply, summary),
        }
    }
}

/// Whether it is JSON that was cut short, or a message that is damaged, as by a `NaN`.
fn may_hide_a_reply(body: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(body).is_err_and(|error| {
        (error.is_eof() && matches!(body.trim_ascii().first(), Some(b'{' | b'[')))
            || memchr::memmem::find(body, b"jsonrpc").is_some()
    })
}

/// `jsonrpc` tells a server's error from a gateway's, which has a code and a message too.
fn error_in(body: &[u8]) -> Option<RpcError> {
    let reply: wire::Members<'_> = serde_json::from_slice(body).ok()?;
    serde_json::from_str(reply.get("jsonrpc").and(reply.get("error"))?.get()).ok()
}

/// `Retry-After` holds either seconds or a date.
fn pause(value: &str) -> Option<Duration> {
    value.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = httpdate::parse_http_date(value).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
