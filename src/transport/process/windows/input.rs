//! The server's stdin, behind a thread, since a write to it blocks and cannot be called off.
//!
//! The thread is a buffer of one message in front of the pipe's own. A message that it has taken
//! counts as written, and may be read at any later time. One that it has not taken never will be.

use std::io::Write;
use std::process::ChildStdin;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;

use crate::transport::worker::{self, Worker};
use crate::transport::{Fault, Inbox, SendError, fd};

/// The kernel keeps its own copy of a pending write.
const CHUNK: usize = 64 * 1024;

pub(super) struct Input {
    frames: Mutex<Option<Sender<Vec<u8>>>>,
    writer: Worker,
}

impl Input {
    pub(super) fn spawn(
        mut stdin: ChildStdin,
        inbox: &Inbox,
        role: &'static str,
    ) -> Result<Self, Fault> {
        let (frames, queue) = bounded::<Vec<u8>>(0);
        let writer = Worker::spawn("writer", inbox, move |inbox| {
            let mut write =
                |frame: Vec<u8>| frame.chunks(CHUNK).try_for_each(|c| stdin.write_all(c));
            if let Err(error) = queue.iter().try_for_each(&mut write) {
                inbox.fail_connection(fd::lost(&format!("cannot write to the {role}"), error));
            }
        })?;
        Ok(Self { frames: Mutex::new(Some(frames)), writer })
    }

    pub(super) fn write(
        &self,
        frame: &[u8],
        abandoned: &dyn Fn() -> bool,
    ) -> Result<usize, SendError> {
        let frames = self.frames.lock().clone().ok_or(SendError::Abandoned)?;
        worker::hand_over(&frames, frame.to_vec(), abandoned).map(|()| frame.len())
    }

    /// The pipe is closed once the message in hand is out.
    pub(super) fn close(&self, within: Duration) {
        self.frames.lock().take();
        self.writer.join(within);
    }
}
