//! The daemon's log: two files of bounded size.
//!
//! Nothing that a server or a client wrote goes here but a name, since it may quote a secret.

use std::fmt::Display;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process;
use std::time::SystemTime;

use parking_lot::Mutex;

const MAX_BYTES: u64 = 256 << 10;
const MAX_ENTRY: usize = 500;

pub(super) struct Log(Mutex<PathBuf>);

impl Log {
    pub(super) fn new(path: PathBuf) -> Self {
        Self(Mutex::new(path))
    }

    /// A full disk must not stop the daemon, so a failure loses the entry.
    pub(super) fn note(&self, entry: impl Display) {
        let now = humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
        let entry = entry.to_string().replace(char::is_control, " ");
        let line = format!("{now} [{}] {entry:.MAX_ENTRY$}\n", process::id());
        let path = self.0.lock();
        if fs::metadata(&*path).is_ok_and(|file| file.len() + line.len() as u64 > MAX_BYTES) {
            _ = fs::rename(&*path, path.with_extension("old.log"));
        }
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(&*path);
        _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }
}
