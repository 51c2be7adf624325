//! The end of what a server wrote to stderr, which is often the only account of why it died.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::sync::Mutex;

const TAIL: usize = 8 * 1024;

#[derive(Default)]
pub(crate) struct Stderr(Mutex<Buffers>);

#[derive(Default)]
struct Buffers {
    tail: VecDeque<u8>,
    line: Vec<u8>,
}

impl Stderr {
    /// Returns the lines that `bytes` complete. A line longer than the tail comes in parts.
    pub(crate) fn push(&self, bytes: &[u8]) -> Vec<String> {
        let Buffers { tail, line } = &mut *self.0.lock();
        tail.extend(&bytes[bytes.len().saturating_sub(TAIL)..]);
        tail.drain(..tail.len().saturating_sub(TAIL));

        let mut lines = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n').flat_map(|part| part.chunks(TAIL))
        {
            line.extend_from_slice(part);
            if line.ends_with(b"\n") || line.len() >= TAIL {
                lines.extend(text(&std::mem::take(line)));
            }
        }
        lines
    }

    /// The last line, if it never got its newline.
    pub(crate) fn unfinished_line(&self) -> Option<String> {
        text(&std::mem::take(&mut self.0.lock().line))
    }

    pub(crate) fn tail(&self) -> Option<Arc<str>> {
        text(self.0.lock().tail.make_contiguous()).map(Arc::from)
    }
}

fn text(bytes: &[u8]) -> Option<String> {
    let bytes = bytes.trim_ascii_end();
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}
