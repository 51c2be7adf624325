//! Writes to stderr from a thread of its own, so that a full or slow one holds up nothing else.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Beyond this the oldest text is dropped, so that the last words, such as an error, are kept.
const MAX_BYTES: usize = 4 << 20;
/// How long a write is waited for, so that it keeps its place among what goes to stdout.
const WRITE_TIMEOUT: Duration = Duration::from_millis(50);
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

static BACKLOG: Mutex<Backlog> =
    Mutex::new(Backlog { texts: VecDeque::new(), bytes: 0, dropped: 0, writer: Writer::Absent });
static CHANGED: Condvar = Condvar::new();

struct Backlog {
    texts: VecDeque<String>,
    bytes: usize,
    dropped: usize,
    writer: Writer,
}

#[derive(PartialEq)]
enum Writer {
    Absent,
    Idle,
    Busy,
}

pub fn write(text: &str) {
    let mut backlog = BACKLOG.lock();
    // The thread is not joined, since nothing can wake it from a write. It ends with the process.
    if backlog.writer == Writer::Absent
        && thread::Builder::new().name("stderr".into()).spawn(run).is_err()
    {
        drop(backlog);
        _ = io::stderr().write_all(text.as_bytes());
        return;
    }
    while backlog.bytes > MAX_BYTES
        && let Some(oldest) = backlog.texts.pop_front()
    {
        backlog.bytes -= oldest.len();
        backlog.dropped += 1;
    }
    backlog.bytes += text.len();
    backlog.texts.push_back(text.to_owned());
    // If the writer is behind already, waiting would slow this thread to the reader's pace.
    if std::mem::replace(&mut backlog.writer, Writer::Busy) != Writer::Busy {
        CHANGED.notify_all();
        CHANGED.wait_while_for(&mut backlog, |it| it.writer == Writer::Busy, WRITE_TIMEOUT);
    }
}

/// Gives what is left a last chance to be written.
pub fn finish() {
    CHANGED.wait_while_for(&mut BACKLOG.lock(), |it| it.writer == Writer::Busy, EXIT_TIMEOUT);
}

fn run() {
    let mut backlog = BACKLOG.lock();
    loop {
        CHANGED.wait_while(&mut backlog, |it| it.texts.is_empty());
        let mut all = match std::mem::take(&mut backlog.dropped) {
            0 => String::new(),
            lines => super::message_line(&format!("left out {lines} lines, as stderr was full")),
        };
        all.extend(backlog.texts.drain(..));
        backlog.bytes = 0;
        parking_lot::MutexGuard::unlocked(&mut backlog, || {
            _ = io::stderr().write_all(all.as_bytes())
        });
        if backlog.texts.is_empty() {
            backlog.writer = Writer::Idle;
            CHANGED.notify_all();
        }
    }
}
