//! Which file a command's name stands for.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use rustix::fs::{Access, access};
use rustix::io::Errno;

/// Where to look if nobody has a `PATH`. An empty one would mean the working directory.
pub(crate) const DEFAULT_PATH: &str = "/usr/bin:/bin";

pub(crate) fn is_path(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

pub(crate) fn names_the_search_path(variable: &OsStr) -> bool {
    variable == "PATH"
}

pub(crate) fn directories(path: &OsStr) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(path)
}

/// The file that runs when `file` is named as a command, if there is one.
pub(crate) fn runnable(file: PathBuf) -> Option<PathBuf> {
    (file.is_file() && access(&file, Access::EXEC_OK).is_ok()).then_some(file)
}

pub(crate) fn is_no_program(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::NOEXEC)
}
