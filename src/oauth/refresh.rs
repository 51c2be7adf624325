//! Redeeming a refresh token, which is itself a call that must not run twice. loom checks this file.
//!
//! An issuer that rotates its tokens takes a second use for a theft, and ends the whole login. So the
//! token is marked in the store before it is sent, and only the issuer's answer takes the mark away.

use serde::{Deserialize, Serialize};

use crate::error::Fault;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tokens {
    pub(crate) access: String,
    /// When the access token is due for a refresh, and when it ends, in Unix seconds.
    pub(crate) refresh_at: Option<u64>,
    pub(crate) expires_at: Option<u64>,
    pub(crate) scopes: Vec<String>,
    pub(crate) refresh: Refresh,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Refresh {
    #[default]
    None,
    /// It may be good for one use only.
    Unused(String),
    /// It has been redeemed before, and the issuer has let it stand.
    Reusable(String),
    /// It was sent, or was about to be, and no answer is known. It is kept only to be revoked.
    InDoubt(String),
}

pub(crate) enum Redeemed {
    /// With `Refresh::None` if the issuer gave no new refresh token.
    Granted(Tokens),
    /// The issuer will never take this token.
    Invalid,
    /// It did not leave, or the issuer has declined it for now.
    Unspent(Fault),
    Unknown(Fault),
}

/// Runs once there is a connection. Nothing is sent unless it succeeds.
pub(crate) type BeforeSending<'a> = &'a dyn Fn() -> Result<(), Fault>;

/// One stored login, and its issuer.
pub(crate) trait Account {
    type Lock;

    fn lock(&self) -> Result<Self::Lock, Fault>;
    fn load(&self) -> Result<Option<Tokens>, Fault>;
    fn save(&self, tokens: &Tokens) -> Result<(), Fault>;
    fn redeem(&self, token: &str, old: &Tokens, before_sending: BeforeSending<'_>) -> Redeemed;
}

/// Refreshes the tokens whose access token is `stale`, unless somebody else has. Returns the tokens
/// as they then are, which are still the stale ones if only a login can help.
pub(crate) fn refresh(account: &impl Account, stale: &str) -> Result<Option<Tokens>, Fault> {
    let _alone = account.lock()?;
    let Some(old) = account.load()? else { return Ok(None) };
    let token = match &old.refresh {
        _ if old.access != stale => return Ok(Some(old)),
        Refresh::None | Refresh::InDoubt(_) => return Ok(Some(old)),
        Refresh::Reusable(token) | Refresh::Unused(token) => token,
    };
    let mark = || match old.refresh {
        Refresh::Reusable(_) => Ok(()),
        _ => account.save(&Tokens { refresh: Refresh::InDoubt(token.clone()), ..old.clone() }),
    };
    let new = match account.redeem(token, &old, &mark) {
        Redeemed::Granted(new) => match &new.refresh {
            Refresh::Unused(next) if next != token => new,
            _ => Tokens { refresh: Refresh::Reusable(token.clone()), ..new },
        },
        Redeemed::Invalid => Tokens { refresh: Refresh::None, ..old },
        Redeemed::Unspent(fault) => return account.save(&old).and(Err(fault)),
        Redeemed::Unknown(fault) => return Err(fault),
    };
    account.save(&new).map(|()| Some(new))
}
