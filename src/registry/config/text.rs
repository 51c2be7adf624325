//! Files as text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const MAX_MIB: u64 = 16;

pub(super) fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    check_size(File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?)?;
    let text = String::from_utf8(bytes)
        .map_err(|error| io::Error::other(format!("save it as UTF-8 ({error})")))?;
    normalize(&text)
}

/// Without a byte order mark, and with LF for every line break.
pub(super) fn normalize(text: &str) -> io::Result<String> {
    check_size(text.len())?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn check_size(bytes: usize) -> io::Result<()> {
    match bytes as u64 > MAX_MIB << 20 {
        true => Err(io::Error::other(format!("it is larger than {MAX_MIB} MiB"))),
        false => Ok(()),
    }
}

/// Reads a file that a server's entry names. A pipe is refused, since it could block the whole load.
pub(super) fn read_named(path: &Path) -> Result<String, String> {
    let text = fs::metadata(path).and_then(|metadata| match metadata.is_file() {
        true => read(path),
        false => Err(io::Error::other("it is not a regular file")),
    });
    text.map_err(|error| format!("cannot read {}: {error}", path.display()))
}
