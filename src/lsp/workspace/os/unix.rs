use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;
use std::time::{Duration, SystemTime};

use xattr::FileExt;

/// Attributes that sign or privilege a file's contents, and so must not outlive a change to them.
const CONTENT_ATTRIBUTES: [&str; 3] = ["security.capability", "security.evm", "security.ima"];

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
pub fn copy_metadata(file: &File, original: &Path) -> io::Result<()> {
    let (own, like) = (file.metadata()?, fs::metadata(original)?);
    if (own.uid(), own.gid()) != (like.uid(), like.gid()) {
        fchown(file, Some(like.uid()), Some(like.gid())).map_err(|error| {
            io::Error::new(error.kind(), format!("its owner and group cannot be kept: {error}"))
        })?;
    }
    // Its own names too, since a new file inherits the default access list of its directory.
    let lists = [xattr::list(original), file.list_xattr()].into_iter().flatten();
    let names: BTreeSet<_> = lists.flatten().collect();
    for name in names.iter().filter(|name| !CONTENT_ATTRIBUTES.iter().any(|it| *name == it)) {
        let copy = || match xattr::get(original, name)? {
            value if value == file.get_xattr(name)? => Ok(()),
            Some(value) => file.set_xattr(name, &value),
            None => file.remove_xattr(name),
        };
        // Only a warning: some attributes can be set by the system alone.
        if let Err(error) = copy() {
            log::warn!("{}: the attribute {name:?} is not kept: {error}", original.display());
        }
    }
    file.set_permissions(like.permissions())
}
