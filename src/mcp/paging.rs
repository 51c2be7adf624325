//! Reads one of a server's lists to its last page.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::json::{Verbatim, decode, split, value};
use super::{Mcp, Topic};
use crate::error::{ErrorKind, Fault, RpcError};
use crate::protocol::{Attempt, Protocol};
use crate::wire::{Request, excerpt};

const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 64 << 20;
/// Entries that are left out after these many are only counted.
const MAX_COMPLAINTS: usize = 20;

/// An entry of one of the server's lists.
pub(super) trait Listed: DeserializeOwned + Clone {
    const METHOD: &str;
    const MEMBER: &str;
    const TOPIC: Topic;

    fn keep(&mut self, raw: Verbatim);

    /// Says why it must not be offered where requests are mirrored into headers.
    fn check_for_headers(&self) -> Result<(), String> {
        Ok(())
    }
}

/// The entries, and how long they may be remembered. All pages come from one server, since a
/// cursor means nothing to the next.
pub(super) fn fetch<T: Listed>(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
) -> Result<(Vec<T>, Duration), Fault> {
    let mut request = Request::new(T::METHOD);
    pages(mcp, attempt, &mut request).or_else(|fault| {
        // A list that changes while it is read can lose its cursors.
        let lost_its_place = request.get("cursor").is_some()
            && fault.rpc().is_some_and(|error| error.code == RpcError::INVALID_PARAMS);
        if lost_its_place { pages(mcp, attempt, &mut Request::new(T::METHOD)) } else { Err(fault) }
    })
}

fn pages<T: Listed>(
    mcp: &Mcp,
    attempt: &mut Attempt<'_>,
    request: &mut Request,
) -> Result<(Vec<T>, Duration), Fault> {
    let flawed = |flaw: &str| {
        Fault::new(ErrorKind::InvalidReply, format!("the answer to {} {flaw}", T::METHOD))
    };
    let (mirrors, peer) = (mcp.session()?.envelope.mirrors_params(), attempt.peer());
    let (mut items, mut cursors, mut ttl) = (Vec::new(), BTreeSet::new(), Duration::MAX);
    let (mut bytes, mut left_out) = (0, 0);
    loop {
        let result = mcp.exchange(attempt, request)?;
        let page: BTreeMap<String, &RawValue> = split(&result)?;
        let listed =
            page.get(T::MEMBER).ok_or_else(|| flawed(&format!("has no `{}`", T::MEMBER)))?;
        for entry in split::<Vec<&RawValue>>(listed)? {
            match admit(entry, mirrors) {
                Ok(item) => items.push(item),
                Err(flaw) => {
                    left_out += 1;
                    if left_out <= MAX_COMPLAINTS {
                        let name = excerpt(value(entry)["name"].to_string().as_bytes());
                        peer.skipped(format!("the entry {name} of {}: {flaw}", T::METHOD));
                    }
                }
            }
        }
        let ttl_ms = page.get("ttlMs").and_then(|ttl| decode::<f64>(ttl).ok());
        ttl = ttl.min(Duration::from_millis(ttl_ms.unwrap_or(0.0) as u64));
        bytes += result.get().len();

        let Some(cursor) = page.get("nextCursor").filter(|cursor| cursor.get() != "null") else {
            break;
        };
        decode::<String>(cursor)?;
        request.set("cursor", cursor);
        if !cursors.insert(cursor.get().to_owned()) {
            return Err(flawed("never ends: the server repeated a cursor"));
        } else if cursors.len() >= MAX_PAGES || bytes > MAX_BYTES {
            let mib = MAX_BYTES >> 20;
            let message =
                format!("the listing is over the limit of {MAX_PAGES} pages or {mib} MiB");
            return Err(Fault::new(ErrorKind::TooLarge, message));
        }
    }
    if left_out > MAX_COMPLAINTS {
        peer.skipped(format!("{} more entries of {}", left_out - MAX_COMPLAINTS, T::METHOD));
    }
    Ok((items, ttl))
}

fn admit<T: Listed>(entry: &RawValue, mirrors: bool) -> Result<T, String> {
    let mut item: T = serde_json::from_value(value(entry)).map_err(|error| error.to_string())?;
    if mirrors {
        item.check_for_headers()?;
    }
    item.keep(Verbatim(Some(entry.to_owned().into())));
    Ok(item)
}
