//! What differs between Linux and the BSDs, macOS among them.

#[cfg_attr(any(target_os = "linux", target_os = "android"), path = "linux.rs")]
#[cfg_attr(not(any(target_os = "linux", target_os = "android")), path = "bsd.rs")]
mod imp;

use std::io;
use std::os::unix::net::UnixStream;

pub(super) use imp::{connect, watch_directory};

/// Asks the kernel who is at the other end, and refuses every other user, even root.
pub(super) fn check_peer(socket: &UnixStream) -> io::Result<()> {
    match imp::peer_user(socket)? {
        user if user == rustix::process::geteuid().as_raw() => Ok(()),
        user => {
            let why = format!("the other end of the socket belongs to user {user}");
            Err(io::Error::new(io::ErrorKind::PermissionDenied, why))
        }
    }
}
