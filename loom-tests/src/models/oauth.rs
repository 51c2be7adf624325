//! Two refreshes of one rotating token. The store's lock stands for that between processes too.

use std::sync::Arc;

use super::*;
use crate::error::Fault;
use crate::refresh::{Account, BeforeSending, Redeemed, Refresh, Tokens, refresh};
use crate::sync::{Mutex, MutexGuard};

struct Login {
    alone: Mutex<()>,
    stored: Mutex<Tokens>,
    /// How often the issuer has been given the first token.
    uses: Mutex<usize>,
    /// What becomes of the first request.
    mishap: Mutex<Option<Redeemed>>,
}

fn tokens(name: &str) -> Tokens {
    Tokens { access: name.into(), refresh: Refresh::Unused(name.into()), ..Tokens::default() }
}

impl<'a> Account for &'a Login {
    type Lock = MutexGuard<'a, ()>;

    fn lock(&self) -> Result<Self::Lock, Fault> {
        Ok(self.alone.lock())
    }

    fn load(&self) -> Result<Option<Tokens>, Fault> {
        Ok(Some(self.stored.lock().clone()))
    }

    fn save(&self, tokens: &Tokens) -> Result<(), Fault> {
        *self.stored.lock() = tokens.clone();
        Ok(())
    }

    fn redeem(&self, token: &str, _: &Tokens, before_sending: BeforeSending<'_>) -> Redeemed {
        before_sending().unwrap();
        let mishap = self.mishap.lock().take();
        if !matches!(mishap, Some(Redeemed::Unspent(_))) {
            *self.uses.lock() += 1;
        }
        AtMostOnce.holds(token == "old" && *self.uses.lock() <= 1, "one expiry cost two refreshes");
        mishap.unwrap_or(Redeemed::Granted(tokens("new")))
    }
}

fn two_refreshes(mishap: Option<Redeemed>) -> String {
    let login = Arc::new(Login {
        alone: Mutex::new(()),
        stored: Mutex::new(tokens("old")),
        uses: Mutex::new(0),
        mishap: Mutex::new(mishap),
    });
    let run =
        |login: &Login| refresh(&login, "old").map_or("failed".into(), |it| it.unwrap().access);
    let other = login.clone();
    let (first, second) = race(|| run(&login), move || run(&other));
    format!("{first}, {second}")
}

#[test]
fn a_refresh_against_another() {
    explore(Unbounded, &["new, new"], || {
        let outcome = two_refreshes(None);
        SettledOnce.holds(!outcome.contains("old"), "a refresh missed the other's tokens");
        outcome
    });
}

#[test]
fn a_refresh_against_one_whose_answer_is_lost() {
    explore(Unbounded, &["failed, old", "old, failed"], || {
        two_refreshes(Some(Redeemed::Unknown(Fault::lost("cut"))))
    });
}

#[test]
fn a_refresh_against_one_that_is_declined() {
    explore(Unbounded, &["failed, new", "new, failed"], || {
        two_refreshes(Some(Redeemed::Unspent(Fault::lost("busy"))))
    });
}
