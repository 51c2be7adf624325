//! Tells whether two calls have the same arguments, without keeping them.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// As deep as a message may nest. Anything deeper counts as it is written.
const MAX_DEPTH: usize = 128;

/// This is stored, so it never changes. White space, the order of members and the escapes in a
/// string do not count. A number counts as it is written, since it may be too long for a float.
pub(super) fn of(key: &str, arguments: &RawValue) -> [u8; 32] {
    let mut hasher = Sha256::new();
    add_part(&mut hasher, b'k', key);
    add(&mut hasher, arguments, 0);
    hasher.finalize().into()
}

fn add(hasher: &mut Sha256, json: &RawValue, depth: usize) {
    let text = json.get();
    let first = text.bytes().next().filter(|_| depth < MAX_DEPTH);
    if first == Some(b'{')
        && let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text)
    {
        hasher.update(b"{");
        for (name, member) in members {
            add_part(hasher, b'n', &name);
            add(hasher, member, depth + 1);
        }
        hasher.update(b"}");
    } else if first == Some(b'[')
        && let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text)
    {
        hasher.update(b"[");
        items.into_iter().for_each(|item| add(hasher, item, depth + 1));
        hasher.update(b"]");
    } else if let Ok(string) = serde_json::from_str::<String>(text) {
        add_part(hasher, b's', &string);
    } else {
        add_part(hasher, b'v', text);
    }
}

fn add_part(hasher: &mut Sha256, tag: u8, text: &str) {
    hasher.update([tag]);
    hasher.update((text.len() as u64).to_be_bytes());
    hasher.update(text);
}
