//! Variables and paths, as both the config files and the language servers need them on any system.

#![cfg_attr(not(all(feature = "config", feature = "lsp")), allow(dead_code, unused_imports))]

mod directories;
mod environment;
#[cfg_attr(not(windows), allow(dead_code))]
pub(crate) mod windows_path;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use environment::{Environment, HOME, PATH_SEPARATOR};

/// [`Path::canonicalize`], in the spelling that people and other programs use.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    Ok(match real.to_str() {
        Some(text) if cfg!(windows) => windows_path::plain(text).into(),
        _ => real,
    })
}

/// What tells a directory from another that took its name. Windows moves none that is in use.
pub(crate) fn identity(directory: &Path) -> Option<(u64, u64)> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;
    match directory.metadata() {
        #[cfg(unix)]
        Ok(it) => Some((it.dev(), it.ino())),
        _ => None,
    }
}
