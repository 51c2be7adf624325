//! Reads one of a server's lists to its last page.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::value::RawValue;

use super::Mcp;
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::Attempt;
use crate::wire::json::{present, split, value};
use crate::wire::{Request, excerpt};

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;
/// Entries that are left out after these many are only counted.
const MAX_REPORTED: usize = 20;

/// A list, as far as its cursors led.
#[derive(Default)]
struct Pages {
    lists: Vec<Box<RawValue>>,
    /// The shortest of their times to live.
    ttl: Duration,
    /// Why the last cursor led nowhere.
    dead_end: Option<Fault>,
}

/// Gives each entry to `take`, which refuses it or returns the members that it left out. Returns
/// how long the list may be cached, or why it is not whole. All pages come from one server, since a
/// cursor means nothing to the next.
pub(super) fn entries(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
    [method, member]: [&'static str; 2],
    take: &mut dyn FnMut(&RawValue) -> Result<Vec<String>, String>,
) -> Result<Result<Duration, Fault>, Fault> {
    let mut read = pages(mcp, attempt, method, member)?;
    // A list that changes while it is read can lose its cursors.
    if read
        .dead_end
        .as_ref()
        .and_then(Fault::rpc)
        .is_some_and(|it| it.code == RpcError::INVALID_PARAMS)
    {
        read = pages(mcp, attempt, method, member)?;
    }
    let (peer, mut flawed) = (attempt.peer(), 0);
    if let Some(why) = &read.dead_end {
        let pages = read.lists.len();
        peer.skipped(format!("whatever {method} has after page {pages}: {}", why.message()));
    }
    for list in &read.lists {
        for entry in split::<Vec<&RawValue>>(list)? {
            let (part, flaw) = match take(entry) {
                Ok(left_out) if left_out.is_empty() => continue,
                Ok(left_out) => ("a part of ", left_out.join("; ")),
                Err(flaw) => ("", flaw),
            };
            flawed += 1;
            if flawed <= MAX_REPORTED {
                let name = excerpt(value(entry)["name"].to_string().as_bytes());
                peer.skipped(format!("{part}the entry {name} of {method}: {flaw}"));
            }
        }
    }
    if flawed > MAX_REPORTED {
        peer.skipped(format!(
            "{} more entries of {method}, or parts of them",
            flawed - MAX_REPORTED
        ));
    }
    Ok(read.dead_end.map_or(Ok(read.ttl), Err))
}

fn pages(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
    method: &'static str,
    member: &str,
) -> Result<Pages, Fault> {
    let flawed =
        |flaw: &str| Fault::new(ErrorKind::InvalidReply, format!("the answer to {method} {flaw}"));
    let (mut request, mut cursors, mut bytes) = (Request::new(method), HashSet::new(), 0);
    let mut read = Pages { ttl: Duration::MAX, ..Pages::default() };
    let mut read_all = || loop {
        let result = mcp.step(attempt, &mut request, false)?;
        let page = split(&result)?;
        let list = present(&page, member).filter(|list| list.get().starts_with('['));
        let list = list.ok_or_else(|| flawed(&format!("has no `{member}`")))?;
        let ttl_ms = present(&page, "ttlMs").and_then(|ttl| value(ttl).as_f64());
        read.ttl = read.ttl.min(Duration::from_millis(ttl_ms.unwrap_or(0.0) as u64));
        bytes += result.get().len();
        // A server that ignores a cursor gives a page again.
        let has_entries = list.get()[1..].trim_start() != "]";
        if has_entries && read.lists.iter().any(|earlier| earlier.get() == list.get()) {
            return Err(flawed("repeats a page"));
        }
        read.lists.push(list.to_owned());

        let Some(cursor) = present(&page, "nextCursor") else { return Ok(()) };
        request.set("cursor", cursor);
        if !cursors.insert(cursor.get().to_owned()) {
            return Err(flawed("repeats a cursor"));
        } else if cursors.len() >= MAX_PAGES || bytes > MAX_BYTES {
            let mib = MAX_BYTES >> 20;
            let message =
                format!("the listing is over the limit of {MAX_PAGES} pages or {mib} MiB");
            return Err(Fault::new(ErrorKind::TooLarge, message));
        }
    };
    if let Err(fault) = read_all() {
        let is_answer = matches!(fault.kind(), ErrorKind::Server | ErrorKind::InvalidReply);
        if read.lists.is_empty() || !is_answer {
            return Err(fault);
        }
        read.dead_end = Some(fault);
    }
    Ok(read)
}
