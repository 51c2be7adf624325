//! A loopback port that stays one test's own while its server is down.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::os::fd::OwnedFd;

use rustix::net::{self, AddressFamily, SocketType};

/// Bound but not listening: connections are refused until a server with `SO_REUSEADDR` listens.
pub struct Port {
    pub address: SocketAddr,
    _claim: OwnedFd,
}

impl Port {
    pub fn reserve() -> Self {
        let claim = net::socket(AddressFamily::INET, SocketType::STREAM, None).unwrap();
        net::sockopt::set_socket_reuseaddr(&claim, true).unwrap();
        net::bind(&claim, &SocketAddr::from((Ipv4Addr::LOCALHOST, 0))).unwrap();
        Self { address: net::getsockname(&claim).unwrap().try_into().unwrap(), _claim: claim }
    }

    pub fn is_served(&self) -> bool {
        TcpStream::connect(self.address).is_ok()
    }
}
