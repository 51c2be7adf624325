//! Forgetting logins, and telling their issuers.

use std::sync::Arc;

use super::OAuth;
use super::endpoint::Endpoint;
use super::record::unusable;
use super::refresh::Refresh;
use crate::error::Fault;
use crate::transport::net::{Dialer, Network};

impl OAuth {
    /// Like [`Http::logout`](crate::Http::logout), for all servers that the store has.
    pub fn logout_all(&self) -> Result<usize, Fault> {
        let dialer = Dialer::new(Network::default().with_variables())?;
        let keys = self.find_store()?.keys().map_err(unusable)?;
        keys.iter().map(|key| self.logout_under(key, &dialer)).sum()
    }

    /// What cannot be read is removed all the same, since that is the way out of it.
    pub(super) fn logout_under(&self, key: &str, dialer: &Arc<Dialer>) -> Result<usize, Fault> {
        let slot = self.slot(key)?;
        let alone = slot.lock()?;
        let logins = slot.load().unwrap_or_default().logins;
        slot.store.save(key, None).map_err(unusable)?;
        drop(alone);
        for entry in &logins {
            let Some(url) = &entry.revocation_endpoint else { continue };
            let token = match &entry.tokens.refresh {
                Refresh::Unused(it) | Refresh::Reusable(it) | Refresh::InDoubt(it) => it,
                Refresh::None => &entry.tokens.access,
            };
            let endpoint = Endpoint { url, ..Endpoint::of(entry, &self.settings, dialer) };
            if let Err(failure) = endpoint.post(vec![("token", token)]) {
                log::warn!(target: "steadfast", "a login was not revoked: {}", failure.fault);
            }
        }
        Ok(logins.len())
    }
}
