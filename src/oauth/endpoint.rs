//! Requests to an issuer that carry a secret. None is repeated, and none follows a redirect.

use std::sync::Arc;
use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use url::form_urlencoded::{Serializer, byte_serialize};

use super::challenge::words;
use super::discovery::{Issuer, lists};
use super::record::{Client, Entry};
use super::refresh::{BeforeSending, Refresh, Tokens};
use super::{MAX_RESPONSE, Settings, TIMEOUT, assertion, refused, unix_time};
use crate::error::Fault;
use crate::transport::http::{KnownSecrets, sensitive};
use crate::transport::net::http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use crate::transport::net::http::{HeaderMap, HeaderValue, Method};
use crate::transport::net::{Address, Control, Dialer, Request, transient};

/// A token is refreshed a tenth of its life before its end, and at most this many seconds.
const MAX_MARGIN: u64 = 60;

impl Client {
    pub(super) fn named(id: &str, settings: &Settings, issuer: &Issuer) -> Self {
        let methods = &issuer.token_endpoint_auth_methods_supported;
        let posts_secret =
            lists(methods, "client_secret_post") && !lists(methods, "client_secret_basic");
        Self {
            id: id.into(),
            secret: settings.client_secret.clone(),
            posts_secret,
            is_named: true,
            signs: settings.private_key.is_some(),
        }
    }

    pub(super) fn register(
        url: &str,
        issuer: &Issuer,
        redirect: &str,
        scopes: &[String],
        dialer: &Dialer,
    ) -> Result<Self, Fault> {
        let methods = ["none", "client_secret_basic", "client_secret_post"].into_iter();
        let mut offered =
            methods.filter(|it| lists(&issuer.token_endpoint_auth_methods_supported, it));
        let method = offered.next().unwrap_or("none");
        let mut metadata = json!({
            "client_name": "steadfast",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            metadata["scope"] = scopes.join(" ").into();
        }
        let headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let answer = post(url, headers, metadata.to_string(), Vec::new(), dialer, &|| Ok(()));
        let answer = answer.map_err(|failure| failure.fault.context("cannot register a client"))?;
        let text = |name| answer[name].as_str().map(str::to_owned);
        let method = text("token_endpoint_auth_method").unwrap_or(method.into());
        Ok(Self {
            id: text("client_id")
                .ok_or_else(|| refused("the issuer has registered no client id"))?,
            secret: text("client_secret").filter(|it| !it.is_empty()),
            posts_secret: method != "client_secret_basic",
            is_named: false,
            signs: false,
        })
    }
}

pub(super) struct Failure {
    pub(super) fault: Fault,
    /// OAuth's name for the error, if the issuer gave one.
    pub(super) code: Option<String>,
    /// Whether the issuer may have granted the request all the same.
    pub(super) is_in_doubt: bool,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { fault, code: None, is_in_doubt: false }
    }
}

pub(super) struct Endpoint<'a> {
    pub(super) url: &'a str,
    pub(super) entry: &'a Entry,
    pub(super) settings: &'a Settings,
    pub(super) dialer: &'a Dialer,
    pub(super) before_sending: BeforeSending<'a>,
}

pub(super) type Form<'a> = Vec<(&'a str, &'a str)>;

impl<'a> Endpoint<'a> {
    pub(super) fn of(entry: &'a Entry, settings: &'a Settings, dialer: &'a Dialer) -> Self {
        Self { url: &entry.token_endpoint, entry, settings, dialer, before_sending: &|| Ok(()) }
    }

    /// `scopes` are those that the tokens have unless the issuer says otherwise.
    pub(super) fn tokens(&self, mut form: Form<'a>, scopes: &[String]) -> Result<Tokens, Failure> {
        form.extend(Some(("resource", self.entry.resource.as_str())).filter(|it| !it.1.is_empty()));
        let (began, answer) = (unix_time(), self.post(form)?);
        let text = |name| answer[name].as_str().filter(|it| !it.is_empty());
        let is_bearer = text("token_type").is_none_or(|it| !it.eq_ignore_ascii_case("dpop"));
        let access = text("access_token").filter(|_| is_bearer).ok_or_else(|| Failure {
            is_in_doubt: true,
            ..refused("the issuer's answer has no bearer token").into()
        })?;
        let life = answer["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
        let life = life.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0);
        Ok(Tokens {
            access: access.into(),
            refresh_at: life.map(|life| began.saturating_add(life - (life / 10).min(MAX_MARGIN))),
            expires_at: life.map(|life| began.saturating_add(life)),
            scopes: text("scope").map_or_else(|| scopes.to_vec(), words),
            refresh: text("refresh_token").map_or(Refresh::None, |it| Refresh::Unused(it.into())),
        })
    }

