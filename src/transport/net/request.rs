//! Sends one request, and reads the head of its response.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use ureq_proto::client::state::RecvResponse;
use ureq_proto::client::{Call, SendRequestResult};

use super::dial::{Route, proxy_credentials};
use super::http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, PROXY_AUTHORIZATION, USER_AGENT};
use super::http::{self, HeaderMap, HeaderValue, Method};
use super::pool::Connection;
use super::socket::Tcp;
use super::{Address, Dialer, Exposure, Pending, Pool, Response};
use crate::error::{ErrorKind, Fault};

const AGENT: &str = concat!("steadfast/", env!("CARGO_PKG_VERSION"));
/// How much of a large body is written at a time.
const PART: usize = 256 << 10;

pub(crate) struct Request<'a> {
    pub(crate) method: Method,
    pub(crate) address: &'a Address,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Option<&'a [u8]>,
    /// Whether the client certificate may be shown there.
    pub(crate) is_ours: bool,
    /// For all of it, the response's body too. Without one, its owner must cut it.
    pub(crate) deadline: Option<Instant>,
}

/// Lets another thread stop a series of requests, and learn whether a body has left.
#[derive(Default)]
pub(crate) struct Control {
    pub(crate) exposure: Exposure,
    socket: Mutex<Held>,
}

#[derive(Default)]
enum Held {
    #[default]
    Nothing,
    Socket(Arc<Tcp>),
    Cut,
}

impl Control {
    /// Revokes the body and closes the connection. Returns whether the request is `NotSent`.
    pub(crate) fn cut(&self) -> bool {
        let is_unsent = self.exposure.revoke();
        if let Held::Socket(tcp) = std::mem::replace(&mut *self.socket.lock(), Held::Cut) {
            tcp.cut();
        }
        is_unsent
    }

    pub(crate) fn has_connection(&self) -> bool {
        matches!(*self.socket.lock(), Held::Socket(_))
    }

    pub(super) fn hold(&self, tcp: &Arc<Tcp>) -> io::Result<()> {
        self.replace(Held::Socket(tcp.clone())).then_some(()).ok_or_else(withdrawn)
    }

    /// Returns whether the connection is uncut, as it then stays.
    pub(super) fn release(&self) -> bool {
        self.replace(Held::Nothing)
    }

    fn replace(&self, next: Held) -> bool {
        let mut held = self.socket.lock();
        (!matches!(*held, Held::Cut)).then(|| *held = next).is_some()
    }
}

impl Request<'_> {
    /// Without a `pool`, the connection is a new one and is closed afterwards.
    pub(crate) fn send(
        self,
        dialer: &Dialer,
        pool: Option<&Arc<Pool>>,
        control: &Arc<Control>,
    ) -> Result<Response, Fault> {
        let connection = match pool.and_then(|pool| pool.take(self.address)) {
            Some(connection) => connection,
            None => self.connect(dialer, control)?,
        };
        let deadline = self.deadline;
        self.write(connection, pool, control)?.response(deadline)
    }

    pub(crate) fn connect(&self, dialer: &Dialer, control: &Control) -> Result<Connection, Fault> {
        let route = Route { address: self.address, is_ours: self.is_ours, is_raw: false };
        Ok(Connection::new(dialer.connect(route, control, self.deadline)?, self.address))
    }

    pub(crate) fn write(
        self,
        mut connection: Connection,
        pool: Option<&Arc<Pool>>,
        control: &Arc<Control>,
    ) -> Result<Pending, Fault> {
        connection.dialed.tcp.set_deadline(self.deadline);
        let (method, body) = (self.method.clone(), self.body);
        let (call, head) = self.write_head(&mut connection).map_err(|error| {
            let flaw = format!("the request's headers are too long or invalid: {error}");
            Fault::new(ErrorKind::InvalidRequest, flaw)
        })?;
        let sent = control.hold(&connection.dialed.tcp);
        let sent = sent.and_then(|()| transmit(&mut connection, head, body, &control.exposure));
        Ok(Pending::new(method, sent.map(|()| call), connection, pool.cloned(), control.clone()))
    }

    /// Puts the head at the start of the connection's buffer, and returns its length.
    fn write_head(
        self,
        connection: &mut Connection,
    ) -> Result<(Call<RecvResponse>, usize), ureq_proto::Error> {
        let (mut request, forwarder) = (http::Request::new(()), &connection.dialed.forwarder);
        (*request.method_mut(), *request.uri_mut()) = (self.method, self.address.uri());
        let headers = request.headers_mut();
        *headers = self.headers;
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));
        // Compression would hold back the events of a stream.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(self.body.map(|body| (CONTENT_LENGTH, body.len().into())));
        let mut call = Call::new(request)?;
        call.absolute_form(forwarder.is_some());
        if let Some(credentials) = forwarder.as_ref().and_then(proxy_credentials) {
            call.header(PROXY_AUTHORIZATION, credentials)?;
        }
        let mut call = call.proceed();
        let length = call.write(&mut connection.buffer)?;
        let call = match call.proceed()? {
            Some(SendRequestResult::RecvResponse(call)) => Some(call),
            Some(SendRequestResult::SendBody(mut call)) => {
                call.consume_direct_write(self.body.map_or(0, <[u8]>::len))?;
                call.proceed()
            }
            _ => None,
        };
        Ok((call.ok_or(ureq_proto::Error::OutputOverflow)?, length))
    }
}

/// A small body goes with its head, in one write.
fn transmit(
    connection: &mut Connection,
    head: usize,
    body: Option<&[u8]>,
    exposure: &Exposure,
) -> io::Result<()> {
    let (buffer, stream) = (&mut connection.buffer, &mut connection.dialed.stream);
    let Some(body) = body else { return stream.write_all(&buffer[..head]) };
    let (first, rest) = body.split_at(body.len().min(buffer.len() - head));
    buffer[head..][..first.len()].copy_from_slice(first);
    let mut parts = [&buffer[..head + first.len()]].into_iter().chain(rest.chunks(PART)).peekable();
    while let Some(part) = parts.next() {
        if !exposure.permit(parts.peek().is_none()) {
            return Err(withdrawn());
        }
        stream.write_all(part)?;
    }
    stream.flush()
}

fn withdrawn() -> io::Error {
    io::Error::other("the request was withdrawn")
}
