//! A response, whose connection goes back to the pool at the end of its body.

use std::borrow::Cow;
use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Instant;

use flate2::read::MultiGzDecoder;
use ureq_proto::BodyMode;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult};

use super::dial::failure;
use super::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use super::http::response::Parts;
use super::http::{HeaderMap, HeaderValue, Method, StatusCode};
use super::pool::Connection;
use super::{Control, Pool, transient};
use crate::error::{ErrorKind, Fault};
use crate::wire::too_large;

/// A connection's buffer holds such a body whole.
const MAX_SHORT: usize = 64 << 10;
/// Any other word is taken for a mistake, such as `utf-8`, and the body is read as it is.
const UNDECODABLE: [&str; 4] = ["br", "compress", "deflate", "zstd"];

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// That of the body on the wire, if it was stated.
    pub(crate) length: Option<u64>,
    /// Decoded, unless it is [undecodable](Self::check_encoding).
    pub(crate) body: Box<dyn Read + Send>,
}

/// A request that has been written, and as much of its response as has been read.
pub(crate) struct Pending {
    method: Method,
    call: io::Result<Call<RecvResponse>>,
    head: Option<Parts>,
    connection: Connection,
    pool: Option<Arc<Pool>>,
    control: Arc<Control>,
}

impl Pending {
    pub(super) fn new(
        method: Method,
        call: io::Result<Call<RecvResponse>>,
        mut connection: Connection,
        pool: Option<Arc<Pool>>,
        control: Arc<Control>,
    ) -> Self {
        connection.unread = 0..0;
        Self { method, call, head: None, connection, pool, control }
    }

    /// Reads until `deadline` at most. Returns whether there is a short success, with all of its body.
    pub(crate) fn is_whole_by(&mut self, deadline: Instant) -> bool {
        self.connection.dialed.tcp.set_deadline(Some(deadline));
        self.read_short().unwrap_or_else(|error| {
            if error.kind() != TimedOut || Instant::now() < deadline {
                self.call = Err(error);
            }
            false
        })
    }

