//! The servers of a registry at one moment, and which of them a name means.

use std::sync::Arc;

use super::slot::Slot;
use crate::error::{Delivery, Error, ErrorKind, Fault};

pub(super) const SEPARATOR: &str = "__";

#[derive(Default)]
pub(super) struct ServerTable {
    pub(super) slots: Vec<Arc<Slot>>,
}

impl ServerTable {
    pub(super) fn find(&self, name: &str) -> Option<&Arc<Slot>> {
        self.slots.iter().find(|slot| slot.name() == name)
    }

    pub(super) fn has_client_of(&self, other: &Slot) -> bool {
        self.slots.iter().any(|slot| slot.shares_client_with(other))
    }

    /// Splits `server__tool`. Both names may contain the separator, so the longest server name wins.
    /// Disabled and broken servers take part, or a call meant for one could reach another server.
    pub(super) fn route<'a>(&self, name: &'a str) -> Result<(&Arc<Slot>, &'a str), Error> {
        let tool = |slot: &Slot| name.strip_prefix(slot.name())?.strip_prefix(SEPARATOR);
        let fitting = self.slots.iter().filter_map(|slot| Some((slot, tool(slot)?)));
        fitting
            .min_by_key(|(_, tool)| tool.len())
            .ok_or_else(|| self.unknown(name, "expected a name of the form SERVER__TOOL"))
    }

    pub(super) fn unknown(&self, name: &str, flaw: &str) -> Error {
        let names: Vec<_> = self.slots.iter().map(|slot| slot.name()).collect();
        let message = format!("{flaw}; the servers are {names:?}");
        Error::new(name, "lookup", Delivery::NotSent, Fault::new(ErrorKind::InvalidInput, message))
    }
}
