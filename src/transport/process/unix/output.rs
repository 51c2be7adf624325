//! The thread that reads a server's stdout and stderr.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};

use crate::transport::{Fault, Inbox, fd};

/// Dropping it makes the descriptor that came with it readable.
pub(super) struct Finish(Arc<OwnedFd>);

impl Finish {
    /// An eventfd is one descriptor, where a pipe is two.
    #[cfg(target_os = "linux")]
    pub(super) fn new() -> io::Result<(Arc<OwnedFd>, Self)> {
        let event = Arc::new(rustix::event::eventfd(0, rustix::event::EventfdFlags::CLOEXEC)?);
        Ok((event.clone(), Self(event)))
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn new() -> io::Result<(Arc<OwnedFd>, Self)> {
        let (reader, writer) = fd::without_spawns(io::pipe)?;
        Ok((Arc::new(reader.into()), Self(Arc::new(writer.into()))))
    }
}

impl Drop for Finish {
    fn drop(&mut self) {
        // A pipe needs only to be closed.
        if cfg!(target_os = "linux") {
            _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
        }
    }
}

/// Reads until both pipes have ended, or until `finish` is readable. It needs the
/// second way out because a process that left the group can hold the pipes open for ever.
pub(super) fn read(
    stdout: &OwnedFd,
    stderr: &OwnedFd,
    finish: &OwnedFd,
    inbox: &Inbox,
    role: &str,
    mut messages: impl FnMut(&[u8]),
) {
    let mut buffer = vec![0; fd::READ_BUFFER];
    let mut diagnostics = |bytes: &[u8]| inbox.stderr(bytes);
    let mut watched = [
        PollFd::new(stdout, PollFlags::IN),
        PollFd::new(finish, PollFlags::IN),
        PollFd::new(stderr, PollFlags::IN),
    ];
    // A pipe that has ended is always ready, so it is cut off its end of the array.
    let mut open = 0..watched.len();
    while open.len() > 1 {
        watched.iter_mut().for_each(PollFd::clear_revents);
        _ = poll(&mut watched[open.clone()], None);
        let [on_stdout, finished, on_stderr] =
            watched.each_ref().map(|pipe| !pipe.revents().is_empty());
        if finished {
            fd::drain(stdout, &mut buffer, &mut messages);
            fd::drain(stderr, &mut buffer, &mut diagnostics);
            return;
        }
        if on_stderr && !matches!(fd::read_some(stderr, &mut buffer, &mut diagnostics), Ok(Some(_)))
        {
            open.end -= 1;
        }
        if on_stdout && !matches!(fd::read_some(stdout, &mut buffer, &mut messages), Ok(Some(_))) {
            open.start += 1;
            inbox.fail_connection(Fault::lost(format!("the {role} closed its output")));
        }
    }
}
