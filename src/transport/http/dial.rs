//! Opens a connection: directly or through a proxy, and with TLS where the URL asks for it.

use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::{Domain, SockRef, TcpKeepalive, Type};
use ureq::Error;
#[cfg(feature = "tls")]
use ureq::unversioned::transport::RustlsConnector;
use ureq::unversioned::transport::{
    ConnectProxyConnector, ConnectionDetails, Connector, Transport,
};

use super::socket::TcpTransport;
use crate::transport::fd;

/// A stream may rightly be silent for days, so only the kernel can tell that its peer is gone.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(30))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

/// Its clones share one parsed root store and one cache of TLS sessions.
#[derive(Clone, Debug, Default)]
pub(super) struct Dialer {
    #[cfg(feature = "tls")]
    tls: Arc<RustlsConnector>,
}

impl Connector for Dialer {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        _: Option<()>,
    ) -> Result<Option<Self::Out>, Error> {
        let is_proxied =
            details.config.proxy().is_some_and(|proxy| !proxy.is_no_proxy(details.uri));
        // For the way to the proxy, ureq comes back here without one.
        let plain: Self::Out =
            match ConnectProxyConnector::default().connect(details, None::<()>)? {
                Some(tunnel) => Box::new(tunnel),
                // ureq would go round a proxy that it cannot speak to.
                None if is_proxied => return Err(Error::InvalidProxyUrl),
                None => Box::new(TcpTransport::new(connect_to_any(details)?, details.config)),
            };
        #[cfg(feature = "tls")]
        return Ok(self.tls.connect(details, Some(plain))?.map(|it| Box::new(it) as Self::Out));
        #[cfg(not(feature = "tls"))]
        Ok(Some(plain))
    }
}

/// Each address but the last may take half of the time that is left.
fn connect_to_any(details: &ConnectionDetails<'_>) -> Result<Arc<TcpStream>, Error> {
    let (began, limit) =
        (Instant::now(), details.timeout.not_zero().map_or(Duration::MAX, |it| *it));
    let mut outcome = Err(Error::HostNotFound);
    for (index, address) in details.addrs.iter().enumerate() {
        let left = limit.saturating_sub(began.elapsed());
        outcome =
            open(details, *address, if index + 1 < details.addrs.len() { left / 2 } else { left });
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

fn open(
    details: &ConnectionDetails<'_>,
    address: SocketAddr,
    limit: Duration,
) -> Result<Arc<TcpStream>, Error> {
    let socket = fd::without_spawns(|| {
        socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)
    })?;
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEPALIVE)?;
    let stream = Arc::new(TcpStream::from(socket));
    // It fails once the exchange is cut. On Linux, a later cut also ends the wait to connect.
    let register = || (details.register_shutdown)(Arc::downgrade(&stream) as _);
    register()?;
    SockRef::from(&*stream).connect_timeout(&address.into(), limit)?;
    register()?;
    Ok(stream)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::thread;

    use ureq::unversioned::resolver::DefaultResolver;
    use ureq::{Agent, Proxy};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn agent(proxy: Option<String>, timeout: Duration) -> Agent {
        let proxy = proxy.map(|url| Proxy::new(&url).unwrap());
        let config = Agent::config_builder().proxy(proxy).timeout_global(Some(timeout));
        Agent::with_parts(config.build(), Dialer::default(), DefaultResolver::default())
    }

    fn listener() -> (TcpListener, SocketAddr) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        (listener, address)
    }

    #[test]
    fn an_http_proxy_is_asked_for_a_tunnel() {
        let ((proxy, at), (_server, target)) = (listener(), listener());
        let heard = thread::spawn(move || {
            let (stream, _) = proxy.accept().unwrap();
            let mut lines = BufReader::new(&stream).lines().map(Result::unwrap);
            ["200 OK", "204 No Content"].map(|status| {
                let head: Vec<_> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
                (&stream).write_all(format!("HTTP/1.1 {status}\r\n\r\n").as_bytes()).unwrap();
                head[0].clone()
            })
        });
        let agent = agent(Some(format!("http://{at}")), TIMEOUT);
        assert_eq!(agent.get(format!("http://{target}/a")).call().unwrap().status(), 204);
        assert_eq!(
            heard.join().unwrap(),
            [&format!("CONNECT {target} HTTP/1.1"), "GET /a HTTP/1.1"]
        );
    }

    #[test]
    fn a_socks_proxy_is_not_bypassed() {
        let ((_proxy, at), (_server, target)) = (listener(), listener());
        let agent = agent(Some(format!("socks5://{at}")), TIMEOUT);
        let outcome = agent.get(format!("http://{target}/")).call();
        assert!(matches!(outcome, Err(Error::InvalidProxyUrl)), "{outcome:?}");
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_cut_ends_the_wait_to_connect() {
        // With its backlog full, a listener leaves the next caller unanswered.
        let (server, address) = listener();
        SockRef::from(&server).listen(0).unwrap();
        let _backlog = TcpStream::connect(address).unwrap();
        let agent = agent(None, TIMEOUT * 10);
        let (own, (ended, has_ended)) = (agent.clone(), crossbeam_channel::bounded(1));
        thread::spawn(move || ended.send(own.get(format!("http://{address}/")).call().is_err()));

        let (syn_sent, began) = (format!(":{:04X} 02 ", address.port()), Instant::now());
        while !std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&syn_sent) {
            assert!(began.elapsed() < TIMEOUT, "nobody tried to connect");
            thread::sleep(Duration::from_millis(5));
        }
        agent.shutdown();
        assert_eq!(has_ended.recv_timeout(TIMEOUT), Ok(true));
    }
}
