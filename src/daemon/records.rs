//! The files in which sessions outlive their daemon.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use super::directory::{Directory, cannot};
use super::sessions::{RECORD_VERSION, Record};

const MAX_NAME: usize = 64;

/// The folder with a file for each session.
pub(super) struct Records(PathBuf);

impl Records {
    pub(super) fn of(directory: &Directory) -> Self {
        Self(directory.file("sessions"))
    }

    pub(super) fn path(&self, name: &str) -> io::Result<PathBuf> {
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
        if name.len() > MAX_NAME
            || !name.starts_with(|it: char| it.is_ascii_alphanumeric())
            || !name.chars().all(is_allowed)
        {
            let why = format!(
                "a session's name has up to {MAX_NAME} letters, digits, `_`, `-` and `.`, and begins with a letter or a digit"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        Ok(self.0.join(format!("{name}.json")))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let files = fs::read_dir(&self.0).into_iter().flatten().flatten();
        files
            .filter_map(|it| Some(it.file_name().to_str()?.strip_suffix(".json")?.to_owned()))
            .collect()
    }

    /// One that is damaged or of a later version still shows that there was a session.
    pub(super) fn read(&self, name: &str) -> io::Result<Record> {
        let path = self.path(name)?;
        let bytes = fs::read(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => unknown(name),
            _ => cannot("read", &path)(error),
        })?;
        let record =
            serde_json::from_slice(&bytes).ok().filter(|it: &Record| it.version == RECORD_VERSION);
        Ok(record.unwrap_or_else(|| Record::new(String::new(), None)))
    }

    pub(super) fn write(&self, name: &str, record: &Record) -> io::Result<()> {
        let path = self.path(name)?;
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(&serde_json::to_vec(record)?)?;
            file.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(cannot("write", &path))
    }

    /// Returns whether there was one.
    pub(super) fn remove(&self, name: &str) -> io::Result<bool> {
        let path = self.path(name)?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true).map_err(cannot("remove", &path)),
        }
    }
}

fn unknown(name: &str) -> io::Error {
    let why = format!("there is no session {name:?}; `steadfast session start` makes one");
    io::Error::new(io::ErrorKind::NotFound, why)
}
