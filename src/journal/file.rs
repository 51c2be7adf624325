//! Opens or creates the database, and leaves alone whatever is no journal of this version.

use std::fs::{self, DirBuilder, File};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::error::{ErrorKind, Fault};

/// "stdf"
const APPLICATION_ID: i32 = 0x7374_6466;
const VERSION: i32 = 1;
/// How long another process may keep the file locked.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// SQLite's own pauses grow to 100 ms, so that a busy process would keep the lock from the others.
const LOCK_RETRY: Duration = Duration::from_millis(1);

/// `docs/journal.md` describes each column. The answer comes last, since it may fill many pages.
const SCHEMA: &str = "CREATE TABLE calls (
    key TEXT NOT NULL UNIQUE,
    server TEXT,
    tool TEXT NOT NULL,
    digest BLOB NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('running', 'answered', 'not_sent', 'unknown')),
    updated INTEGER NOT NULL,
    owner INTEGER NOT NULL,
    run INTEGER NOT NULL,
    idempotency_argument TEXT,
    idempotency_key TEXT,
    task TEXT,
    follows_doubt INTEGER NOT NULL,
    answer TEXT
) STRICT";

/// Also returns the file's real path, which is the same through any link.
pub(super) fn open(path: &Path) -> Result<(Connection, PathBuf), Fault> {
    // Closing any descriptor of a file releases the locks that SQLite has on it in this process.
    static CREATING: Mutex<()> = Mutex::new(());
    let created = {
        let _only = CREATING.lock();
        create_private(path).map(drop)
    };
    let created = created.or_else(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Ok(()),
        _ => Err(error),
    });
    let path = created.and_then(|()| fs::canonicalize(path)).map_err(unusable)?;
    // SQLite takes a file of one byte for an empty one.
    if fs::metadata(&path).is_ok_and(|it| !it.is_file() || it.len() == 1) {
        return Err(Fault::new(ErrorKind::InvalidInput, "the file is no journal"));
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let database = Connection::open_with_flags(&path, flags).map_err(failure)?;
    database.busy_handler(Some(wait_for_lock)).map_err(failure)?;
    let is_new = is_empty(&database)?;
    #[cfg(unix)]
    if is_new {
        fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).map_err(unusable)?;
    }
    // A change of mode does not wait for the lock by itself.
    let deadline = Instant::now() + LOCK_TIMEOUT;
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
    while let Err(error) = database.execute_batch(setup) {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || Instant::now() > deadline {
            return Err(failure(error));
        }
        thread::sleep(LOCK_RETRY);
    }
    if is_new {
        database.execute_batch("BEGIN IMMEDIATE").map_err(failure)?;
        // Another process may have come first.
        if is_empty(&database)? {
            let marks = format!(
                "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}"
            );
            database.execute_batch(&format!("{SCHEMA}; {marks}")).map_err(failure)?;
        }
        database.execute_batch("COMMIT").map_err(failure)?;
    }
    Ok((database, path))
}

/// Fails unless the database is empty or a journal of this version.
fn is_empty(database: &Connection) -> Result<bool, Fault> {
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version";
    let found = database.query_row(query, [], |row| <(i32, i32, i64)>::try_from(row));
    let why = match found.map_err(failure)? {
        (0, 0, 0) => return Ok(true),
        (APPLICATION_ID, VERSION, _) => return Ok(false),
        (APPLICATION_ID, version, _) => {
            format!("the journal is of version {version}, and this release reads version {VERSION}")
        }
        _ => "this is a database, but no journal".to_owned(),
    };
    Err(Fault::new(ErrorKind::InvalidInput, why))
}

fn wait_for_lock(tries: i32) -> bool {
    thread::sleep(LOCK_RETRY);
    LOCK_RETRY * tries.unsigned_abs() < LOCK_TIMEOUT
}

pub(super) fn create_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options.write(true).create_new(true).open(path)
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

pub(super) fn failure(error: rusqlite::Error) -> Fault {
    let (kind, what) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            (ErrorKind::JournalFailed, "the journal is locked by another program")
        }
        Some(ErrorCode::DiskFull) => (ErrorKind::JournalFailed, "the journal's disk is full"),
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) | None => {
            (ErrorKind::InvalidInput, "the file is damaged, or is no journal")
        }
        Some(_) => (ErrorKind::JournalFailed, "the journal cannot be used"),
    };
    Fault::new(kind, format!("{what}: {error}")).with_source(error)
}

pub(super) fn unusable(error: io::Error) -> Fault {
    Fault::new(ErrorKind::JournalFailed, format!("the journal cannot be used: {error}"))
        .with_source(error)
}
