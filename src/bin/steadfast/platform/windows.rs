//! Signals and standard streams on Windows.

use std::io::{self, Cursor, Read};
use std::thread;

use crossbeam_channel::{Receiver, bounded, select};

/// Catches Ctrl-C and Ctrl-Break from now on, and yields at each.
pub fn interrupts() -> io::Result<impl Iterator + Send> {
    let (pressed, presses) = bounded(1);
    ctrlc::set_handler(move || _ = pressed.try_send(())).map_err(io::Error::other)?;
    Ok(presses.into_iter())
}

/// Whether stdout is known to have lost its reader. Here only a write can show that.
pub fn stdout_is_closed() -> bool {
    false
}

/// Standard input, which also ends when the second value is dropped. A read cannot be called off,
/// so it happens on a thread that ends with the process.
pub fn stoppable_stdin() -> io::Result<(impl Read + Send, impl Sized)> {
    let ((stop, stopped), (read, chunks)) = (bounded(0), bounded(0));
    thread::Builder::new().name("stdin".into()).spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        let mut next = || io::stdin().read(&mut buffer).map(|length| buffer[..length].to_vec());
        while read.send(next()).is_ok() {}
    })?;
    Ok((Stdin { chunk: Cursor::default(), chunks, stopped }, stop))
}

struct Stdin {
    chunk: Cursor<Vec<u8>>,
    chunks: Receiver<io::Result<Vec<u8>>>,
    stopped: Receiver<()>,
}

impl Read for Stdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = select! {
                recv(self.stopped) -> _ => return Ok(0),
                recv(self.chunks) -> chunk => Cursor::new(chunk.map_err(io::Error::other)??),
            };
        }
        self.chunk.read(buffer)
    }
}