    fn read_short(&mut self) -> io::Result<bool> {
        self.read_head()?;
        let is_plain = |head: &&Parts| {
            head.status == StatusCode::OK
                && !is_event_stream(&head.headers)
                && !head.headers.contains_key(TRANSFER_ENCODING)
        };
        let length =
            self.head.as_ref().filter(is_plain).and_then(|it| it.headers.get(CONTENT_LENGTH));
        let length = length.and_then(|it| it.to_str().ok()?.parse().ok());
        let Some(length @ ..MAX_SHORT) = length else { return Ok(false) };
        while self.connection.input().len() < length {
            if !self.connection.fill()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read_head(&mut self) -> io::Result<()> {
        while let (Ok(call), None) = (&mut self.call, &self.head) {
            let (used, head) =
                call.try_response(self.connection.input(), false).map_err(io::Error::other)?;
            self.connection.unread.start += used;
            self.head = head.map(|head| head.into_parts().0);
            if used == 0 && !self.connection.fill()? {
                return Err(disconnected());
            }
        }
        Ok(())
    }

    pub(crate) fn response(mut self, deadline: Option<Instant>) -> Result<Response, Fault> {
        self.connection.dialed.tcp.set_deadline(deadline);
        let read = self.read_head();
        let Self { method, call, head, connection, pool, control } = self;
        let both = read.and(call).and_then(|call| Ok((call, head.ok_or_else(disconnected)?)));
        let (call, head) = both.map_err(|error| failure(&format!("the {method}"), error))?;
        let mut body =
            Body { call: None, connection: Some(connection), pool, control, has_begun: false };
        match call.proceed() {
            Some(RecvResponseResult::RecvBody(call)) => body.call = Some(call),
            Some(RecvResponseResult::Cleanup(call)) => body.end(!call.must_close_connection()),
            _ => body.end(false),
        }
        let length = body.call.as_ref().map_or(Some(0), |call| match call.body_mode() {
            BodyMode::LengthDelimited(length) => Some(length),
            _ => None,
        });
        let body: Box<dyn Read + Send> = match encoding(&head.headers).as_str() {
            "gzip" | "x-gzip" if length != Some(0) => Box::new(MultiGzDecoder::new(body)),
            _ => Box::new(body),
        };
        Ok(Response { status: head.status, headers: head.headers, length, body })
    }
}

impl Response {
    pub(crate) fn is_event_stream(&self) -> bool {
        is_event_stream(&self.headers)
    }

    pub(crate) fn check_encoding(&self) -> Result<(), Fault> {
        let given = encoding(&self.headers);
        let mut names = given.split(',').map(str::trim);
        let is_undecoded =
            |name: &&str| UNDECODABLE.contains(name) || (name.ends_with("gzip") && *name != given);
        match names.find(is_undecoded).filter(|_| self.length != Some(0)) {
            Some(name) => {
                let why = format!("the response is encoded as {name}, which was not asked for");
                Err(Fault::new(ErrorKind::InvalidReply, why))
            }
            None => Ok(()),
        }
    }

    /// The whole body. One that announces more than `limit` bytes is not read at all.
    pub(crate) fn read(&mut self, limit: usize) -> Result<Vec<u8>, Fault> {
        self.check_encoding()?;
        let length = self.length.unwrap_or_default();
        if length > limit as u64 {
            return Err(too_large("the response", limit));
        }
        let mut bytes = Vec::new();
        // With no limit to speak of, the length may be more than there is memory.
        _ = bytes.try_reserve_exact(length as usize);
        let read =
            self.body.by_ref().take((limit as u64).saturating_add(1)).read_to_end(&mut bytes);
        read.map_err(|error| {
            transient(format!("the reply broke off: {error}")).with_source(error)
        })?;
        if bytes.len() > limit { Err(too_large("the response", limit)) } else { Ok(bytes) }
    }
}

struct Body {
    /// `None` after the end.
    call: Option<Call<RecvBody>>,
    connection: Option<Connection>,
    pool: Option<Arc<Pool>>,
    control: Arc<Control>,
    has_begun: bool,
}

impl Body {
    fn end(&mut self, is_reusable: bool) {
        self.call = None;
        if let Some(connection) = self.connection.take()
            && self.control.release()
            && let Some(pool) =
                self.pool.as_ref().filter(|_| is_reusable && connection.input().is_empty())
        {
            pool.put_back(connection);
        }
    }
}

impl Read for Body {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        while let (Some(call), Some(connection), [_, ..]) =
            (&mut self.call, &mut self.connection, &output)
        {
            let (used, made) = call.read(connection.input(), output).map_err(io::Error::other)?;
            connection.unread.start += used;
            let ends_at_close = call.body_mode() == BodyMode::CloseDelimited;
            if call.can_proceed() && !ends_at_close {
                let next = self.call.take().and_then(Call::<RecvBody>::proceed);
                self.end(matches!(next, Some(RecvBodyResult::Cleanup(it)) if !it.must_close_connection()));
            } else if used == 0 && made == 0 {
                // Some servers end a body rudely. But one that seems empty may pass for a refusal.
                let may_end = self.has_begun || !ends_at_close;
                let has_more = connection.fill().or_else(|error| match error.kind() {
                    UnexpectedEof | ConnectionAborted | ConnectionReset if may_end => Ok(false),
                    _ => Err(error),
                })?;
                match has_more {
                    true => {}
                    // Some servers close right after the size of the last chunk.
                    false if ends_at_close || call.is_ended_chunked() => self.end(false),
                    false => return Err(disconnected()),
                }
            }
            if made > 0 {
                self.has_begun |= !output[..made].trim_ascii().is_empty();
                return Ok(made);
            }
        }
        Ok(0)
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        self.end(false);
    }
}

fn is_event_stream(headers: &HeaderMap) -> bool {
    let given = headers.get(CONTENT_TYPE).map(text_of);
    let essence = given.as_deref().and_then(|given| given.split(';').next());
    essence.is_some_and(|essence| essence.trim().eq_ignore_ascii_case("text/event-stream"))
}

fn encoding(headers: &HeaderMap) -> String {
    let all = Vec::from_iter(headers.get_all(CONTENT_ENCODING).iter().map(text_of))
        .join(",")
        .to_ascii_lowercase();
    Vec::from_iter(all.split(',').map(str::trim).filter(|it| !["", "identity"].contains(it)))
        .join(",")
}

fn disconnected() -> io::Error {
    io::Error::new(UnexpectedEof, "the server closed the connection")
}

/// `HeaderValue::to_str` would give up at the first byte that is not ASCII.
pub(crate) fn text_of(value: &HeaderValue) -> Cow<'_, str> {
    String::from_utf8_lossy(value.as_bytes())
}
