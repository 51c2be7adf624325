//! Gives the transport its token: the stored one, a refreshed one, or none and a word of advice.

use std::any::Any;
use std::time::{Duration, Instant};

use super::challenge::Challenge;
use super::endpoint::Endpoint;
use super::record::{self, Client, Entry, Slot};
use super::refresh::{Account, BeforeSending, Redeemed, Refresh, Tokens, refresh};
use super::{OAuth, Settings, refused, unix_time};
use crate::error::Fault;
use crate::transport::http::{Credential, Provider, Rejection, Site};
use crate::transport::net::http::header::AUTHORIZATION;

/// How soon a running client sees a login or a logout of another process.
const REREAD_AFTER: Duration = Duration::from_secs(5);

impl Provider for OAuth {
    fn provide(&self, site: &Site, rejection: Option<&Rejection>) -> Result<Credential, Fault> {
        if site.headers.contains_key(AUTHORIZATION) {
            let advice = Some(String::new());
            return Ok(Credential { advice, ..Credential::default() });
        }
        let stored = self.slot(&record::key(&site.home)).map(|slot| Stored {
            slot,
            site,
            settings: &self.settings,
        });
        let Current { tokens, was_stored, trouble } =
            match stored.and_then(|it| it.current(rejection)) {
                // The server may need no token at all.
                Err(_) if rejection.is_none() => Current::default(),
                found => found?,
            };
        let bearer = tokens.as_ref().map(|it| Credential::bearer(&it.access)).transpose()?;
        let mut credential = Credential { was_stored, ..bearer.unwrap_or_default() };
        let due =
            tokens.and_then(|it| it.refresh_at?.checked_sub(unix_time())).filter(|left| *left > 0);
        credential.until =
            Some(Instant::now() + due.map_or(REREAD_AFTER, Duration::from_secs).min(REREAD_AFTER));
        if rejection
            .is_some_and(|it| it.refused == credential.headers || credential.headers.is_empty())
        {
            credential.advice = Some(format!("{trouble}{}", self.login_advice()));
        }
        Ok(credential)
    }

    fn keeps_state(&self) -> bool {
        true
    }

    fn advice_on_refusal(&self) -> Option<String> {
        let advice = format!("a new token is refused too, so {}", self.login_advice());
        Some(advice).filter(|_| !self.settings.client_credentials)
    }
}

impl OAuth {
    fn login_advice(&self) -> &'static str {
        match self.has_own_store() {
            true => "a login is needed",
            false => "a login is needed: run `steadfast auth login` for this server",
        }
    }
}

struct Stored<'a> {
    slot: Slot,
    site: &'a Site,
    settings: &'a Settings,
}

/// The best tokens to be had.
#[derive(Default)]
struct Current {
    tokens: Option<Tokens>,
    was_stored: bool,
    /// Why they are no better, as the start of a sentence.
    trouble: &'static str,
}

