//! Tells whether the process that runs a key's call is alive, by a lock that the kernel releases.
//!
//! Each open journal that has made a call locks a file of its own, in a folder beside the database.
//! A lock on the database itself would not do: closing it would release SQLite's locks too.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use fs4::{FileExt, TryLockError};

use super::file::{create_private, create_private_folder};

pub(super) struct Owners {
    folder: PathBuf,
    /// The name of this journal's file.
    pub(super) own: i64,
    lock: std::cell::OnceCell<File>,
}

impl Owners {
    pub(super) fn of(database: &Path, own: i64) -> Self {
        let mut folder = database.as_os_str().to_owned();
        folder.push("-locks");
        Self { folder: folder.into(), own, lock: Default::default() }
    }

    /// Takes this journal's lock, once, and removes the files of the dead. The database must be
    /// locked for writing, or another process could remove a file that is about to be locked.
    pub(super) fn register(&self) -> io::Result<()> {
        if self.lock.get().is_none() {
            create_private_folder(&self.folder)?;
            let names = fs::read_dir(&self.folder)?.flatten().map(|entry| entry.file_name());
            for owner in names.filter_map(|name| name.to_str()?.parse().ok()) {
                if !self.is_alive(owner)? {
                    _ = fs::remove_file(self.path(owner));
                }
            }
            let file = create_private(&self.path(self.own))?;
            FileExt::try_lock(&file).map_err(io::Error::from)?;
            self.lock.get_or_init(|| file);
        }
        Ok(())
    }

    pub(super) fn is_alive(&self, owner: i64) -> io::Result<bool> {
        if owner == self.own {
            return Ok(true);
        }
        match File::open(self.path(owner)).map(|file| FileExt::try_lock_shared(&file)) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
        }
    }

    fn path(&self, owner: i64) -> PathBuf {
        self.folder.join(owner.to_string())
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if self.lock.take().is_some() {
            _ = fs::remove_file(self.path(self.own));
        }
    }
}
