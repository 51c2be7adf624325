//! One login, from the address that the user opens to the stored tokens.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use url::Url;

use super::callback::Callback;
use super::challenge::Challenge;
use super::discovery::{Issuer, lists, probe};
use super::endpoint::Endpoint;
use super::record::{self, Client, Entry, Slot};
use super::{OAuth, Settings, base64url, random_word, refused};
use crate::error::{ErrorKind, Fault};
use crate::sync::after;
use crate::transport::fd::POLL_INTERVAL;
use crate::transport::http::Site;

/// A login that has begun. See [`Http::login`](crate::Http::login).
///
/// Have the user open its [`url`](Self::url). Then [`wait`](Self::wait) for the browser, or, if that
/// is on another machine, [`finish`](Self::finish) with the address at which it ends up.
pub struct Login {
    url: String,
    site: Site,
    settings: Settings,
    slot: Slot,
    entry: Entry,
    state: String,
    redirect: String,
    expects_iss: bool,
    /// Taken by the first answer, since a code must not be redeemed twice.
    verifier: Mutex<Option<String>>,
    callback: Mutex<Callback>,
}

type Parameters = BTreeMap<String, String>;

impl Login {
    pub(super) fn begin(site: Site, oauth: OAuth) -> Result<Self, Fault> {
        let (slot, settings) = (oauth.slot(&record::key(&site.home))?, oauth.settings);
        if settings.client_credentials {
            return Err(Fault::new(ErrorKind::InvalidInput, "client credentials need no login"));
        }
        super::discovery::check_encryption(&site)?;
        let callback = Callback::listen(settings.redirect_url.as_deref())?;
        let mut found = slot.load()?.discover(&site, &settings, probe(&site)?)?;
        let issuer = &found.issuer;
        if !lists(&issuer.code_challenge_methods_supported, "S256") && settings.issuer.is_none() {
            let why = format!("the issuer `{:.200}` does not declare PKCE", issuer.issuer);
            return Err(
                refused(why).remark("if it has it all the same, set it as the OAuth issuer")
            );
        }
        let endpoint = issuer.authorization_endpoint.as_ref().and_then(|it| Url::parse(it).ok());
        let mut url = endpoint.ok_or_else(|| refused("the issuer has no login for users"))?;
        let offline = "offline_access".to_owned();
        if lists(&issuer.scopes_supported, &offline)
            && !found.scopes.is_empty()
            && !found.scopes.contains(&offline)
        {
            found.scopes.push(offline.clone());
        }
        let client = choose_client(&site, &settings, issuer, &callback.url, &found.scopes)?;

        let (verifier, state) = (random_word()?, random_word()?);
        let (scope, digest) = (found.scopes.join(" "), base64url(Sha256::digest(&verifier)));
        // OpenID Connect ignores `offline_access` without this.
        let prompt = if found.scopes.contains(&offline) { "consent" } else { "" };
        let mut query =
            BTreeMap::from([("scope", &*scope), ("resource", &found.resource), ("prompt", prompt)]);
        query.extend(settings.parameters.iter().map(|(name, value)| (&**name, &**value)));
        query.extend([
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", &callback.url),
            ("state", &state),
            ("code_challenge", &digest),
            ("code_challenge_method", "S256"),
        ]);
        url.query_pairs_mut().extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
        Ok(Self {
            url: url.into(),
            expects_iss: issuer.authorization_response_iss_parameter_supported == Some(true),
            entry: Entry::new(client, &found, false),
            redirect: callback.url.clone(),
            verifier: Mutex::new(Some(verifier)),
            callback: Mutex::new(callback),
            site,
            settings,
            slot,
            state,
        })
    }

