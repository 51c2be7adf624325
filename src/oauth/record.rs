//! What is stored for one server. `docs/oauth.md` describes the format.

use std::any::Any;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::challenge::{Challenge, union};
use super::discovery::{Discovered, covers, discover};
use super::refresh::{Refresh, Tokens};
use super::{OAuth, Settings, Store, TIMEOUT, refused};
use crate::error::Fault;
use crate::transport::http::{KnownSecrets, Site};
use crate::transport::net::Address;

const VERSION: u32 = 1;
/// Beyond this, the oldest login to one server is forgotten.
const MAX_LOGINS: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    /// Its URL, without what may be secret.
    server: String,
    /// What the server has last asked for, which the next login takes into account.
    pub(super) challenge: Challenge,
    /// The newest first.
    pub(super) logins: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) issuer: String,
    /// Empty if none is sent.
    pub(super) resource: String,
    pub(super) client: Client,
    /// Whether the tokens are the client's own, and no user's.
    pub(super) is_unattended: bool,
    pub(super) token_endpoint: String,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) tokens: Tokens,
}

/// Who we are to an issuer.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Client {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    /// Whether the secret goes in the form, and not in a header.
    pub(super) posts_secret: bool,
    /// Whether the user has named it, and it was not registered for this login.
    pub(super) is_named: bool,
    /// Whether it has a private key, which is not stored.
    #[serde(default)]
    pub(super) signs: bool,
}

/// A login in the store, without its secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredLogin {
    /// The server's URL, without its query or what may be a key in its path.
    pub server: String,
    /// Who has issued the token.
    pub issuer: String,
    /// What the token allows.
    pub scopes: Vec<String>,
    /// When the access token ends, if the issuer has said.
    pub expires_at: Option<SystemTime>,
    /// Whether another can be had without a login.
    pub can_refresh: bool,
}

