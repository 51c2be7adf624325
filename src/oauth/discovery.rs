//! Finds a server's issuer, and what to ask it for.
//!
//! Each address that another party names must be one that a redirect from there could lead to.

use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::challenge::{Challenge, union};
use super::{MAX_RESPONSE, Settings, TIMEOUT, refused};
use crate::error::Fault;
use crate::transport::http::{KnownSecrets, Site};
use crate::transport::net::http::header::{ACCEPT, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use crate::transport::net::http::{HeaderMap, HeaderValue, Method};
use crate::transport::net::{Address, Request, Response, text_of};

const MAX_REDIRECTS: usize = 5;

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Issuer {
    pub(super) issuer: String,
    pub(super) authorization_endpoint: Option<String>,
    pub(super) token_endpoint: String,
    pub(super) registration_endpoint: Option<String>,
    pub(super) revocation_endpoint: Option<String>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) client_id_metadata_document_supported: Option<bool>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

pub(super) struct Discovered {
    pub(super) issuer: Issuer,
    /// Empty if none is to be sent.
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
}

pub(super) fn check_encryption(site: &Site) -> Result<(), Fault> {
    let checked = encrypted(site.home.clone()).map(drop);
    checked.map_err(|fault| fault.remark("a token must not travel in the clear"))
}

/// What the server says to a read without a token. Some let a handshake through.
pub(super) fn probe(site: &Site) -> Result<Challenge, Fault> {
    let body = br#"{"jsonrpc":"2.0","id":0,"method":"tools/list","params":{}}"#;
    let (_, response) = fetch(site, &site.home, Some(body))?;
    let values = response.headers.get_all(WWW_AUTHENTICATE).iter();
    Ok(Challenge::parse(&Vec::from_iter(values.map(|it| text_of(it).into_owned())), false))
}

pub(super) fn discover(
    site: &Site,
    settings: &Settings,
    challenge: Challenge,
) -> Result<Discovered, Fault> {
    check_encryption(site)?;
    let is_given = settings.resource.is_some()
        && (settings.metadata_url.is_some() || settings.endpoints.is_some());
    let metadata = resource_metadata(site, &challenge)
        .or_else(|fault| if is_given { Ok(None) } else { Err(fault) })?;
    let resource = match (&settings.resource, &metadata) {
        (Some(given), _) => given.clone(),
        (None, Some(it)) if covers(&it.resource, &site.home) => it.resource.clone(),
        (None, Some(it)) => {
            let resource = KnownSecrets::new(site.home.secrets()).mask(&it.resource);
            let why = format!("the server's metadata is for another resource, `{resource:.200}`");
            return Err(refused(why).remark("if that is right, set it as the OAuth resource"));
        }
        (None, None) => {
            site.home.url().origin().ascii_serialization()
                + site.home.url().path().trim_end_matches('/')
        }
    };
    let (named, supported) =
        metadata.map(|it| (it.authorization_servers, it.scopes_supported)).unwrap_or_default();
    let issuer = find_issuer(site, settings, named.unwrap_or_default())?;
    let asked = Some(challenge.scopes).filter(|scopes| !scopes.is_empty());
    let first = settings.scopes.clone().or(asked).or(supported).unwrap_or_default();
    Ok(Discovered { issuer, resource, scopes: union([&first, &challenge.missing_scopes]) })
}

/// Whether `resource` is the server's URL, or lies above it. A query in it must be the server's.
pub(super) fn covers(resource: &str, home: &Address) -> bool {
    Address::parse(resource).is_ok_and(|resource| {
        let rest = home.url().path().strip_prefix(resource.url().path().trim_end_matches('/'));
        resource.origin() == home.origin()
            && resource.url().query().is_none_or(|it| Some(it) == home.url().query())
            && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
    })
}

fn resource_metadata(
    site: &Site,
    challenge: &Challenge,
) -> Result<Option<ResourceMetadata>, Fault> {
    const ROOT: &str = "/.well-known/oauth-protected-resource";
    let below = format!("{ROOT}{}", site.home.url().path().trim_end_matches('/'));
    let find = |places| Ok(first_document(site, &site.home, places)?.map(|(_, metadata)| metadata));
    // A server behind a gateway may name an address that is right only inside.
    match find(Vec::from_iter(challenge.resource_metadata.clone())) {
        Ok(Some(named)) => Ok(Some(named)),
        named => find(vec![below, ROOT.into()])?.map_or(named, |usual| Ok(Some(usual))),
    }
}

fn find_issuer(site: &Site, settings: &Settings, named: Vec<String>) -> Result<Issuer, Fault> {
    let given = |url: &str| Address::parse(url).map_err(refused);
    if let Some((authorization, token)) = &settings.endpoints {
        let base = given(authorization)?;
        let issuer = settings.issuer.clone().unwrap_or(base.url().origin().ascii_serialization());
        return Issuer::assumed(issuer, authorization, token).checked(&base);
    }
    // A server of 2025-03-26 has no metadata, and is its own issuer.
    let own = site.home.url().origin().ascii_serialization();
    let expected = settings.issuer.as_ref();
    let url = named
        .iter()
        .find(|it| Some(*it) == expected)
        .or(named.first())
        .or(expected)
        .unwrap_or(&own);
    let (base, places) = match &settings.metadata_url {
        Some(url) => (given(url)?, vec![url.clone()]),
        None => {
            let base = if Some(url) == expected { given(url)? } else { follow(&site.home, url)? };
            let path = base.url().path().trim_end_matches('/');
            let places = [
                format!("/.well-known/oauth-authorization-server{path}"),
                format!("/.well-known/openid-configuration{path}"),
                format!("{}{path}/.well-known/openid-configuration", base.origin()),
            ];
            (base.clone(), places.into())
        }
    };
    let Some((found_at, issuer)) =
        first_document::<Issuer>(site, &encrypted(base.clone())?, places)?
    else {
        if named.is_empty() && expected.is_none() && settings.metadata_url.is_none() {
            let registration_endpoint = Some("/register".into());
            let assumed = Issuer::assumed(own.clone(), "/authorize", "/token");
            return Issuer { registration_endpoint, ..assumed }.checked(&base);
        }
        return Err(refused(format!("the issuer at {} has no OAuth metadata", base.origin())));
    };
    // A bare origin is written with and without its slash.
    let is_same = |a: &str, b: &str| {
        a == b || (base.url().path() == "/" && a.trim_end_matches('/') == b.trim_end_matches('/'))
    };
    match expected.or(settings.metadata_url.is_none().then_some(url)) {
        Some(expected) if !is_same(expected, &issuer.issuer) => {
            let why = format!(
                "the metadata is of the issuer `{:.200}`, and not of `{expected:.200}`",
                issuer.issuer
            );
            Err(refused(why).remark("if that is right, set it as the OAuth issuer"))
        }
        _ if settings.metadata_url.is_some() || expected.is_none() => issuer.checked(&found_at),
        _ => issuer.checked(&found_at)?.vouched_for(&base),
    }
}

impl Issuer {
    fn assumed(issuer: String, authorization: &str, token: &str) -> Self {
        Self {
            issuer,
            authorization_endpoint: Some(authorization.into()),
            token_endpoint: token.into(),
            code_challenge_methods_supported: Some(vec!["S256".into()]),
            ..Self::default()
        }
    }

    /// Anybody can claim the name of an issuer that the user has set. So metadata from another origin
    /// must not lead a secret, a token or a code away from there.
    fn vouched_for(self, source: &Address) -> Result<Self, Fault> {
        let origin = |url: &str| Address::parse(url).ok().map(|it| it.origin().to_owned());
        let own = origin(&self.issuer);
        let mut others = self.registration_endpoint.iter().chain(&self.revocation_endpoint);
        let stays = origin(&self.token_endpoint) == own && others.all(|url| origin(url) == own);
        if stays || own.as_deref() == Some(source.origin()) {
            return Ok(self);
        }
        let why = format!(
            "the metadata at {} sends tokens past the issuer that you have set",
            source.origin()
        );
        Err(refused(why).remark("if that is right, set the OAuth metadata URL"))
    }

    /// With absolute URLs, each of which is safe to use or to open.
    fn checked(mut self, base: &Address) -> Result<Self, Fault> {
        let resolve = |url: &str| Ok::<_, Fault>(encrypted(follow(base, url)?)?.url().to_string());
        self.token_endpoint = resolve(&self.token_endpoint)?;
        for url in [&mut self.authorization_endpoint, &mut self.registration_endpoint]
            .into_iter()
            .flatten()
        {
            *url = resolve(url)?;
        }
        self.revocation_endpoint = self.revocation_endpoint.and_then(|url| resolve(&url).ok());
        Ok(self)
    }
}

pub(super) fn lists(list: &Option<Vec<String>>, word: &str) -> bool {
    list.iter().flatten().any(|listed| listed == word)
}

fn follow(from: &Address, url: &str) -> Result<Address, Fault> {
    from.follow(url).map_err(|why| refused(format!("an address for OAuth is refused: {why}")))
}

fn encrypted(address: Address) -> Result<Address, Fault> {
    match address.is_secure() || address.is_loopback() {
        true => Ok(address),
        false => Err(refused(format!("the connection to {} is not encrypted", address.origin()))),
    }
}

/// The first of these places that has such a document. A page or an error of the client's is none.
fn first_document<T: DeserializeOwned>(
    site: &Site,
    base: &Address,
    mut places: Vec<String>,
) -> Result<Option<(Address, T)>, Fault> {
    places.dedup();
    let mut outage = None;
    for place in places {
        let (address, mut response) = fetch(site, &follow(base, &place)?, None)?;
        if response.status.is_server_error() || response.status == 429 {
            outage = Some(format!(
                "{} answered {} for its OAuth metadata",
                address.origin(),
                response.status
            ));
        } else if response.status.is_success()
            && !response.is_event_stream()
            && let Ok(document) = serde_json::from_slice(&response.read(MAX_RESPONSE)?)
        {
            return Ok(Some((address, document)));
        }
    }
    outage.map_or(Ok(None), |why| Err(Fault::lost(why)))
}

/// A GET, or a POST that changes nothing, with its redirects.
fn fetch(
    site: &Site,
    address: &Address,
    body: Option<&[u8]>,
) -> Result<(Address, Response), Fault> {
    let (mut address, mut is_ours) = (address.clone(), true);
    let deadline = Some(Instant::now() + TIMEOUT);
    for _ in 0..=MAX_REDIRECTS {
        is_ours &= address.origin() == site.home.origin();
        let mut headers = if is_ours { site.headers.clone() } else { HeaderMap::new() };
        let accepted =
            if body.is_some() { "application/json, text/event-stream" } else { "application/json" };
        headers.insert(ACCEPT, HeaderValue::from_static(accepted));
        headers.extend(body.map(|_| (CONTENT_TYPE, HeaderValue::from_static("application/json"))));
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let request = Request { method, address: &address, headers, body, is_ours: true, deadline };
        let response = request.send(&site.dialer, None, &Arc::default());
        let response = response.map_err(|fault| fault.context(address.origin()))?;
        match response.headers.get(LOCATION).filter(|_| response.status.is_redirection()) {
            Some(location) => address = follow(&address, &text_of(location))?,
            None => return Ok((address, response)),
        }
    }
    Err(refused(format!("OAuth discovery was redirected more than {MAX_REDIRECTS} times")))
}
