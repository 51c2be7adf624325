//! The ledger that verdicts are compared with: one line per entry, `KIND PID DETAIL`.
//!
//! Each entry is one `O_APPEND` write, made before the reply that it explains. Processes can
//! therefore share a journal, and a kill loses nothing. This file depends on no other, so that
//! readers can include it alone.

#![allow(dead_code, reason = "a program may only write, or only read")]

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// What happened. Each variant names the detail that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A server process began. No detail.
    Start,
    /// It left a process behind, whose pid the entry has. No detail.
    Grandchild,
    /// It listens on this address.
    Listen,
    /// It read a request or notification with this method.
    Method,
    /// It executed a call: `TOOL KEY`.
    Run,
    /// The call with this key set off its fault.
    Fault,
    /// It read a cancel notice for this request id, as JSON.
    Cancel,
    /// Its ping with this id was answered.
    Pong,
    /// It had this many calls in flight, more than ever before.
    Peak,
    /// It closed `input` or `output`.
    Closed,
}

impl Kind {
    fn word(self) -> String {
        format!("{self:?} ").to_ascii_lowercase()
    }
}

/// One line of the journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The process that wrote it.
    pub pid: i32,
    /// As its [`Kind`] describes, with any newline written as `\n`.
    pub detail: String,
}

/// The writing end.
pub struct Journal(File);

impl Journal {
    /// Opens or creates the journal.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().create(true).append(true).open(path);
        file.map(Self).map_err(|error| io::Error::other(format!("{}: {error}", path.display())))
    }

    /// Appends an entry, or aborts: a journal with a gap would vouch for a false verdict.
    pub fn record(&self, kind: Kind, detail: &str) {
        let line = format!("{}{} {}\n", kind.word(), std::process::id(), one_line(detail));
        if !(&self.0).write(line.as_bytes()).is_ok_and(|written| written == line.len()) {
            eprintln!("fault server: cannot append to the journal");
            std::process::abort();
        }
    }
}

/// The entries of one kind, oldest first. A journal that does not exist yet has none.
pub fn read(path: &Path, kind: Kind) -> Vec<Entry> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
        other => other.expect("the journal is readable"),
    };
    let word = kind.word();
    let parse = |line: &str| {
        // A reader can see the first part of a write that is still under way.
        let (pid, detail) = line.strip_prefix(&word)?.strip_suffix('\n')?.split_once(' ')?;
        Some(Entry { pid: pid.parse().ok()?, detail: detail.into() })
    };
    String::from_utf8_lossy(&bytes).split_inclusive('\n').filter_map(parse).collect()
}

/// How many entries have this kind and detail.
pub fn count(path: &Path, kind: Kind, detail: &str) -> usize {
    let detail = one_line(detail);
    read(path, kind).iter().filter(|entry| entry.detail == detail).count()
}

/// How often any tool was executed with this key.
pub fn runs(path: &Path, key: &str) -> usize {
    let key = one_line(key);
    let has_key = |run: &&Entry| run.detail.split_once(' ').is_some_and(|(_, ran)| ran == key);
    read(path, Kind::Run).iter().filter(has_key).count()
}

fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}
