//! Where logins are kept.

use std::any::Any;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fs4::{FileExt, TryLockError};

use crate::system::Environment;

const LOCK_RETRY: Duration = Duration::from_millis(5);
/// Far more than the logins of one server take.
const MAX_FILE: u64 = 16 << 20;

/// Keeps one text for each server, such as in a keyring or a database. The text holds secrets.
///
/// A key is 32 hexadecimal digits. A refresh token is redeemed only once as far as
/// [`lock`](Self::lock) excludes every other user of the store.
pub trait Store: Send + Sync + 'static {
    /// The text, if there is one. This is also called without the lock.
    fn load(&self, key: &str) -> io::Result<Option<String>>;

    /// Replaces the text, or removes it, at once and durably.
    fn save(&self, key: &str, text: Option<&str>) -> io::Result<()>;

    /// Waits until `deadline` to be alone with a key. That lasts until the value is dropped, or its
    /// process dies.
    fn lock(&self, key: &str, deadline: Instant) -> io::Result<Box<dyn Any + Send>>;

    /// The keys that have a text.
    fn keys(&self) -> io::Result<Vec<String>>;
}

/// A folder with one file of mode 600 for each server.
#[derive(Clone, Debug)]
pub struct FileStore(PathBuf);

impl FileStore {
    /// The folder is created when it is first needed.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    pub(super) fn default_folder() -> Option<PathBuf> {
        let current = std::env::current_dir().unwrap_or_default();
        Some(std::env::vars_os().collect::<Environment>().state_directory(&current)?.join("oauth"))
    }

    fn with_file<T>(
        &self,
        name: String,
        work: impl FnOnce(&PathBuf) -> io::Result<T>,
    ) -> io::Result<T> {
        let path = self.0.join(name);
        work(&path)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn create_folder(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(&self.0)
    }
}

impl Store for FileStore {
    fn load(&self, key: &str) -> io::Result<Option<String>> {
        let read = |path: &_| io::read_to_string(File::open(path)?.take(MAX_FILE));
        if_there(self.with_file(format!("{key}.json"), read))
    }

    fn save(&self, key: &str, text: Option<&str>) -> io::Result<()> {
        self.with_file(format!("{key}.json"), |path| {
            let Some(text) = text else { return if_there(fs::remove_file(path)).map(drop) };
            self.create_folder()?;
            // It is created with mode 600.
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            if cfg!(unix) { File::open(&self.0)?.sync_all() } else { Ok(()) }
        })
    }

    /// The lock has a file of its own, which stays, since the other is replaced.
    fn lock(&self, key: &str, deadline: Instant) -> io::Result<Box<dyn Any + Send>> {
        self.with_file(format!("{key}.lock"), |path| {
            self.create_folder()?;
            let mut options = File::options();
            #[cfg(unix)]
            options.mode(0o600);
            let file = options.write(true).create(true).truncate(false).open(path)?;
            loop {
                match FileExt::try_lock(&file) {
                    Ok(()) => return Ok(Box::new(file) as _),
                    Err(TryLockError::Error(error)) => return Err(error),
                    Err(_) if Instant::now() < deadline => std::thread::sleep(LOCK_RETRY),
                    Err(_) => return Err(io::Error::other("another program keeps it locked")),
                }
            }
        })
    }

    fn keys(&self) -> io::Result<Vec<String>> {
        let entries = if_there(fs::read_dir(&self.0))?.into_iter().flatten().flatten();
        let key =
            |entry: fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(".json")?.into());
        Ok(entries.filter_map(key).collect())
    }
}

fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
