//! Which calls a body or an event replies to.

use crate::wire::{self, Parsed, RequestId};

/// What a body or an event holds.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) replied: Vec<RequestId>,
    /// Whether it has anything but errors and noise.
    pub(super) has_data: bool,
}

impl Contents {
    pub(super) fn of(json: &[u8]) -> Self {
        let mut contents = Self::default();
        wire::parse(json, &mut |parsed| match parsed {
            Parsed::Reply { id, outcome } => {
                contents.replied.push(id);
                contents.has_data |= outcome.is_ok();
            }
            Parsed::Call { .. } | Parsed::BadRequest { .. } => contents.has_data = true,
            Parsed::Noise(_) => {}
        });
        contents
    }

    pub(super) fn replies_to(&self, id: Option<RequestId>) -> bool {
        id.is_some_and(|id| self.replied.contains(&id))
    }
}