impl Stored<'_> {
    fn current(&self, rejection: Option<&Rejection>) -> Result<Current, Fault> {
        let challenge = rejection.map(|it| Challenge::parse(&it.challenges, it.lacks_scope));
        let is_refused = |tokens: &Tokens| {
            rejection.is_some_and(|it| {
                Credential::bearer(&tokens.access).is_ok_and(|own| own.headers == it.refused)
            })
        };
        let has_passed = |time: Option<u64>| time.is_some_and(|time| time <= unix_time());
        let is_stale = |tokens: &Tokens| is_refused(tokens) || has_passed(tokens.refresh_at);
        let stored = self.load()?;
        if stored.as_ref().map_or(rejection.is_none(), |it| !is_stale(it)) {
            return Ok(Current { tokens: stored, was_stored: true, trouble: "" });
        }
        if self.settings.client_credentials {
            let tokens = match self.unattended(challenge, &is_stale) {
                Err(_) if rejection.is_none() => stored,
                renewed => Some(renewed?),
            };
            return Ok(Current { tokens, ..Current::default() });
        }
        let lacks_scope = rejection.is_some_and(|it| it.lacks_scope);
        let tokens = match &stored {
            Some(old) if !lacks_scope => match refresh(self, &old.access) {
                // The access token may still be good, and the server says if it is not.
                Err(_) if rejection.is_none() => stored,
                refreshed => refreshed?,
            },
            _ => stored,
        };
        if let Some(challenge) = challenge.filter(|_| tokens.as_ref().is_none_or(is_refused)) {
            // A login can do without this.
            _ = self.remember(challenge);
        }
        let trouble = match tokens.as_ref().map(|it| &it.refresh) {
            _ if lacks_scope => "the token lacks a scope, so ",
            Some(Refresh::InDoubt(_)) => "a refresh got no answer and may not be repeated, so ",
            Some(_) => "the token has ended, so ",
            None => "",
        };
        Ok(Current { tokens, was_stored: false, trouble })
    }

    fn remember(&self, challenge: Challenge) -> Result<(), Fault> {
        let earlier = self.slot.load()?.challenge;
        if challenge.clone().after(&earlier) == earlier {
            return Ok(());
        }
        let _alone = self.slot.lock()?;
        self.slot
            .edit(&self.site.home, |record| record.challenge = challenge.after(&record.challenge))
    }

    fn unattended(
        &self,
        challenge: Option<Challenge>,
        is_stale: &dyn Fn(&Tokens) -> bool,
    ) -> Result<Tokens, Fault> {
        let Self { slot, site, settings } = self;
        let id = settings
            .client_id
            .as_ref()
            .ok_or_else(|| refused("client credentials need a client id"))?;
        let (_alone, record) = (slot.lock()?, slot.load()?);
        let mut entry = match (record.find(settings, &site.home), challenge) {
            (Some(entry), _) if !is_stale(&entry.tokens) => return Ok(entry.tokens.clone()),
            (Some(entry), None) => entry.clone(),
            (_, challenge) => {
                let found = record.discover(site, settings, challenge.unwrap_or_default())?;
                Entry::new(Client::named(id, settings, &found.issuer), &found, true)
            }
        };
        let scope = entry.tokens.scopes.join(" ");
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(Some(("scope", scope.as_str())).filter(|_| !scope.is_empty()));
        form.extend(
            settings.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str())),
        );
        let granted =
            Endpoint::of(&entry, settings, &site.dialer).tokens(form, &entry.tokens.scopes);
        let tokens = granted.map_err(|failure| failure.fault.context("there is no token"))?;
        entry.tokens = tokens.clone();
        slot.edit(&site.home, |record| record.add(entry)).map(|()| tokens)
    }
}

impl Account for Stored<'_> {
    type Lock = Box<dyn Any + Send>;

    fn lock(&self) -> Result<Self::Lock, Fault> {
        self.slot.lock()
    }

    fn load(&self) -> Result<Option<Tokens>, Fault> {
        Ok(self.slot.load()?.find(self.settings, &self.site.home).map(|entry| entry.tokens.clone()))
    }

    fn save(&self, tokens: &Tokens) -> Result<(), Fault> {
        self.slot.edit(&self.site.home, |record| {
            let entry =
                record.logins.iter_mut().find(|entry| entry.suits(self.settings, &self.site.home));
            entry.into_iter().for_each(|entry| entry.tokens = tokens.clone());
        })
    }

    fn redeem(&self, token: &str, old: &Tokens, before_sending: BeforeSending<'_>) -> Redeemed {
        let record = match self.slot.load() {
            Ok(record) => record,
            Err(fault) => return Redeemed::Unspent(fault),
        };
        let Some(entry) = record.find(self.settings, &self.site.home) else {
            return Redeemed::Invalid;
        };
        let form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
        let endpoint =
            Endpoint { before_sending, ..Endpoint::of(entry, self.settings, &self.site.dialer) };
        let failure = match endpoint.tokens(form, &old.scopes) {
            Ok(tokens) => return Redeemed::Granted(tokens),
            Err(failure) => failure,
        };
        let fault = failure.fault.context("the token was not refreshed");
        match failure.code.as_deref() {
            Some("invalid_grant" | "bad_refresh_token") => Redeemed::Invalid,
            // A client that the user has named may only have been given a wrong secret.
            Some("invalid_client" | "unauthorized_client") if !entry.client.is_named => {
                Redeemed::Invalid
            }
            _ if failure.is_in_doubt => Redeemed::Unknown(fault),
            _ => Redeemed::Unspent(fault),
        }
    }
}
