//! The states of a key, and every change between them. Each runs in a transaction that has the
//! write lock, so of all threads and processes only one can claim a key.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, params};

use super::file::{self, failure, unusable};
use super::owners::Owners;
use super::{Entry, KeyState, Resolution, answer};
use crate::error::Fault;
use crate::mcp::new_key;

/// The rows that one transaction lists or prunes.
const PAGE: i64 = 2000;

pub(crate) struct Store {
    database: Connection,
    owners: Owners,
}

/// A call that wants to run.
#[derive(Clone)]
pub(crate) struct Intent {
    pub(crate) key: String,
    pub(crate) server: Option<String>,
    pub(crate) tool: String,
    pub(crate) digest: [u8; 32],
    /// Tells this call's claim from any other on the key.
    pub(crate) run: i64,
    /// The argument by which the server drops repeats.
    pub(crate) idempotency_argument: Option<String>,
    /// Whether the call has no value of its own for that.
    pub(crate) needs_key: bool,
    /// Whether the tool may run twice in any case.
    pub(crate) is_idempotent: bool,
    /// False if the call's options forbid a replay.
    pub(crate) may_replay: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Claim {
    /// The key is this call's until it [finishes](Store::finish).
    Granted(Grant),
    /// A living process has it.
    Busy,
    Answered(String),
    /// An earlier call may have run, and this one must not.
    Unresolved,
    /// It was used for something else, which this names.
    Mismatch(&'static str),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Grant {
    /// Whether an earlier call may have run.
    pub(crate) follows_doubt: bool,
    /// Whether this one may be sent, and may not only collect the task.
    pub(crate) may_send: bool,
    pub(crate) idempotency_key: Option<String>,
    pub(crate) task: Option<String>,
}

/// How a call has ended, or as `Task` how it goes on.
#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Answered(String),
    NotSent,
    /// With the task that may still give a result.
    Unknown(Option<String>),
    Task(String),
}

impl Store {
    pub(crate) fn open(path: &Path) -> Result<Self, Fault> {
        let (database, path) = file::open(path)?;
        Ok(Self { database, owners: Owners::of(&path, random()) })
    }

    /// Commits all that `work` changes, with one sync, or none of it.
    pub(crate) fn transaction(
        &self,
        work: impl FnOnce() -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.execute("BEGIN IMMEDIATE", [])?;
        let committed = work().and_then(|()| self.execute("COMMIT", []).map(drop));
        // SQLite has done this by itself after some errors.
        committed.inspect_err(|_| _ = self.execute("ROLLBACK", []))
    }

    pub(crate) fn claim(&self, intent: &Intent) -> Result<Claim, Fault> {
        let mut grant =
            Grant { follows_doubt: false, may_send: true, idempotency_key: None, task: None };
        let mut argument = intent.idempotency_argument.clone();
        let query = "SELECT state, owner, server, tool, digest, idempotency_argument,
            idempotency_key, task FROM calls WHERE key = ?";
        type Text = Option<String>;
        type Columns = (String, i64, Text, String, [u8; 32], Text, Text, Text);
        if let Some((state, owner, server, tool, digest, sent_argument, idempotency_key, task)) =
            self.find(query, [&intent.key], |row| Columns::try_from(row))?
        {
            if server.zip(intent.server.as_ref()).is_some_and(|(old, new)| old != *new) {
                return Ok(Claim::Mismatch("another server"));
            } else if tool != intent.tool {
                return Ok(Claim::Mismatch("another tool"));
            } else if digest != intent.digest {
                return Ok(Claim::Mismatch("other arguments"));
            }
            grant.idempotency_key = idempotency_key;
            match self.state(&state, owner)? {
                KeyState::Running => return Ok(Claim::Busy),
                KeyState::Answered => {
                    let query = "SELECT answer FROM calls WHERE key = ?";
                    let answer = self.find(query, [&intent.key], |row| row.get(0))?;
                    return Ok(Claim::Answered(answer.unwrap_or_default()));
                }
                KeyState::NotSent => {}
                KeyState::Unknown => {
                    // The server can drop a repeat only if every earlier run had that argument.
                    argument = argument.filter(|it| Some(it) == sent_argument.as_ref());
                    let may_send =
                        intent.may_replay && (intent.is_idempotent || argument.is_some());
                    if !may_send && task.is_none() {
                        return Ok(Claim::Unresolved);
                    } else if !may_send {
                        argument = sent_argument;
                    }
                    grant = Grant { follows_doubt: true, may_send, task, ..grant };
                }
            }
        }
        if intent.needs_key {
            grant.idempotency_key.get_or_insert_with(new_key);
        }
        self.owners.register().map_err(unusable)?;
        let Intent { key, server, tool, digest, run, .. } = intent;
        self.execute(
            "INSERT INTO calls VALUES (?1, ?2, ?3, ?4, 'running', ?5, ?6, ?7, ?8, ?9, ?10, ?11, NULL)
            ON CONFLICT (key) DO UPDATE SET state = 'running', updated = ?5, owner = ?6, run = ?7,
                idempotency_argument = ?8, idempotency_key = ?9, task = ?10, follows_doubt = ?11",
            params![key, server, tool, digest, now(), self.owners.own, run, argument, grant.idempotency_key, grant.task, grant.follows_doubt],
        )?;
        Ok(Claim::Granted(grant))
    }

