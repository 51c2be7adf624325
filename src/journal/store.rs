//! The keys in the database. Each change runs in a transaction that has the write lock, so of all
//! threads and processes only one can claim a key.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Row, params};

use super::file::{self, failure, unusable};
use super::key::{Key, Outcome};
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
        let (mut found, mut may_send, mut idempotency_key, mut task) = (Key::NEW, true, None, None);
        let mut argument = intent.idempotency_argument.clone();
        let query = "SELECT state, owner, server, tool, digest, idempotency_argument,
            idempotency_key, task FROM calls WHERE key = ?";
        type Text = Option<String>;
        type Columns = (String, i64, Text, String, [u8; 32], Text, Text, Text);
        if let Some((state, owner, server, tool, digest, sent_argument, sent_key, sent_task)) =
            self.find(query, [&intent.key], |row| Columns::try_from(row))?
        {
            if server.zip(intent.server.as_ref()).is_some_and(|(old, new)| old != *new) {
                return Ok(Claim::Mismatch("another server"));
            } else if tool != intent.tool {
                return Ok(Claim::Mismatch("another tool"));
            } else if digest != intent.digest {
                return Ok(Claim::Mismatch("other arguments"));
            }
            (found.state, idempotency_key) = (self.state(&state, owner)?, sent_key);
            if found.state == KeyState::Unknown {
                // The server can drop a repeat only if every earlier run had that argument.
                argument = argument.filter(|it| Some(it) == sent_argument.as_ref());
                may_send = intent.may_replay && (intent.is_idempotent || argument.is_some());
                (argument, task) = (if may_send { argument } else { sent_argument }, sent_task);
            }
        }
        let Some(Key { follows_doubt, .. }) = found.claim(intent.run, may_send || task.is_some())
        else {
            return Ok(match found.state {
                KeyState::Running => Claim::Busy,
                KeyState::Answered => {
                    let query = "SELECT answer FROM calls WHERE key = ?";
                    let answer = self.find(query, [&intent.key], |row| row.get(0))?;
                    Claim::Answered(answer.unwrap_or_default())
                }
                _ => Claim::Unresolved,
            });
        };
        let mut grant = Grant { follows_doubt, may_send, idempotency_key, task };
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

    /// Stores what [`Key::finish`] makes of `outcome`.
    pub(crate) fn finish(&self, key: &str, run: i64, outcome: &Outcome) -> Result<(), Fault> {
        let found = read_key(&self.database, key).map_err(failure)?;
        let Some(Key { state, .. }) = found.and_then(|it| it.finish(run, outcome)) else {
            return Ok(());
        };
        let (answer, task) = match outcome {
            Outcome::Answered(answer) => (Some(answer), None),
            Outcome::Unknown(Some(id)) | Outcome::Task(id) => (None, Some(id)),
            Outcome::Unknown(None) | Outcome::NotSent => (None, None),
        };
        let update = "UPDATE calls SET state = ?2, updated = ?3, answer = ?4,
            task = iif(?2 = 'not_sent', NULL, coalesce(?5, task)) WHERE key = ?1";
        self.execute(update, params![key, name(state), now(), answer, task]).map(drop)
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
                Resolution::Ran => (KeyState::Answered, Some(answer::RESOLVED)),
                Resolution::NotRun => (KeyState::NotSent, None),
            };
            let update =
                "UPDATE calls SET state = ?, answer = ?, updated = ?, task = NULL WHERE key = ?";
            self.execute(update, params![name(state), answer, now(), key])?;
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
        Ok(match parse(stored) {
            KeyState::Running if !self.owners.is_alive(owner).map_err(unusable)? => {
                KeyState::Unknown
            }
            state => state,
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
    let found =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|it| {
            it.busy_handler(None)?;
            read_key(&it, key)
        });
    found.is_ok_and(|found| found.is_none_or(|it| it.is_unused(run)))
}

fn read_key(database: &Connection, key: &str) -> rusqlite::Result<Option<Key>> {
    let query = "SELECT state, run, follows_doubt FROM calls WHERE key = ?";
    let found: Option<(String, _, _)> =
        database.prepare_cached(query)?.query_row([key], |row| row.try_into()).optional()?;
    Ok(found.map(|(state, run, follows_doubt)| Key { state: parse(&state), run, follows_doubt }))
}

fn name(state: KeyState) -> &'static str {
    match state {
        KeyState::Running => "running",
        KeyState::Answered => "answered",
        KeyState::NotSent => "not_sent",
        KeyState::Unknown => "unknown",
    }
}

fn parse(stored: &str) -> KeyState {
    let known = [KeyState::Running, KeyState::Answered, KeyState::NotSent];
    known.into_iter().find(|state| name(*state) == stored).unwrap_or(KeyState::Unknown)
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
