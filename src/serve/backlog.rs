//! Bytes that wait for a host to read them: in memory up to a bound, and on disk beyond it.
//!
//! An answer cannot be dropped, since its call has run. Nor can its server be made to wait, since
//! other hosts may share it.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

const MAX_IN_MEMORY: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Backlog {
    parts: Vec<Part>,
    in_memory: usize,
}

enum Part {
    Memory(Vec<u8>),
    /// A file with no name, and how much of it counts. A failed write may have left more.
    Disk(File, u64),
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// If the disk does not take the bytes, they stay in memory rather than being lost.
    pub(super) fn push(&mut self, bytes: Vec<u8>) {
        let fits = self.in_memory + bytes.len() <= MAX_IN_MEMORY;
        if !fits && !matches!(self.parts.last(), Some(Part::Disk(..))) {
            self.parts.extend(tempfile::tempfile().map(|file| Part::Disk(file, 0)));
        }
        if let Some(Part::Disk(file, length)) = self.parts.last_mut()
            && file.write_all(&bytes).is_ok()
        {
            *length += bytes.len() as u64;
        } else {
            // Or a full disk would cost a descriptor for each message.
            self.parts.pop_if(|part| matches!(part, Part::Disk(_, 0)));
            self.in_memory += bytes.len();
            self.parts.push(Part::Memory(bytes));
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        for part in other.parts {
            match part {
                Part::Memory(bytes) => self.push(bytes),
                disk => self.parts.push(disk),
            }
        }
    }

    pub(super) fn write_to(self, stream: &mut dyn Write) -> io::Result<()> {
        self.parts.into_iter().try_for_each(|part| match part {
            Part::Memory(bytes) => stream.write_all(&bytes),
            Part::Disk(mut file, length) => {
                file.rewind()?;
                io::copy(&mut file.take(length), stream).map(drop)
            }
        })
    }
}
