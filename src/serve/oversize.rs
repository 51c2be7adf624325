//! Reads what it can from the two ends of a JSON object on a line that is too long to keep.
//!
//! The command includes this file too, so it uses nothing else of the crate.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read};

use serde_json::value::RawValue;

/// How much of each end is looked at.
const END: usize = 1024;

pub(super) type Members = BTreeMap<String, Box<RawValue>>;

/// The members that `head` begins with. The last, whose value may be cut off, is given as null.
pub(super) fn first_members(head: &[u8]) -> Members {
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
    let colons = memchr::memrchr_iter(b':', &head[..head.len().min(END)]);
    first_object(colons.map(|colon| [&head[..=colon], b"null}"].concat()))
}

/// Skips the rest of the line that began with `head`, and returns the members that it ends with.
pub(super) fn last_members(head: &[u8], rest: &mut impl BufRead) -> io::Result<Members> {
    let mut tail = head[head.len().saturating_sub(END)..].to_vec();
    while !tail.ends_with(b"\n") && rest.by_ref().take(64 << 10).read_until(b'\n', &mut tail)? > 0 {
        tail.drain(..tail.len().saturating_sub(END));
    }
    let commas = memchr::memchr_iter(b',', &tail);
    Ok(first_object(commas.map(|comma| [b"{", &tail[comma + 1..]].concat())))
}

/// Only a cut between the outermost object's own members leaves its brackets and quotes balanced.
fn first_object(mut candidates: impl Iterator<Item = Vec<u8>>) -> Members {
    candidates.find_map(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}
