//! The sending end of a channel that is bounded in bytes as well as in messages.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};

const MAX_MESSAGES: usize = 1024;
/// A queue takes no more once it holds this much, so one message of any size still fits.
const MAX_BYTES: usize = 16 << 20;

pub(crate) struct Queue<T> {
    sender: Sender<T>,
    /// The size of each message that may still be in the channel, the oldest first.
    sizes: VecDeque<usize>,
    bytes: usize,
}

impl<T> Queue<T> {
    pub(crate) fn new() -> (Self, Receiver<T>) {
        let (sender, receiver) = bounded(MAX_MESSAGES);
        (Self { sender, sizes: VecDeque::new(), bytes: 0 }, receiver)
    }

    /// Whether a message of `size` bytes fits. The last place is kept for one of size zero.
    pub(crate) fn has_room(&mut self, size: usize) -> bool {
        let taken = self.sizes.len().saturating_sub(self.sender.len());
        self.bytes -= self.sizes.drain(..taken).sum::<usize>();
        self.sizes.len() < MAX_MESSAGES - 1 && (size == 0 || self.bytes < MAX_BYTES)
    }

    pub(crate) fn try_send(&mut self, message: T, size: usize) -> Result<(), TrySendError<T>> {
        if !self.has_room(size) && size > 0 {
            return Err(TrySendError::Full(message));
        }
        self.sender.try_send(message)?;
        self.sizes.push_back(size);
        self.bytes += size;
        Ok(())
    }
}
