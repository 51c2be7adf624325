//! The daemon's log: two files of bounded size.
//!
//! Nothing that a server or a client wrote goes here but a name, since it may quote a secret.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::Error;

const MAX_BYTES: u64 = 256 << 10;
const MAX_ENTRY: usize = 500;

pub(super) struct Log {
    path: PathBuf,
    /// Kept open, so that an entry puts no file into a directory that is being removed.
    file: Mutex<Option<File>>,
}

impl Log {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { file: Mutex::new(open(&path)), path }
    }

    pub(super) fn failed_call(&self, error: &Error) {
        let (Error { server, operation, .. }, delivery, kind) =
            (error, error.delivery(), error.kind());
        let status = error.exit_status().map(|status| format!(", {status}")).unwrap_or_default();
        self.note(format_args!("{server}: {operation} failed ({delivery}): {kind:?}{status}"));
    }

    /// A full disk must not stop the daemon, so a failure loses the entry.
    pub(super) fn note(&self, entry: impl Display) {
        let now = humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
        let entry = entry.to_string().replace(char::is_control, " ");
        let line = format!("{now} [{}] {entry:.MAX_ENTRY$}\n", process::id());
        let mut file = self.file.lock();
        let length = file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |it| it.len());
        if length + line.len() as u64 > MAX_BYTES {
            _ = fs::rename(&self.path, self.path.with_extension("old.log"));
            *file = open(&self.path);
        }
        if let Some(file) = &mut *file {
            _ = file.write_all(line.as_bytes());
        }
    }
}

fn open(path: &Path) -> Option<File> {
    OpenOptions::new().append(true).create(true).mode(0o600).open(path).ok()
}
