//! Writes that raise no SIGPIPE on Linux. A host may have restored its default, which is to die.

use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{SigSet, SigmaskHow, Signal, raise};
use rustix::io::{Errno, ReadWriteFlags, pwritev2};

/// `RWF_NOSIGNAL`, which rustix does not name. It saves two system calls of three.
const NO_SIGNAL: ReadWriteFlags = ReadWriteFlags::from_bits_retain(0x100);
const NO_OFFSET: u64 = u64::MAX;

pub(super) fn write_without_sigpipe(fd: BorrowedFd<'_>, bytes: &[u8]) -> Result<usize, Errno> {
    static IS_REFUSED: AtomicBool = AtomicBool::new(false);

    if !IS_REFUSED.load(Relaxed) {
        match pwritev2(fd, &[IoSlice::new(bytes)], NO_OFFSET, NO_SIGNAL) {
            // An older kernel, or a sandbox's filter. Nothing was written.
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL | Errno::PERM | Errno::ACCESS) => {
                IS_REFUSED.store(true, Relaxed);
            }
            written => return written,
        }
    }
    write_masked(fd, bytes)
}

/// The signal is sent to the writing thread, so it is blocked there and then taken off the queue.
fn write_masked(fd: BorrowedFd<'_>, bytes: &[u8]) -> Result<usize, Errno> {
    let sigpipe = SigSet::from(Signal::SIGPIPE);
    let mask = sigpipe.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(|_| Errno::INVAL)?;
    let written = rustix::io::write(fd, bytes);
    // Raising it once more is absorbed by the pending one, and ensures that `wait` cannot block.
    if written == Err(Errno::PIPE) && raise(Signal::SIGPIPE).is_ok() {
        _ = sigpipe.wait();
    }
    _ = mask.thread_set_mask();
    written
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn neither_way_raises_the_signal_that_a_plain_write_does() {
        let raised = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(signal_hook::consts::SIGPIPE, raised.clone()).unwrap();
        let (socket, _peer) = std::os::unix::net::UnixStream::pair().unwrap();
        let ways = [write_without_sigpipe, write_masked];
        assert_eq!(ways.map(|write| write(socket.as_fd(), b"ab")), [Ok(2); 2]);
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(ways.map(|write| write(socket.as_fd(), b"ab")), [Err(Errno::PIPE); 2]);
        assert!(!raised.load(Relaxed));
        assert_eq!(rustix::io::write(&socket, b"ab"), Err(Errno::PIPE));
        assert!(raised.load(Relaxed));
    }
}
