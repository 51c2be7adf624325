//! The idempotency arguments of the calls whose next round of input a modern host will send.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use serde_json::value::RawValue;

use crate::Request;
use crate::wire::json::{member, value};

/// As many as a host may have requests open.
const MAX_KEYS: usize = 512;

#[derive(Default)]
pub(super) struct RoundKeys {
    hasher: RandomState,
    keys: Mutex<VecDeque<(u64, String)>>,
}

impl RoundKeys {
    /// Keeps the key of a round, if its result asks for another.
    pub(super) fn note(&self, round: &Request, result: &RawValue, key: &str) {
        if member(result, &["resultType"]).is_some_and(|it| value(it) == "input_required") {
            self.add(self.mark(round, member(result, &["requestState"])), key);
        }
    }

    /// For a round that got no answer, which the host may send again.
    pub(super) fn put_back(&self, round: &Request, key: &str) {
        self.add(self.mark(round, round.get("requestState")), key);
    }

    fn add(&self, mark: u64, key: &str) {
        let mut keys = self.keys.lock();
        if keys.len() == MAX_KEYS {
            keys.pop_front();
        }
        keys.push_back((mark, key.into()));
    }

    /// The key of the round before this one. The newest, since one that was put back may be stale.
    pub(super) fn take(&self, round: &Request) -> Option<String> {
        let (mark, mut keys) = (self.mark(round, round.get("requestState")), self.keys.lock());
        let place = keys.iter().rposition(|it| it.0 == mark)?;
        keys.remove(place).map(|it| it.1)
    }

    fn mark(&self, round: &Request, state: Option<&RawValue>) -> u64 {
        let parts = [round.get("name"), round.get("arguments"), state];
        self.hasher.hash_one(parts.map(|part| part.map(|it| value(it).to_string())))
    }
}
