//! Connecting without blocking, so that the deadline and a shutdown are both heeded.

use std::io;
use std::net::ToSocketAddrs;
use std::time::Instant;

use rustix::fd::{AsFd, OwnedFd};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::addr::SocketAddrArg;
use rustix::net::{self, AddressFamily, sockopt};

use super::platform;
use crate::transport::{Inbox, fd};

/// Tries each of the name's addresses in turn.
pub(super) fn tcp(name: &str, inbox: &Inbox) -> io::Result<OwnedFd> {
    let addresses: Vec<_> = name.to_socket_addrs()?.collect();
    let mut outcome = Err(io::Error::other("the name has no address"));
    for (tried, address) in addresses.iter().enumerate() {
        outcome = outcome.or_else(|_| {
            let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
            let socket = platform::open(family)?;
            // macOS refuses this on a connection that has already been reset.
            sockopt::set_tcp_nodelay(&socket, true)?;
            // Each address gets a share of the time, so that a silent one cannot use it all up.
            let now = Instant::now();
            let left = inbox.start_deadline().saturating_duration_since(now);
            let share = left / u32::try_from(addresses.len() - tried).unwrap_or(u32::MAX);
            connect(&socket, address, now + share, inbox).map(|()| socket)
        });
    }
    outcome
}

#[cfg(unix)]
pub(super) fn unix(path: &std::path::Path, inbox: &Inbox) -> io::Result<OwnedFd> {
    let address = net::SocketAddrUnix::new(path)?;
    let socket = platform::open(AddressFamily::UNIX)?;
    loop {
        match connect(&socket, &address, inbox.start_deadline(), inbox) {
            // The listener's queue is full, and there is no event for its emptying.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                std::thread::sleep(fd::POLL_INTERVAL);
            }
            connected => return connected.map(|()| socket),
        }
    }
}

fn connect(
    socket: &OwnedFd,
    address: &impl SocketAddrArg,
    deadline: Instant,
    inbox: &Inbox,
) -> io::Result<()> {
    let still_wanted = || match inbox.is_closed() || Instant::now() >= deadline {
        true => Err(io::Error::from(io::ErrorKind::TimedOut)),
        false => Ok(()),
    };
    still_wanted()?;
    ioctl_fionbio(socket, true)?;
    match net::connect(socket, address) {
        Err(platform::CONNECTING | Errno::INTR) => {}
        settled => return Ok(settled?),
    }
    loop {
        let settled = fd::await_writable(socket.as_fd(), deadline);
        // Asked each time, since `poll` on Windows before 2020 does not report a refusal.
        sockopt::socket_error(socket)??;
        if settled {
            return Ok(());
        }
        still_wanted()?;
    }
}
