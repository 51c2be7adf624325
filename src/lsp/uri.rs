//! Paths as `file:` URIs. Servers escape them in different ways, so only paths are compared.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use gen_lsp_types::TextDocumentIdentifier;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::invalid;
use crate::error::Fault;

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn from_path(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

/// `None` for what is not a file on this machine.
pub(super) fn to_path(uri: &impl ToString) -> Option<PathBuf> {
    let uri = uri.to_string();
    let rest = uri.strip_prefix("file:")?;
    let path = rest.strip_prefix("//localhost").or(rest.strip_prefix("//")).unwrap_or(rest);
    path.starts_with('/').then(|| OsString::from_vec(percent_decode_str(path).collect()).into())
}

pub(super) fn document(path: &Path) -> Result<TextDocumentIdentifier, Fault> {
    // Through serde, since any crate in a build can switch `Uri` to another type with a feature.
    let uri = serde_json::from_value(from_path(path).into());
    uri.map(|uri| TextDocumentIdentifier { uri }).map_err(|error| invalid(error.to_string()))
}
