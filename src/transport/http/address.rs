//! URLs. They can hold secrets, so nothing here shows more of one than its origin.

use std::net::IpAddr;

use fluent_uri::pct_enc::{EStr, Encoder};
use fluent_uri::{Uri, UriRef};

/// A shorter segment of a path is taken for a word, which helps in "Cannot POST /word".
const SHORTEST_KEY: usize = 12;

#[derive(Clone)]
pub(super) struct Address {
    /// Without userinfo or fragment.
    url: Uri<String>,
    secure: bool,
    host: String,
    port: u16,
    userinfo: Option<Vec<u8>>,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let invalid = |error| format!("the URL is invalid: {error}");
        let text = text.trim();
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        let (scheme, secure, usual_port) = match scheme.as_deref() {
            Some("http") => ("http", false, 80),
            Some("https") if cfg!(feature = "tls") => ("https", true, 443),
            Some("https") => return Err("an https URL needs steadfast's feature `tls`".into()),
            _ => return Err("the URL must begin with http:// or https://".into()),
        };
        let given = Uri::parse(text).map_err(invalid)?;
        let authority = given.authority().filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or("the URL has no host")?;
        let port = authority.port_to_u16().map_err(|_| "the URL's port is out of range")?;
        let host = authority.host().to_ascii_lowercase();
        let url = format!(
            "{scheme}://{host}{}{}{}",
            port.map(|port| format!(":{port}")).unwrap_or_default(),
            given.path(),
            given.query().map(|query| format!("?{query}")).unwrap_or_default(),
        );
        Ok(Self {
            url: Uri::parse(url).map_err(|(error, _)| invalid(error))?,
            secure,
            host,
            port: port.unwrap_or(usual_port),
            userinfo: authority.userinfo().map(|info| info.decode().to_bytes().into_owned()),
        })
    }

    /// Where a `Location` or an `endpoint` event leads, if it is safe to send a message there.
    pub(super) fn follow(&self, reference: &str) -> Result<Self, String> {
        let invalid = |error: &dyn std::fmt::Display| format!("the URL is invalid: {error}");
        let reference = UriRef::parse(reference.trim()).map_err(|error| invalid(&error))?;
        let next = reference.resolve_against(&self.url).map_err(|error| invalid(&error))?;
        let next = Self::parse(next.as_str())?;
        if self.secure && !next.secure {
            Err(format!("{} is not encrypted", next.origin()))
        } else if next.is_loopback() && !self.is_loopback() {
            Err(format!("{} is on this machine, and the server is not", next.origin()))
        } else {
            Ok(next)
        }
    }

    pub(super) fn origin(&self) -> String {
        format!("{}://{}:{}", self.url.scheme(), self.host, self.port)
    }

    /// Whether the two are the same URL, but for a slash at the end of the path.
    pub(super) fn differs_by_slash(&self, other: &Self) -> bool {
        let (own, others) = (self.url.path().as_str(), other.url.path().as_str());
        (own.strip_suffix('/') == Some(others) || others.strip_suffix('/') == Some(own))
            && (self.origin(), self.url.query()) == (other.origin(), other.url.query())
    }

    pub(super) fn is_loopback(&self) -> bool {
        match self.host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.to_canonical().is_loopback() || ip.is_unspecified(),
            Err(_) => self.host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        }
    }

    /// The whole URL, for the request line only.
    pub(super) fn reveal(&self) -> &str {
        self.url.as_str()
    }

    /// `user:password`, decoded.
    pub(super) fn userinfo(&self) -> Option<&[u8]> {
        self.userinfo.as_deref()
    }

    /// The values in the query and what may be keys in the path, as written and decoded.
    pub(super) fn secrets(&self) -> impl Iterator<Item = String> {
        let pairs = self.url.query().into_iter().flat_map(|query| query.split('&'));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let keys = self.url.path().split('/').filter(|it| it.as_str().len() >= SHORTEST_KEY);
        values.flat_map(spellings).chain(keys.flat_map(spellings))
    }
}

fn spellings(text: &EStr<impl Encoder>) -> [String; 2] {
    [text.to_string(), text.decode().to_string_lossy().into_owned()]
}

#[cfg(test)]
mod tests {
    use super::Address;

    fn at(url: &str) -> Address {
        Address::parse(url).unwrap()
    }

    #[test]
    fn an_origin_ignores_case_and_the_usual_port() {
        assert_eq!(at(" HTTP://me:pw@Example.test/a?k=v#f\n").origin(), "http://example.test:80");
        assert_eq!(at("http://me:pw@example.test/a?k=v#f").reveal(), "http://example.test/a?k=v");
    }

    #[test]
    fn loopback_is_known_by_address_and_by_name() {
        for host in ["127.0.0.1", "127.8.0.1", "[::1]", "[::ffff:127.0.0.1]", "a.LOCALHOST."] {
            assert!(at(&format!("http://{host}:1/")).is_loopback(), "{host}");
        }
        for host in ["localhost.example.test", "127.0.0.1.example.test", "notlocalhost"] {
            assert!(!at(&format!("http://{host}/")).is_loopback(), "{host}");
        }
    }

    #[test]
    fn references_are_resolved() {
        let base = at("http://example.test/a/sse?key=1");
        assert_eq!(base.follow("post?s=2").unwrap().reveal(), "http://example.test/a/post?s=2");
        assert_eq!(base.follow("//other.test/x").unwrap().reveal(), "http://other.test/x");
    }

    #[test]
    fn a_remote_server_cannot_point_at_this_machine() {
        let refusal = at("http://example.test/").follow("http://localhost:1/").err().unwrap();
        assert!(refusal.contains("on this machine"), "{refusal}");
    }

    #[cfg(feature = "tls")]
    #[test]
    fn encryption_is_never_given_up() {
        let refusal = at("https://example.test/").follow("http://example.test/").err().unwrap();
        assert!(refusal.contains("not encrypted"), "{refusal}");
    }
}
