//! Opens a connection: directly or through a proxy, and with TLS where the URL asks for it.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use ureq_proto::parser::try_parse_response;

use super::socket::{Stream, Tcp, TcpIo};
use super::{Address, Control, Network, transient};
use crate::error::Fault;
use crate::transport::fd;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A stream may rightly be silent for days, so only the kernel can tell that its peer is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);
const MAX_TUNNEL_HEAD: usize = 16 << 10;

/// Its connections share one root store and one cache of TLS sessions.
pub(crate) struct Dialer {
    network: Network,
    #[cfg(feature = "tls")]
    tls: super::tls::Tls,
}

pub(crate) struct Dialed {
    pub(crate) stream: Stream,
    pub(crate) tcp: Arc<Tcp>,
    /// The proxy that is to forward each request, if there is one and no tunnel.
    pub(super) forwarder: Option<Address>,
}

/// What a connection is for.
#[derive(Clone, Copy)]
pub(crate) struct Route<'a> {
    pub(crate) address: &'a Address,
    /// Whether the client certificate may be shown there.
    pub(crate) is_ours: bool,
    /// Whether it needs a tunnel through a proxy even without TLS.
    pub(crate) is_raw: bool,
}

impl Dialer {
    pub(crate) fn new(network: Network) -> Result<Arc<Self>, Fault> {
        Ok(Arc::new(Self {
            #[cfg(feature = "tls")]
            tls: super::tls::Tls::new(&network)?,
            network,
        }))
    }

    /// The connection's own deadline is then that for connecting.
    pub(crate) fn connect(
        &self,
        route: Route<'_>,
        control: &Control,
        deadline: Option<Instant>,
    ) -> Result<Dialed, Fault> {
        let proxy = self.network.proxies.choose(route.address);
        let proxy = proxy.map_err(|why| Fault::lost(why).permanent())?;
        let limit = Instant::now() + CONNECT_TIMEOUT;
        let open = || {
            let first = proxy.as_ref().unwrap_or(route.address);
            let tcp = connect_to_any(first, control, deadline.unwrap_or(limit).min(limit))?;
            let stream = Box::new(TcpIo::new(tcp.clone()));
            let mut stream = self.secure(stream, first, route.is_ours && proxy.is_none())?;
            let mut forwarder = proxy.clone();
            if let Some(proxy) = forwarder.take_if(|_| route.address.is_secure() || route.is_raw) {
                tunnel(&mut stream, &proxy, route.address)?;
                stream = self.secure(stream, route.address, route.is_ours)?;
            }
            Ok(Dialed { stream, tcp, forwarder })
        };
        open().map_err(|error| match &proxy {
            Some(proxy) => failure(&format!("connecting through {}", proxy.origin()), error),
            None => failure("connecting", error),
        })
    }

    #[cfg_attr(not(feature = "tls"), allow(unused_variables))]
    fn secure(&self, plain: Stream, address: &Address, is_ours: bool) -> io::Result<Stream> {
        #[cfg(feature = "tls")]
        if address.is_secure() {
            return self.tls.wrap(&self.network, plain, address, is_ours);
        }
        Ok(plain)
    }
}

pub(super) fn failure(what: &str, error: io::Error) -> Fault {
    #[cfg(feature = "tls")]
    if let Some(objection) = super::tls::objection(&error) {
        return Fault::lost(objection).permanent().with_source(error);
    }
    transient(format!("{what} failed: {error}")).with_source(error)
}

/// The value of `Proxy-Authorization`, if the proxy's URL has a user.
pub(super) fn proxy_credentials(proxy: &Address) -> Option<String> {
    proxy.userinfo().map(|userinfo| format!("Basic {}", BASE64_STANDARD.encode(userinfo)))
}

fn tunnel(stream: &mut Stream, proxy: &Address, target: &Address) -> io::Result<()> {
    let (_, place) = target.origin().split_once("://").unwrap_or_default();
    let credentials = proxy_credentials(proxy).map(|it| format!("Proxy-Authorization: {it}\r\n"));
    let credentials = credentials.unwrap_or_default();
    let request = format!("CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n{credentials}\r\n");
    stream.write_all(request.as_bytes())?;
    // The server speaks second, so nothing follows the proxy's answer.
    let (mut head, mut length) = (vec![0; MAX_TUNNEL_HEAD], 0);
    loop {
        match stream.read(&mut head[length..])? {
            0 => return Err(io::Error::other("the proxy gave no answer")),
            more => length += more,
        }
        match try_parse_response::<64>(&head[..length]).map_err(io::Error::other)? {
            Some((_, answer)) if answer.status().is_success() => return Ok(()),
            Some((_, answer)) => {
                return Err(io::Error::other(format!("the proxy answered {}", answer.status())));
            }
            None => {}
        }
    }
}

/// Each address but the last may take half of the time that is left.
fn connect_to_any(to: &Address, control: &Control, deadline: Instant) -> io::Result<Arc<Tcp>> {
    let mut addresses = (to.host(), to.port()).to_socket_addrs()?;
    let mut outcome = Err(io::Error::other("the host has no address"));
    while let (Err(_), Some(address)) = (&outcome, addresses.next()) {
        let left = deadline.saturating_duration_since(Instant::now());
        outcome =
            open(address, control, deadline, if addresses.len() > 0 { left / 2 } else { left });
    }
    outcome
}

fn open(
    address: SocketAddr,
    control: &Control,
    deadline: Instant,
    limit: Duration,
) -> io::Result<Arc<Tcp>> {
    let domain = Domain::for_address(address);
    let socket = fd::without_spawns(|| socket2::Socket::new(domain, Type::STREAM, None))?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    let tcp = Tcp::new(socket.into(), deadline);
    control.hold(&tcp)?;
    SockRef::from(&tcp.stream).connect_timeout(&address.into(), limit)?;
    tcp.stream.set_nonblocking(true)?;
    // A cut just before the attempt began has had no effect.
    control.hold(&tcp).map(|()| tcp)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::thread;

    use super::*;

    #[test]
    fn a_cut_ends_the_wait_to_connect() {
        const TIMEOUT: Duration = Duration::from_secs(60);
        // With its backlog full, a listener leaves the next caller unanswered.
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, began) = (server.local_addr().unwrap(), Instant::now());
        SockRef::from(&server).listen(0).unwrap();
        let _backlog = TcpStream::connect(address).unwrap();
        let (control, (ended, has_ended)) =
            (Arc::<Control>::default(), crossbeam_channel::bounded(1));
        let own = control.clone();
        thread::spawn(move || ended.send(open(address, &own, began, TIMEOUT * 10).is_err()));

        let syn_sent = format!(":{:04X} 02 ", address.port());
        while !std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&syn_sent) {
            assert!(began.elapsed() < TIMEOUT, "nobody tried to connect");
            thread::sleep(Duration::from_millis(5));
        }
        control.cut();
        assert_eq!(has_ended.recv_timeout(TIMEOUT), Ok(true));
    }
}
