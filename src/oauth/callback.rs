//! Listens on loopback for the browser's return.

use std::io::ErrorKind::WouldBlock;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream};

use url::{Host, Url};

use super::refused;
use crate::error::Fault;
use crate::transport::fd;

/// A browser opens connections that it may never use, so the oldest makes room.
const MAX_VISITORS: usize = 16;
/// Cookies for `localhost` can make a request long.
const MAX_REQUEST: u64 = 64 << 10;

pub(super) struct Callback {
    /// As the user wrote it, since issuers compare it as text.
    pub(super) url: String,
    listeners: Vec<TcpListener>,
    visitors: Vec<(TcpStream, Vec<u8>)>,
}

pub(super) struct Visit {
    /// The request's path and query.
    pub(super) target: String,
    stream: TcpStream,
}

impl Callback {
    pub(super) fn listen(given: Option<&str>) -> Result<Self, Fault> {
        let given = given.unwrap_or("http://127.0.0.1:0/callback");
        let unusable =
            || refused("the redirect URL must be http, on localhost or a loopback address");
        let mut url =
            Url::parse(given).ok().filter(|it| it.scheme() == "http").ok_or_else(unusable)?;
        let ip = match url.host() {
            Some(Host::Domain("localhost")) => Ipv4Addr::LOCALHOST.into(),
            Some(Host::Ipv4(ip)) if ip.is_loopback() => ip.into(),
            Some(Host::Ipv6(ip)) if ip.is_loopback() => ip.into(),
            _ => return Err(unusable()),
        };
        let wanted = url.port().unwrap_or(80);
        let cannot =
            |error| refused(format!("cannot listen on port {wanted} for the browser: {error}"));
        let first = bind(ip, wanted).map_err(cannot)?;
        let port = first.local_addr().map_err(cannot)?.port();
        // A browser may take the name for either address.
        let second = url.domain().and_then(|_| bind(Ipv6Addr::LOCALHOST.into(), port).ok());
        _ = url.set_port(Some(port));
        let url = if wanted == 0 { url.into() } else { given.to_owned() };
        Ok(Self {
            url,
            listeners: [first].into_iter().chain(second).collect(),
            visitors: Vec::new(),
        })
    }

    /// A request that has arrived whole, if there is one. This does not wait.
    pub(super) fn poll(&mut self) -> Option<Visit> {
        let arrived =
            self.listeners.iter().filter_map(|it| fd::without_spawns(|| it.accept()).ok());
        let arrived = arrived.filter(|(stream, _)| stream.set_nonblocking(true).is_ok());
        self.visitors.extend(arrived.map(|(stream, _)| (stream, Vec::new())));
        self.visitors.drain(..self.visitors.len().saturating_sub(MAX_VISITORS));
        for index in (0..self.visitors.len()).rev() {
            let (stream, head) = &mut self.visitors[index];
            let read = (&*stream).take(MAX_REQUEST - head.len() as u64).read_to_end(head);
            let mut headers = [httparse::EMPTY_HEADER; 100];
            let mut request = httparse::Request::new(&mut headers);
            let target = match request.parse(head) {
                Ok(httparse::Status::Complete(_)) => request.path.map(str::to_owned),
                Ok(_) if read.is_err_and(|error| error.kind() == WouldBlock) => continue,
                _ => None,
            };
            let (stream, _) = self.visitors.remove(index);
            if let Some(target) = target {
                return Some(Visit { target, stream });
            }
        }
        None
    }
}

impl Visit {
    /// The text is short, so the socket takes it at once.
    pub(super) fn answer(mut self, status: &str, text: &str) {
        let headers = "Content-Type: text/plain\r\nCache-Control: no-store\r\nConnection: close";
        let length = text.len();
        let response =
            format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{text}");
        _ = self.stream.write_all(response.as_bytes());
    }
}

fn bind(ip: std::net::IpAddr, port: u16) -> io::Result<TcpListener> {
    let listener = fd::without_spawns(|| TcpListener::bind((ip, port)))?;
    listener.set_nonblocking(true).map(|()| listener)
}
