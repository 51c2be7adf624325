//! The response that ends a request's redirects.

use std::borrow::Cow;
use std::io::Read;

use ureq::http::header::CONTENT_TYPE;
use ureq::http::{HeaderValue, Response, StatusCode};

use super::{Address, Fault, transient};
use crate::wire::too_large;

pub(super) struct Fetched {
    pub(super) response: Response<ureq::Body>,
    /// Who answered.
    pub(super) address: Address,
    /// Whether the request stayed on the server's origin, and so had the credentials.
    pub(super) same_origin: bool,
    pub(super) had_session_id: bool,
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
        read.map_err(|error| {
            transient(format!("the reply broke off: {error}")).with_source(error)
        })?;
        if bytes.len() > limit { Err(too_large("the response", limit)) } else { Ok(bytes) }
    }
}

/// `HeaderValue::to_str` would give up at the first byte that is not ASCII.
pub(super) fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}
