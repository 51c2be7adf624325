//! Calls that run at most once for each key, across threads, processes and crashes of the caller.
//!
//! A [`Journal`] syncs a call's intent to disk before its first byte is sent, and its outcome
//! afterwards. A later call with the same key gets the stored answer.
//!
//! ```
//! # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
//! # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("calls.db");
//! use serde_json::json;
//! use steadfast::journal::Journal;
//!
//! let journal = Journal::open(path)?;
//! for _ in 0..2 {
//!     let sum = journal.call_tool(&client, "order-17", "add", json!({ "a": 2, "b": 3 }))?;
//!     assert_eq!(sum.text(), "5");
//! }
//! assert_eq!(client.counters().calls, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/journal.md` has the details, and the format of the file.

mod answer;
mod call;
mod digest;
mod file;
pub(crate) mod key;
mod owners;
pub(crate) mod store;
mod writer;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::error::{Delivery, Error, ErrorKind, Fault};
use crate::sync::Deadline;
pub use key::KeyState;
use store::Store;
use writer::Writer;

/// How long the journal's own operations wait for the file.
const TIMEOUT: Duration = Duration::from_secs(30);

/// One file of keys, and what became of the call of each. Clones share it.
#[derive(Clone)]
pub struct Journal {
    path: Arc<Path>,
    writer: Arc<Writer>,
}

/// One key of a journal.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// The caller's name for the call.
    pub key: String,
    /// The name of the server, if it was given one.
    pub server: Option<String>,
    /// The tool that was called.
    pub tool: String,
    /// What became of the call.
    pub state: KeyState,
    /// When that last changed.
    pub updated: SystemTime,
    /// The task that the call became.
    pub task_id: Option<String>,
    /// What the server was given as the call's idempotency argument, if the journal chose it.
    pub idempotency_key: Option<String>,
}

/// What somebody has found out about a call whose outcome was unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resolution {
    /// It took effect. A call with its key gets a result that says only that.
    Ran,
    /// It did not, and no longer can. The next call with its key runs.
    NotRun,
}

impl Journal {
    /// Opens the file, or creates it with mode 600. One that is damaged, is no journal or is of a
    /// later version is left as it is, and fails as [`ErrorKind::InvalidInput`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        // The working directory may change.
        let path = path.as_ref();
        let path: Arc<Path> = std::path::absolute(path).unwrap_or_else(|_| path.into()).into();
        match Store::open(&path).and_then(Writer::spawn) {
            Ok(writer) => Ok(Self { path, writer: Arc::new(writer) }),
            Err(fault) => Err(failed(&path, "open", fault)),
        }
    }

    /// What is known of one key.
    pub fn entry(&self, key: &str) -> Result<Option<Entry>, Error> {
        let key = key.to_owned();
        self.run("read", move |store| store.entry(&key))
    }

    /// All keys, in the order of their first use. They are read a page at a time.
    pub fn entries(&self) -> impl Iterator<Item = Result<Entry, Error>> + '_ {
        let mut after = Some(0);
        let pages = std::iter::from_fn(move || {
            let from = after.take()?;
            Some(match self.run("list", move |store| store.page(from)) {
                Ok(page) => {
                    after = page.last().map(|(row, _)| *row);
                    page.into_iter().map(|(_, entry)| Ok(entry)).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    /// Settles a key whose outcome is unknown. Any other is refused as [`ErrorKind::InvalidInput`].
    pub fn resolve(&self, key: &str, resolution: Resolution) -> Result<(), Error> {
        let owned = key.to_owned();
        let why = match self.run("resolve", move |store| store.resolve(&owned, resolution))? {
            Some(KeyState::Unknown) => return Ok(()),
            Some(KeyState::Running) => "is still running",
            Some(KeyState::Answered) => "already has its answer",
            Some(KeyState::NotSent) => "is known not to have run",
            None => "is not in the journal",
        };
        let fault = Fault::new(ErrorKind::InvalidInput, format!("the key {key:?} {why}"));
        Err(failed(&self.path, "resolve", fault))
    }

    /// Removes the keys that were answered or not sent at least this long ago, and returns how
    /// many. A call with such a key then runs again. A running or unknown key is never removed.
    pub fn prune(&self, older_than: Duration) -> Result<u64, Error> {
        let before = SystemTime::now().checked_sub(older_than).unwrap_or(SystemTime::UNIX_EPOCH);
        let (mut removed, mut after) = (0, Some(0));
        // In parts, so that calls get their turns at the file.
        while let Some(from) = after {
            let (count, next) = self.run("prune", move |store| store.prune(from, before))?;
            (removed, after) = (removed + count, next);
        }
        Ok(removed)
    }

    fn run<T: Send + 'static>(
        &self,
        operation: &str,
        job: impl Fn(&Store) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let deadline = Deadline::at(Instant::now() + TIMEOUT);
        self.writer.run(&deadline, job).map_err(|fault| failed(&self.path, operation, fault))
    }
}

fn failed(path: &Path, operation: &str, fault: Fault) -> Error {
    Error::new(&path.display().to_string(), operation, Delivery::NotSent, fault)
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Journal").field(&self.path).finish()
    }
}
