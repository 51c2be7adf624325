use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

/// The standard library gives no file index.
pub fn serial(file: &Metadata) -> u64 {
    file.creation_time()
}

/// Windows has no time of change. A copy keeps the time of modification, but is created anew.
pub fn changed_at(file: &Metadata) -> Option<SystemTime> {
    file.modified().ok().max(file.created().ok())
}

/// The standard library gives no count of links.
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

pub fn copy_metadata(file: &File, original: &Path) -> io::Result<()> {
    file.set_permissions(fs::metadata(original)?.permissions())
}