    /// Records what a run has learned, unless another has claimed the key since. Once the run has
    /// ended, that can only settle a doubt, or show that a key which was resolved did run.
    pub(crate) fn finish(&self, key: &str, run: i64, outcome: &Outcome) -> Result<(), Fault> {
        let (change, value) = match outcome {
            Outcome::Answered(answer) => {
                ("state = 'answered', answer = ?4 WHERE true", Some(answer))
            }
            Outcome::NotSent => {
                ("state = 'not_sent', task = ?4 WHERE state IN ('running', 'unknown')", None)
            }
            Outcome::Unknown(None) => {
                ("state = 'unknown', answer = ?4 WHERE state = 'running'", None)
            }
            Outcome::Unknown(Some(id)) => {
                ("state = 'unknown', task = ?4 WHERE state != 'answered'", Some(id))
            }
            Outcome::Task(id) => ("task = ?4 WHERE state = 'running'", Some(id)),
        };
        let update = format!("UPDATE calls SET updated = ?3, {change} AND key = ?1 AND run = ?2");
        self.execute(&update, params![key, run, now(), value]).map(drop)
    }

    /// Undoes a claim whose caller has not waited for it, if it was granted.
    pub(crate) fn give_back(&self, key: &str, run: i64) -> Result<(), Fault> {
        let update = "UPDATE calls SET state = iif(follows_doubt, 'unknown', 'not_sent')
            WHERE key = ? AND run = ? AND state = 'running'";
        self.execute(update, params![key, run]).map(drop)
    }

    /// Returns the state that the key had. Only `Unknown` is changed.
    pub(crate) fn resolve(
        &self,
        key: &str,
        resolution: Resolution,
    ) -> Result<Option<KeyState>, Fault> {
        let state = self.entry(key)?.map(|entry| entry.state);
        if state == Some(KeyState::Unknown) {
            let (state, answer) = match resolution {
                Resolution::Ran => ("answered", Some(answer::RESOLVED)),
                Resolution::NotRun => ("not_sent", None),
            };
            let update =
                "UPDATE calls SET state = ?, answer = ?, updated = ?, task = NULL WHERE key = ?";
            self.execute(update, params![state, answer, now(), key])?;
        }
        Ok(state)
    }

    /// The next entries after a row, each with its own row.
    pub(crate) fn page(&self, after: i64) -> Result<Vec<(i64, Entry)>, Fault> {
        self.entries("rowid > ? ORDER BY rowid LIMIT ?", [after, PAGE])
    }

    pub(crate) fn entry(&self, key: &str) -> Result<Option<Entry>, Fault> {
        Ok(self.entries("key = ?", [key])?.pop().map(|(_, entry)| entry))
    }

    fn entries(&self, which: &str, params: impl Params) -> Result<Vec<(i64, Entry)>, Fault> {
        let columns = "rowid, key, server, tool, state, owner, updated, task, idempotency_key";
        let query = format!("SELECT {columns} FROM calls WHERE {which}");
        let mut statement = self.database.prepare_cached(&query).map_err(failure)?;
        let rows = statement.query_map(params, |row| row.try_into()).map_err(failure)?;
        let entries = rows.map(|row| {
            let (row, key, server, tool, state, owner, millis, task_id, idempotency_key): (
                _,
                _,
                _,
                _,
                String,
                _,
                i64,
                _,
                _,
            ) = row.map_err(failure)?;
            let updated =
                SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis.unsigned_abs()));
            let (state, updated) =
                (self.state(&state, owner)?, updated.unwrap_or(SystemTime::UNIX_EPOCH));
            Ok((row, Entry { key, server, tool, state, updated, task_id, idempotency_key }))
        });
        entries.collect()
    }

    /// Prunes the next rows after one. Returns how many it removed, and the last that it looked at.
    pub(crate) fn prune(
        &self,
        after: i64,
        before: SystemTime,
    ) -> Result<(u64, Option<i64>), Fault> {
        let query = "SELECT max(rowid) FROM (SELECT rowid FROM calls WHERE rowid > ? ORDER BY rowid LIMIT ?)";
        let last: Option<i64> = self.find(query, [after, PAGE], |row| row.get(0))?.flatten();
        let delete = "DELETE FROM calls WHERE rowid > ? AND rowid <= ? AND updated <= ?
            AND state IN ('answered', 'not_sent')";
        Ok((self.execute(delete, params![after, last, millis(before)])? as u64, last))
    }

    fn state(&self, stored: &str, owner: i64) -> Result<KeyState, Fault> {
        Ok(match stored {
            "answered" => KeyState::Answered,
            "not_sent" => KeyState::NotSent,
            "running" if self.owners.is_alive(owner).map_err(unusable)? => KeyState::Running,
            _ => KeyState::Unknown,
        })
    }

    fn execute(&self, sql: &str, params: impl Params) -> Result<usize, Fault> {
        self.database.prepare_cached(sql).and_then(|mut it| it.execute(params)).map_err(failure)
    }

    fn find<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>, Fault> {
        let statement = self.database.prepare_cached(sql);
        statement.and_then(|mut it| it.query_row(params, read).optional()).map_err(failure)
    }
}

/// Whether it is certain that no call but `run` can have used the key. This only reads and never
/// waits, so it works while the file is locked or its disk is full.
pub(crate) fn is_unused(path: &Path, key: &str, run: i64) -> bool {
    let query = "SELECT NOT EXISTS (SELECT 1 FROM calls
        WHERE key = ? AND state != 'not_sent' AND (run != ? OR follows_doubt))";
    let found =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|it| {
            it.busy_handler(None)?;
            it.query_row(query, params![key, run], |row| row.get(0))
        });
    found == Ok(true)
}

pub(crate) fn random() -> i64 {
    use std::hash::{BuildHasher, RandomState};
    (RandomState::new().hash_one(()) >> 1) as i64
}

fn now() -> i64 {
    millis(SystemTime::now())
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
