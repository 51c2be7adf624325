//! Reading and writing one whole file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::TempPath;

use super::os;
use crate::error::Fault;
use crate::lsp::client::Text;
use crate::lsp::{caused, invalid};

const MAX_FILE_SIZE: u64 = 16 << 20;

/// Reads a regular file of bounded size. Opening a pipe could block for ever.
pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
        let why = format!("it is over the limit of {} MiB", MAX_FILE_SIZE >> 20);
        return Err(io::Error::other(why));
    }
    Ok(bytes)
}

/// Whether a file can be read, and has `text` in it.
pub(crate) fn holds(path: &Path, text: &str) -> bool {
    read_bytes(path).is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
}

/// As much of it as a system reads of a `#!` line.
pub(super) fn first_line(path: &Path) -> Option<String> {
    let mut start = Vec::new();
    path.is_file().then(|| File::open(path))?.ok()?.take(256).read_to_end(&mut start).ok()?;
    String::from_utf8_lossy(&start).lines().next().map(str::to_owned)
}

/// Writes a private file beside `path`, ready to be renamed to it. `finish` sets its metadata.
pub(crate) fn stage(
    path: &Path,
    bytes: &[u8],
    finish: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<TempPath> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".steadfast-").suffix(".tmp");
    let made = builder.make_in(path.parent().unwrap_or(path), os::create_private_file)?;
    let (mut file, staged) = made.into_parts();
    file.write_all(bytes)?;
    finish(&file)?;
    let synced = file.sync_all();
    // On macOS that flushes the drive too, which file systems such as SMB cannot do.
    #[cfg(target_vendor = "apple")]
    let synced = synced.or_else(|error| match rustix::io::Errno::from_io_error(&error) {
        Some(rustix::io::Errno::NOTSUP) => Ok(rustix::fs::fsync(&file)?),
        _ => Err(error),
    });
    synced?;
    Ok(staged)
}

pub(crate) fn read_text(path: &Path) -> Result<Text, Fault> {
    let unreadable = |error| caused(format!("cannot read {}", path.display()), error);
    let bytes = read_bytes(path).map_err(unreadable)?;
    let contents = str::from_utf8(&bytes).map_err(|error| {
        let line = memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1;
        invalid(format!("{} is not UTF-8: see line {line}", path.display())).with_source(error)
    })?;
    Ok(Text::new(contents))
}
