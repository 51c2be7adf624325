//! Which file a command's name stands for.

use std::ffi::OsStr;
use std::path::Path;

/// Where to look if nobody has a `PATH`. An empty one would mean the working directory.
pub(crate) const DEFAULT_PATH: &str = "/usr/bin:/bin";

pub(crate) fn is_path(program: &OsStr) -> bool {
    program.as_encoded_bytes().contains(&b'/')
}

pub(crate) fn is_runnable(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}
