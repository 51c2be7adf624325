//! Reads one of a server's lists to its last page.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::value::RawValue;

use super::Mcp;
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::{Attempt, Protocol};
use crate::wire::json::{present, split, value};
use crate::wire::{Request, excerpt};

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;
/// Entries that are left out after these many are only counted.
const MAX_REPORTED: usize = 20;

/// Gives each entry to `take`, which may refuse it, and returns how long the list may be cached.
/// All pages come from one server, since a cursor means nothing to the next.
pub(super) fn entries(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
    [method, member]: [&'static str; 2],
    take: &mut dyn FnMut(&RawValue) -> Result<(), String>,
) -> Result<Duration, Fault> {
    let mut request = Request::new(method);
    let pages = pages(mcp, attempt, &mut request, member).or_else(|fault| {
        // A list that changes while it is read can lose its cursors.
        let lost_its_place = request.get("cursor").is_some()
            && fault.rpc().is_some_and(|error| error.code == RpcError::INVALID_PARAMS);
        request.remove("cursor");
        if lost_its_place { pages(mcp, attempt, &mut request, member) } else { Err(fault) }
    });
    let ((lists, ttl), peer, mut left_out) = (pages?, attempt.peer(), 0);
    for list in lists {
        for entry in split::<Vec<&RawValue>>(&list)? {
            let Err(flaw) = take(entry) else { continue };
            left_out += 1;
            if left_out <= MAX_REPORTED {
                let name = excerpt(value(entry)["name"].to_string().as_bytes());
                peer.skipped(format!("the entry {name} of {method}: {flaw}"));
            }
        }
    }
    if left_out > MAX_REPORTED {
        peer.skipped(format!("{} more entries of {method}", left_out - MAX_REPORTED));
    }
    Ok(ttl)
}

/// The `member` of each page, and the shortest of their times to live.
fn pages(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
    request: &mut Request,
    member: &str,
) -> Result<(Vec<Box<RawValue>>, Duration), Fault> {
    let method = request.method.clone();
    let flawed =
        |flaw: &str| Fault::new(ErrorKind::InvalidReply, format!("the answer to {method} {flaw}"));
    let (mut lists, mut cursors, mut ttl, mut bytes) =
        (Vec::new(), HashSet::new(), Duration::MAX, 0);
    loop {
        let result = mcp.exchange(attempt, request)?;
        let page = split(&result)?;
        let list = present(&page, member).ok_or_else(|| flawed(&format!("has no `{member}`")))?;
        lists.push(list.to_owned());
        let ttl_ms = present(&page, "ttlMs").and_then(|ttl| value(ttl).as_f64());
        ttl = ttl.min(Duration::from_millis(ttl_ms.unwrap_or(0.0) as u64));
        bytes += result.get().len();

        let Some(cursor) = present(&page, "nextCursor") else { return Ok((lists, ttl)) };
        request.set("cursor", cursor);
        if !cursor.get().starts_with('"') {
            return Err(flawed("has a cursor that is not a string"));
        } else if !cursors.insert(cursor.get().to_owned()) {
            return Err(flawed("never ends: the server repeated a cursor"));
        } else if cursors.len() >= MAX_PAGES || bytes > MAX_BYTES {
            let mib = MAX_BYTES >> 20;
            let message =
                format!("the listing is over the limit of {MAX_PAGES} pages or {mib} MiB");
            return Err(Fault::new(ErrorKind::TooLarge, message));
        }
    }
}
