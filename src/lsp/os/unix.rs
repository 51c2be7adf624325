use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use xattr::FileExt;

/// These vouch for a file's contents, so any write voids them.
const OF_THE_CONTENTS: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

/// The host and the path of a `file:` URI, not yet escaped.
pub fn uri_parts(path: &Path) -> (String, Vec<u8>) {
    (String::new(), path.as_os_str().as_bytes().to_owned())
}

pub fn path_from_uri(host: &str, path: Vec<u8>) -> Option<PathBuf> {
    let is_local = host.is_empty() || host.eq_ignore_ascii_case("localhost");
    is_local.then(|| OsString::from_vec(path).into())
}

/// What tells a file from another that took its place.
pub fn serial(file: &Metadata) -> u64 {
    file.ino()
}

/// Unlike the time of modification, this is not carried over by `mv` or `cp -p`.
pub fn changed_at(file: &Metadata) -> Option<SystemTime> {
    let since = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since)
}

pub fn has_hard_links(file: &Metadata) -> bool {
    file.nlink() > 1
}

pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private_file(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
}

/// Gives `file` the owner, the extended attributes and the permissions of `original`.
pub fn imitate(file: &File, original: &Path) -> io::Result<()> {
    let (own, like) = (file.metadata()?, fs::metadata(original)?);
    if (own.uid(), own.gid()) != (like.uid(), like.gid()) {
        fchown(file, Some(like.uid()), Some(like.gid())).map_err(|error| {
            io::Error::new(error.kind(), format!("its owner and group cannot be kept: {error}"))
        })?;
    }
    // Its own names too, since a new file inherits the default access list of its directory.
    let lists = [xattr::list(original), file.list_xattr()].into_iter().flatten();
    let names: BTreeSet<_> = lists.flatten().collect();
    for name in names.iter().filter(|name| !OF_THE_CONTENTS.iter().any(|it| *name == it)) {
        let copy = || match xattr::get(original, name)? {
            value if value == file.get_xattr(name)? => Ok(()),
            Some(value) => file.set_xattr(name, &value),
            None => file.remove_xattr(name),
        };
        // Some belong to the system, and no editor could keep them.
        if let Err(error) = copy() {
            log::warn!("{}: the attribute {name:?} is not kept: {error}", original.display());
        }
    }
    file.set_permissions(like.permissions())
}