    /// Where the user logs in. It is `https`, or `http` on loopback.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Waits up to `timeout` for the browser to return, and then stores the login. After an error of
    /// the kind `Timeout`, you can wait again.
    pub fn wait(&self, timeout: Duration) -> Result<(), Fault> {
        let deadline = after(Instant::now(), timeout);
        loop {
            let visit = self.callback.lock().poll();
            match visit.map(|visit| (self.parameters(&visit.target), visit)) {
                Some((Some(parameters), visit)) => {
                    let outcome = self.redeem(&parameters);
                    let words = if outcome.is_ok() {
                        "You are logged in."
                    } else {
                        "The login has failed."
                    };
                    visit.answer("200 OK", &format!("{words} You can close this page.\n"));
                    return outcome;
                }
                Some((None, visit)) => {
                    visit.answer("404 Not Found", "This is not the login that is awaited.\n")
                }
                None => std::thread::sleep(POLL_INTERVAL),
            }
            if Instant::now() >= deadline {
                return Err(Fault::new(ErrorKind::Timeout, "the browser has not returned"));
            }
        }
    }

    /// Stores the login, given the URL that the browser was redirected to. After an error of the
    /// kind `InvalidInput`, you can try another.
    pub fn finish(&self, redirected_to: &str) -> Result<(), Fault> {
        let other =
            || Fault::new(ErrorKind::InvalidInput, "that is not the address which ends this login");
        self.redeem(&self.parameters(redirected_to.trim()).ok_or_else(other)?)
    }

    /// Those of a redirect that belongs to this login.
    fn parameters(&self, url: &str) -> Option<Parameters> {
        let redirect = Url::parse(&self.redirect).ok()?;
        let url = redirect.join(url).ok().filter(|it| it.path() == redirect.path())?;
        let all: Parameters = url.query_pairs().into_owned().collect();
        let is_answer = all.contains_key("code") || all.contains_key("error");
        (is_answer && all.get("state") == Some(&self.state)).then_some(all)
    }

    fn redeem(&self, answer: &Parameters) -> Result<(), Fault> {
        let verifier =
            self.verifier.lock().take().ok_or_else(|| refused("this login has ended"))?;
        // Before anything else is believed: another issuer's code must not go to this one.
        if answer.get("iss").map_or(self.expects_iss, |iss| *iss != self.entry.issuer) {
            let why = format!("the answer does not come from `{:.200}`", self.entry.issuer);
            let is_guessed = self.settings.endpoints.is_some() && self.settings.issuer.is_none();
            return Err(match is_guessed {
                true => refused(why).remark("that name is a guess, so set the OAuth issuer"),
                false => refused(why),
            });
        }
        let (Some(code), None) = (answer.get("code"), answer.get("error")) else {
            let words = ["error", "error_description"].into_iter().filter_map(|it| answer.get(it));
            let words = Vec::from_iter(words.cloned()).join(": ").replace(char::is_control, " ");
            return Err(refused(format!("the login was refused: {words:.500}")));
        };
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect),
            ("code_verifier", &verifier),
        ];
        let endpoint = Endpoint::of(&self.entry, &self.settings, &self.site.dialer);
        let tokens = endpoint.tokens(form, &self.entry.tokens.scopes).map_err(|it| it.fault)?;
        let _alone = self.slot.lock()?;
        self.slot.edit(&self.site.home, |record| {
            record.challenge = Challenge::default();
            record.add(Entry { tokens, ..self.entry.clone() });
        })
    }
}

/// A registration is never used for a second login, since an issuer that has forgotten it could
/// only say so in the browser.
fn choose_client(
    site: &Site,
    settings: &Settings,
    issuer: &Issuer,
    redirect: &str,
    scopes: &[String],
) -> Result<Client, Fault> {
    let takes_document = issuer.client_id_metadata_document_supported == Some(true);
    let document = settings.client_metadata_url.as_ref().filter(|_| takes_document);
    match (settings.client_id.as_ref().or(document), &issuer.registration_endpoint) {
        (Some(id), _) => Ok(Client::named(id, settings, issuer)),
        (None, Some(url)) => Client::register(url, issuer, redirect, scopes, &site.dialer),
        (None, None) => Err(refused(format!(
            "the issuer `{:.200}` registers no clients by itself: register one there, and set its OAuth client id",
            issuer.issuer
        ))),
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").field("issuer", &self.entry.issuer).finish_non_exhaustive()
    }
}
