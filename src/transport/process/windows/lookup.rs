//! Which file a command's name stands for.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::{env, io};

/// Nowhere. Unlike `cmd.exe`, we never look in the working directory unasked.
pub(crate) const DEFAULT_PATH: &str = "";
/// What can be started without a file association. The standard library gives a batch file to
/// `cmd.exe` with its arguments escaped, and refuses those that cannot be.
const STARTABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];
const ERROR_BAD_EXE_FORMAT: i32 = 193;
const ERROR_EXE_MACHINE_TYPE_MISMATCH: i32 = 216;

pub(crate) fn is_path(program: &OsStr) -> bool {
    program.as_encoded_bytes().iter().any(|byte| b"/\\:".contains(byte))
}

pub(crate) fn names_the_search_path(variable: &OsStr) -> bool {
    variable.eq_ignore_ascii_case("PATH")
}

/// A `PATH` often ends in a semicolon, which is no request to search the working directory.
pub(crate) fn directories(path: &OsStr) -> impl Iterator<Item = PathBuf> {
    env::split_paths(path).filter(|directory| !directory.as_os_str().is_empty())
}

/// The file that runs when `file` is named as a command, if there is one. That is never a file
/// without an extension: npm puts a script for `sh` called `npx` beside `npx.cmd`.
pub(crate) fn runnable(file: PathBuf) -> Option<PathBuf> {
    let name = file.file_name()?.to_string_lossy().to_ascii_lowercase();
    if STARTABLE.iter().any(|extension| name.ends_with(extension)) {
        return file.is_file().then_some(file);
    }
    let listed = env::var("PATHEXT").unwrap_or_else(|_| STARTABLE.join(";")).to_ascii_lowercase();
    let extensions = listed.split(';').filter(|extension| STARTABLE.contains(extension));
    let extended = |extension| {
        let mut extended = file.clone();
        extended.as_mut_os_string().push(extension);
        extended
    };
    extensions.map(extended).find(|file| file.is_file())
}

pub(crate) fn is_no_program(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(ERROR_BAD_EXE_FORMAT | ERROR_EXE_MACHINE_TYPE_MISMATCH))
}