/// The query does not count, since it may hold a key that changes. Few resources have one.
pub(super) fn key(home: &Address) -> String {
    let digest = Sha256::digest([home.origin(), home.url().path().trim_end_matches('/')].concat());
    digest[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Entry {
    /// One that has yet to get its tokens.
    pub(super) fn new(client: Client, found: &Discovered, is_unattended: bool) -> Self {
        Self {
            issuer: found.issuer.issuer.clone(),
            resource: found.resource.clone(),
            client,
            is_unattended,
            token_endpoint: found.issuer.token_endpoint.clone(),
            revocation_endpoint: found.issuer.revocation_endpoint.clone(),
            tokens: Tokens { scopes: found.scopes.clone(), ..Tokens::default() },
        }
    }

    pub(super) fn suits(&self, settings: &Settings, home: &Address) -> bool {
        // Discovery takes a bare origin with and without its slash.
        let is_issuer = |it: &String| it.trim_end_matches('/') == self.issuer.trim_end_matches('/');
        let is_for_server = !self.resource.contains('?') || covers(&self.resource, home);
        self.is_unattended == settings.client_credentials
            && settings.client_id.as_ref().is_none_or(|it| *it == self.client.id)
            && settings.issuer.as_ref().is_none_or(is_issuer)
            && settings.resource.as_ref().map_or(is_for_server, |it| *it == self.resource)
    }

    /// Each login registers anew, so a client that nobody has named does not tell two apart.
    fn is_replaced_by(&self, new: &Self) -> bool {
        (&self.issuer, &self.resource, self.is_unattended)
            == (&new.issuer, &new.resource, new.is_unattended)
            && (self.client.id == new.client.id || !(self.client.is_named || new.client.is_named))
    }
}

impl Record {
    pub(super) fn find(&self, settings: &Settings, home: &Address) -> Option<&Entry> {
        self.logins.iter().find(|entry| entry.suits(settings, home))
    }

    /// Discovers the issuer anew, and adds the scopes that are held already.
    pub(super) fn discover(
        &self,
        site: &Site,
        settings: &Settings,
        challenge: Challenge,
    ) -> Result<Discovered, Fault> {
        let challenge = challenge.after(&self.challenge);
        let is_step_up = !challenge.missing_scopes.is_empty();
        let mut found = discover(site, settings, challenge)?;
        let (Some(old), issuer) = (self.find(settings, &site.home), &found.issuer.issuer) else {
            return Ok(found);
        };
        if old.issuer != *issuer && settings.client_id.is_some() {
            let why = format!(
                "the client is registered with `{:.200}`, and the server now names `{issuer:.200}`",
                old.issuer
            );
            return Err(refused(why).remark("if that is right, log out first"));
        } else if old.issuer == *issuer && (settings.scopes.is_none() || is_step_up) {
            found.scopes = union([&old.tokens.scopes, &found.scopes]);
        }
        Ok(found)
    }

    pub(super) fn add(&mut self, entry: Entry) {
        self.logins.retain(|old| !old.is_replaced_by(&entry));
        self.logins.insert(0, entry);
        self.logins.truncate(MAX_LOGINS);
    }
}

/// One server's place in a store.
pub(super) struct Slot {
    pub(super) store: Arc<dyn Store>,
    pub(super) key: String,
}

impl Slot {
    /// It outlasts the longest request, which its holder may be making.
    pub(super) fn lock(&self) -> Result<Box<dyn Any + Send>, Fault> {
        self.store.lock(&self.key, Instant::now() + TIMEOUT * 3 / 2).map_err(unusable)
    }

    pub(super) fn load(&self) -> Result<Record, Fault> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(text) = self.store.load(&self.key).map_err(unusable)? else {
            return Ok(Record::default());
        };
        // The parser's errors may quote a token.
        let damaged = |_| refused("the stored login is damaged: log out, and in again");
        match serde_json::from_str::<Versioned>(&text).map_err(damaged)?.version {
            VERSION => serde_json::from_str(&text).map_err(damaged),
            other => Err(refused(format!(
                "the stored login is of version {other}, and this release reads version {VERSION}"
            ))),
        }
    }

    /// The lock must be held.
    pub(super) fn edit(&self, home: &Address, edit: impl FnOnce(&mut Record)) -> Result<(), Fault> {
        let path = KnownSecrets::new(home.secrets()).mask(home.url().path());
        let server = home.url().origin().ascii_serialization() + &path;
        let mut record = Record { version: VERSION, server, ..self.load()? };
        edit(&mut record);
        let text = serde_json::to_string(&record).map_err(io::Error::other);
        text.and_then(|text| self.store.save(&self.key, Some(&text))).map_err(unusable)
    }
}

impl OAuth {
    /// The logins to all servers that the store has.
    pub fn all_logins(&self) -> Result<Vec<StoredLogin>, Fault> {
        let mut all = Vec::new();
        for key in self.find_store()?.keys().map_err(unusable)? {
            all.extend(self.logins_under(&key)?);
        }
        all.sort_by(|a, b| a.server.cmp(&b.server));
        Ok(all)
    }

    pub(super) fn logins_under(&self, key: &str) -> Result<Vec<StoredLogin>, Fault> {
        let Record { server, logins, .. } = self.slot(key)?.load()?;
        let time = |seconds| SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
        let describe = |Entry { issuer, tokens, is_unattended, .. }| StoredLogin {
            server: server.clone(),
            issuer,
            scopes: tokens.scopes,
            expires_at: tokens.expires_at.and_then(time),
            can_refresh: is_unattended
                || matches!(tokens.refresh, Refresh::Unused(_) | Refresh::Reusable(_)),
        };
        Ok(logins.into_iter().map(describe).collect())
    }

    pub(super) fn slot(&self, key: &str) -> Result<Slot, Fault> {
        Ok(Slot { store: self.find_store()?, key: key.to_owned() })
    }
}

pub(super) fn unusable(error: io::Error) -> Fault {
    refused(format!("the store of logins cannot be used: {error}")).with_source(error)
}
