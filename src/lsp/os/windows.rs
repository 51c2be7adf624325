use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::system::windows_path;

pub fn uri_parts(path: &Path) -> (String, Vec<u8>) {
    let (host, path) = windows_path::split(&path.to_string_lossy());
    (host, path.into_bytes())
}

pub fn path_from_uri(host: &str, path: Vec<u8>) -> Option<PathBuf> {
    windows_path::join(host, str::from_utf8(&path).ok()?).map(PathBuf::from)
}

/// The standard library gives no file index.
pub fn serial(file: &Metadata) -> u64 {
    file.creation_time()
}

/// Nor a time of change. A copy keeps the time of modification, but is created anew.
pub fn changed_at(file: &Metadata) -> Option<SystemTime> {
    file.modified().ok().max(file.created().ok())
}

/// Nor a count of links.
pub fn has_hard_links(_: &Metadata) -> bool {
    false
}

/// What is in a user's profile inherits its access list.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// `tempfile` would mark it as temporary, and a rename would keep the mark.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub fn imitate(file: &File, original: &Path) -> io::Result<()> {
    file.set_permissions(fs::metadata(original)?.permissions())
}
