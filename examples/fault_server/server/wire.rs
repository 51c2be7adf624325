//! The writing side of one connection, and the ways to break it.

use std::fs::File;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use rustix::net::{Shutdown, shutdown};

pub struct Wire {
    /// `None` is stdio.
    socket: Option<File>,
    writing: Mutex<()>,
}

impl Wire {
    pub fn stdio() -> Self {
        Self { socket: None, writing: Mutex::new(()) }
    }

    pub fn socket(socket: File) -> Self {
        Self { socket: Some(socket), ..Self::stdio() }
    }

    /// Writes the bytes in one piece and says whether that worked. Failure is not fatal: a server
    /// that nobody hears can still execute what it was sent.
    pub fn send(&self, bytes: impl AsRef<[u8]>) -> bool {
        let _turn = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let write = |to: &mut dyn Write| to.write_all(bytes.as_ref()).and_then(|()| to.flush());
        match self.socket.as_ref() {
            Some(mut socket) => write(&mut socket).is_ok(),
            None => write(&mut io::stdout()).is_ok(),
        }
    }

    pub fn close_input(&self) {
        // Either call fails only if the peer has already gone.
        let _ = match &self.socket {
            Some(socket) => shutdown(socket, Shutdown::Read),
            None => rustix::stdio::dup2_stdin(null()),
        };
    }

    pub fn close_output(&self) {
        let _ = match &self.socket {
            Some(socket) => shutdown(socket, Shutdown::Write),
            None => rustix::stdio::dup2_stdout(null()),
        };
    }
}

pub fn null() -> File {
    File::options().read(true).write(true).open("/dev/null").expect("/dev/null opens")
}

/// Unlike `eprint!`, this does not panic when nobody reads stderr.
pub fn to_stderr(bytes: &[u8]) {
    let _ = io::stderr().write_all(bytes);
}
