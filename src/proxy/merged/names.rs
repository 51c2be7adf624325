//! The names that the host sees: `SERVER__NAME`, within what every model's API takes.
//!
//! A part that does not fit is spelled as nearly as it can be, and ends in a hash of the original.
//! So it depends on no other server, and is the same in every run.

use std::collections::HashSet;

pub(super) const SEPARATOR: &str = "__";
const MAX_NAME: usize = 64;
const MAX_PREFIX: usize = 40;
/// A hyphen and eight hexadecimal digits.
const SUFFIX: usize = 9;

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-".contains(character)
}

fn fits(name: &str, room: usize) -> bool {
    (1..=room).contains(&name.len()) && name.chars().all(is_allowed)
}

/// What stands for each server. None holds the separator or runs into it, so the first one splits a name.
pub(super) fn prefixes(servers: &[&str]) -> Vec<String> {
    let is_prefix = |name: &str| !name.contains(SEPARATOR) && !name.ends_with('_');
    assign(servers, MAX_PREFIX, is_prefix)
}

/// The public name of each of one server's tools or prompts.
pub(super) fn public(prefix: &str, names: &[&str]) -> Vec<String> {
    let parts = assign(names, MAX_NAME - prefix.len() - SEPARATOR.len(), |_| true);
    parts.iter().map(|part| format!("{prefix}{SEPARATOR}{part}")).collect()
}

/// Whether only the server's list can tell what this name stands for.
pub(super) fn may_be_derived(name: &str) -> bool {
    let is_hash =
        |end: &str| end.len() == SUFFIX - 1 && end.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').is_some_and(|(_, end)| is_hash(end))
}

/// A name that fits keeps its spelling, whatever another one is changed to.
fn assign(names: &[&str], room: usize, is_usable: fn(&str) -> bool) -> Vec<String> {
    let is_kept = |name: &&str| fits(name, room) && is_usable(name);
    let mut taken: HashSet<_> = names.iter().copied().filter(is_kept).map(str::to_owned).collect();
    let mut assign = |name: &&str| match is_kept(name) {
        true => name.to_string(),
        false => {
            let mut candidates = (0..).map(|attempt| derive(name, room, attempt));
            candidates.find(|it| taken.insert(it.clone())).unwrap_or_default()
        }
    };
    names.iter().map(&mut assign).collect()
}

fn derive(name: &str, room: usize, attempt: u32) -> String {
    let words = name.split(|it| it == '_' || !is_allowed(it)).filter(|word| !word.is_empty());
    let mut stem = Vec::from_iter(words).join("_");
    stem.truncate(room - SUFFIX);
    // FNV-1a, since the standard library's hash may change between releases.
    let hash = name
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{stem}-{:08x}", hash.wrapping_add(attempt))
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;

    use super::*;

    /// Hosts store their users' approvals under these names.
    #[test]
    fn names_never_change() {
        assert_eq!(prefixes(&["git", "my_db", "a"]), ["git", "my_db", "a"]);
        assert_eq!(
            public("git", &["log", "_x__y", "fs.read"]),
            ["git__log", "git___x__y", "git__fs_read-d154e2a4"]
        );
        assert_eq!(prefixes(&["io.example/notes"]), ["io_example_notes-bb9e06f7"]);
        assert_eq!(
            public("a", &["fs.read", "fs_read-d154e2a4"]),
            ["a__fs_read-d154e2a5", "a__fs_read-d154e2a4"]
        );
    }

    proptest! {
        #[test]
        fn names_fit_never_collide_and_lead_back(
            servers in btree_set("[a_.é]{0,4}|[a_]{38,44}", 1..5),
            tools in btree_set("[b_ .é]{0,4}|b{20,70}[._]?", 1..6),
        ) {
            let [servers, tools] = [&servers, &tools].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
            let mut seen = HashSet::new();
            for prefix in prefixes(&servers) {
                for (name, tool) in public(&prefix, &tools).into_iter().zip(&tools) {
                    let (first, rest) = name.split_once(SEPARATOR).unwrap();
                    prop_assert_eq!(first, &prefix);
                    prop_assert!(rest == *tool || may_be_derived(rest));
                    prop_assert!(fits(&name, MAX_NAME) && seen.insert(name));
                }
            }
        }
    }
}
