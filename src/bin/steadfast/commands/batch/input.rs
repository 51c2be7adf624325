//! Cuts stdin into lines, in bounded memory.

use std::io::{self, BufRead, Read};
use std::thread;

use crossbeam_channel::Sender;
use serde_json::value::RawValue;

use super::oversize;

const BOM: &[u8] = "\u{feff}".as_bytes();

pub type Input = io::Result<InputLine>;

pub struct InputLine {
    /// Counted from 1, blank lines included.
    pub number: u64,
    /// Its text, or why it has none.
    pub text: Result<String, String>,
    /// The id of a line that is too long, if it stands near either end.
    pub oversize_id: Option<Box<RawValue>>,
}

/// The thread is not joined, since nothing can wake it from a read. It ends with the process.
pub fn spawn_reader(feed: Sender<Input>, limit: usize) -> io::Result<()> {
    let read = move || {
        if let Err(error) = read_lines(io::stdin().lock(), &feed, limit) {
            _ = feed.send(Err(error));
        }
    };
    thread::Builder::new().name("stdin".into()).spawn(read).map(drop)
}

fn read_lines(mut input: impl BufRead, feed: &Sender<Input>, limit: usize) -> io::Result<()> {
    let room = limit.saturating_add(BOM.len() + b"\r\n".len());
    for number in 1.. {
        let mut bytes = Vec::new();
        if input.by_ref().take(room as u64).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        let mut is_cut = bytes.len() == room && !bytes.ends_with(b"\n");
        // Any line may start with a byte order mark, if the input is several files joined.
        if bytes.starts_with(BOM) {
            bytes.drain(..BOM.len());
        }
        let mut oversize_id = None;
        let text = if is_cut || bytes.trim_ascii_end().len() > limit {
            let mut first = oversize::first_members(&bytes);
            oversize_id = first.remove("id").filter(|id| id.get() != "null");
            // Otherwise the refusal need not wait for the end of the line.
            if oversize_id.is_none() && !first.is_empty() {
                oversize_id = oversize::last_members(&bytes, &mut input)?.remove("id");
                is_cut = false;
            }
            Err(format!("longer than the limit of {limit} bytes (--max-message-size)"))
        } else if bytes.trim_ascii_end().is_empty() {
            continue;
        } else {
            bytes.truncate(bytes.trim_ascii_end().len());
            String::from_utf8(bytes).map_err(|error| {
                format!("not valid UTF-8 at byte {}", error.utf8_error().valid_up_to() + 1)
            })
        };
        if feed.send(Ok(InputLine { number, text, oversize_id })).is_err() {
            break;
        }
        if is_cut {
            input.skip_until(b'\n')?;
        }
    }
    Ok(())
}
