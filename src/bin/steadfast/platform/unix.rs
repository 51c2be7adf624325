//! Signals and standard streams on Unix.

use std::io::{self, PipeReader, Read};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Catches Ctrl-C and TERM from now on, and yields at each.
pub fn interrupts() -> io::Result<impl Iterator + Send> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    Ok(std::iter::from_fn(move || signals.forever().next()))
}

/// Whether stdout is known to have lost its reader.
pub fn stdout_is_closed() -> bool {
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Standard input, which also ends when the second value is dropped.
pub fn stoppable_stdin() -> io::Result<(impl Read + Send, impl Sized)> {
    io::pipe().map(|(stopped, stop)| (Stdin { stopped }, stop))
}

struct Stdin {
    stopped: PipeReader,
}

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        let mut watched =
            [PollFd::new(&self.stopped, PollFlags::IN), PollFd::new(&stdin, PollFlags::IN)];
        poll(&mut watched, None)?;
        if watched[0].revents().is_empty() { Ok(rustix::io::read(&stdin, buffer)?) } else { Ok(0) }
    }
}
