//! Paths as `file:` URIs. Servers escape them in different ways, so only paths are compared.

use std::path::{Path, PathBuf};

use gen_lsp_types::TextDocumentIdentifier;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::error::Fault;
use crate::lsp::caused;
use crate::system::windows_path;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn from_path(path: &Path) -> String {
    let (host, path) = split(path);
    let [host, path] = [host.as_bytes(), &path].map(|part| percent_encode(part, ESCAPED));
    format!("file://{host}{path}")
}

/// `None` for what is not a file that this system can name.
pub(crate) fn to_path(uri: &impl ToString) -> Option<PathBuf> {
    let uri = uri.to_string();
    let (_, rest) = uri.split_once(':').filter(|it| it.0.eq_ignore_ascii_case("file"))?;
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/')?),
        None => ("", Some(rest).filter(|path| path.starts_with('/'))?),
    };
    let host = percent_decode_str(host).decode_utf8().ok()?;
    join(&host, percent_decode_str(path).collect())
}

/// A path that may be opened. On Windows, opening one on another host would log in to that host.
pub(crate) fn to_nearby_path(uri: &impl ToString, root: &Path) -> Option<PathBuf> {
    to_path(uri).filter(|path| {
        let host = split(path).0;
        host.is_empty() || host.eq_ignore_ascii_case(&split(root).0)
    })
}

pub(crate) fn document(path: &Path) -> Result<TextDocumentIdentifier, Fault> {
    // Through serde, since any crate in a build can switch `Uri` to another type with a feature.
    let uri = serde_json::from_value(from_path(path).into());
    uri.map(|uri| TextDocumentIdentifier { uri }).map_err(|error| caused(path.display(), error))
}

/// The host and the path of a `file:` URI, not yet escaped.
fn split(path: &Path) -> (String, Vec<u8>) {
    if cfg!(windows) {
        let (host, path) = windows_path::split(&path.to_string_lossy());
        return (host, path.into_bytes());
    }
    (String::new(), path.as_os_str().as_encoded_bytes().to_owned())
}

#[cfg(unix)]
fn join(host: &str, path: Vec<u8>) -> Option<PathBuf> {
    use std::{ffi::OsString, os::unix::ffi::OsStringExt};
    let is_local = host.is_empty() || host.eq_ignore_ascii_case("localhost");
    is_local.then(|| OsString::from_vec(path).into())
}

#[cfg(windows)]
fn join(host: &str, path: Vec<u8>) -> Option<PathBuf> {
    windows_path::join(host, str::from_utf8(&path).ok()?).map(PathBuf::from)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_local_file_is_read() {
        let path = Path::new("/a b/é#?%.rs");
        assert_eq!(from_path(path), "file:///a%20b/%C3%A9%23%3F%25.rs");
        for start in ["file://", "file:", "FILE://", "file://LocalHost"] {
            assert_eq!(to_path(&format!("{start}/a%20b/%c3%a9%23%3F%25.rs")).unwrap(), path);
        }
        for other in ["file://box/a", "file:a", "file://", "untitled:/a", "/a"] {
            assert_eq!(to_path(&other), None, "{other}");
        }
    }
}