    pub(super) fn post(&self, form: Form<'_>) -> Result<Value, Failure> {
        let (client, mut form) = (&self.entry.client, form);
        let given = Some(self.settings).filter(|it| it.client_id.as_ref() == Some(&client.id));
        let secret = given.and_then(|it| it.client_secret.as_ref()).or(client.secret.as_ref());
        let key = self.settings.private_key.as_ref().filter(|_| client.is_named);
        if client.signs && key.is_none() {
            return Err(
                refused("this login's client signs its requests, so give its private key").into()
            );
        }
        let signed =
            key.map(|key| assertion::sign(key, &client.id, &self.entry.issuer)).transpose()?;
        let kind = HeaderValue::from_static("application/x-www-form-urlencoded");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, kind)]);
        let mut secrets = Vec::from_iter(secret.cloned());
        match (&signed, secret) {
            (Some(signed), _) => form.extend([
                ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                ("client_assertion", signed),
            ]),
            (None, Some(secret)) if client.posts_secret => form.push(("client_secret", secret)),
            (None, Some(secret)) => {
                let [id, secret] =
                    [&client.id, secret].map(|it| String::from_iter(byte_serialize(it.as_bytes())));
                let pair = BASE64_STANDARD.encode(format!("{id}:{secret}"));
                headers.extend(sensitive(&format!("Basic {pair}")).map(|it| (AUTHORIZATION, it)));
                secrets.push(pair);
            }
            (None, None) => {}
        }
        // Some issuers need it beside Basic authentication too, which RFC 6749 allows.
        form.push(("client_id", &client.id));
        let is_secret = |name| {
            ["code", "code_verifier", "refresh_token", "token", "client_assertion"].contains(name)
        };
        secrets.extend(form.iter().filter(|it| is_secret(&it.0)).map(|it| it.1.to_owned()));
        let body = Serializer::new(String::new()).extend_pairs(form).finish();
        post(self.url, headers, body, secrets, self.dialer, self.before_sending)
    }
}

fn post(
    url: &str,
    mut headers: HeaderMap,
    body: String,
    secrets: Vec<String>,
    dialer: &Dialer,
    before_sending: BeforeSending<'_>,
) -> Result<Value, Failure> {
    let (address, control) = (Address::parse(url).map_err(refused)?, Arc::<Control>::default());
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let (body, deadline) = (Some(body.as_bytes()), Some(Instant::now() + TIMEOUT));
    let request =
        Request { method: Method::POST, address: &address, headers, body, is_ours: true, deadline };
    let issuer = format!("the issuer at {}", address.origin());
    let lost = |fault: Fault| Failure {
        is_in_doubt: !control.exposure.is_unsent(),
        ..fault.context(&issuer).into()
    };
    // A connection of its own, since one that is reused may just have been closed.
    let connection = request.connect(dialer, &control).map_err(lost)?;
    before_sending()?;
    let pending = request.write(connection, None, &control);
    let mut response = pending.and_then(|it| it.response(deadline)).map_err(lost)?;
    let (status, body) = (response.status, response.read(MAX_RESPONSE));
    let body = if status.is_success() { body.map_err(lost)? } else { body.unwrap_or_default() };
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    // GitHub gives its errors with status 200.
    let code = answer["error"].as_str();
    if status.is_success() && code.is_none() {
        return Ok(answer);
    }
    let words = code.into_iter().chain(answer["error_description"].as_str());
    let words = KnownSecrets::new(secrets.into_iter())
        .mask(&String::from_iter(words.flat_map(|it| [": ", it])));
    let why = format!("{issuer} answered {status}{:.500}", words.replace(char::is_control, " "));
    Err(Failure {
        fault: if status.is_server_error() { transient(why) } else { refused(why) },
        code: code.map(Into::into),
        // These are a gateway's, which may have passed the request on.
        is_in_doubt: matches!(status.as_u16(), 502 | 504 | 520..),
    })
}
