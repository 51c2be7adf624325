//! URLs. They can hold secrets, so nothing here shows more of one than its origin.

use std::net::IpAddr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::http::Uri;

/// A shorter segment of a path is taken for a word, which helps in "Cannot POST /word".
const SHORTEST_KEY: usize = 12;

#[derive(Clone)]
pub(crate) struct Address(Arc<Parts>);

struct Parts {
    /// Without userinfo or fragment.
    url: Url,
    uri: Uri,
    origin: String,
    userinfo: Option<Vec<u8>>,
}

impl Address {
    /// Reads a URL as a browser does.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "https" if !cfg!(feature = "tls") => {
                return Err("an https URL needs steadfast's feature `tls`".into());
            }
            "http" | "https" => {}
            _ => return Err("the URL must begin with http:// or https://".into()),
        }
        // A browser would take the path for the host, and a variable that is not set leaves this.
        if rest.is_empty() || rest.starts_with(['/', '\\']) {
            return Err("the URL has no host".into());
        }
        let mut url = Url::parse(text).map_err(|error| match error {
            url::ParseError::InvalidPort => "the URL's port is out of range".into(),
            error => invalid(error),
        })?;
        let userinfo = match (url.username(), url.password()) {
            ("", None) => None,
            (user, password) => Some(format!("{user}:{}", password.unwrap_or_default())),
        };
        _ = (url.set_username(""), url.set_password(None));
        url.set_fragment(None);
        let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
        Ok(Self(Arc::new(Parts {
            uri: url.as_str().parse().map_err(invalid)?,
            origin: format!("{}://{host}:{}", url.scheme(), port.unwrap_or_default()),
            userinfo: userinfo.map(|it| percent_decode_str(&it).collect()),
            url,
        })))
    }

    /// Where a URL that this server names leads, if it is safe to send a request there.
    pub(crate) fn follow(&self, reference: &str) -> Result<Self, String> {
        let next = Self::parse(self.url().join(reference).map_err(invalid)?.as_str())?;
        if self.is_secure() && !next.is_secure() {
            Err(format!("{} is not encrypted", next.origin()))
        } else if next.is_loopback() && !self.is_loopback() {
            Err(format!("{} is on this machine, and the server is not", next.origin()))
        } else {
            Ok(next)
        }
    }

    pub(crate) fn origin(&self) -> &str {
        &self.0.origin
    }

    /// Whether the two are the same URL, but for a slash at the end of the path.
    pub(crate) fn differs_by_slash(&self, other: &Self) -> bool {
        let (own, others) = (self.url().path(), other.url().path());
        (own.strip_suffix('/') == Some(others) || others.strip_suffix('/') == Some(own))
            && (self.origin(), self.url().query()) == (other.origin(), other.url().query())
    }

    pub(crate) fn is_secure(&self) -> bool {
        self.url().scheme() == "https"
    }

    /// Without the brackets of an IPv6 address.
    pub(super) fn host(&self) -> &str {
        self.url().host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        self.url().port_or_known_default().unwrap_or_default()
    }

    pub(super) fn ip(&self) -> Option<IpAddr> {
        match self.url().host()? {
            Host::Ipv4(ip) => Some(ip.into()),
            Host::Ipv6(ip) => Some(ip.to_canonical()),
            Host::Domain(_) => None,
        }
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.ip() {
            Some(ip) => ip.is_loopback() || ip.is_unspecified(),
            None => self.host().trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        }
    }

    /// The whole URL, which no error may show.
    pub(crate) fn url(&self) -> &Url {
        &self.0.url
    }

    pub(super) fn uri(&self) -> Uri {
        self.0.uri.clone()
    }

    /// `user:password`, decoded.
    pub(crate) fn userinfo(&self) -> Option<&[u8]> {
        self.0.userinfo.as_deref()
    }

    /// The values in the query and what may be keys in the path, as written and decoded.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = String> {
        let pairs = self.url().query().into_iter().flat_map(|query| query.split('&'));
        let values = pairs.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let keys = self.url().path().split('/').filter(|it| it.len() >= SHORTEST_KEY);
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        values.chain(keys).flat_map(move |text| [text.to_owned(), decoded(text)])
    }
}

fn invalid(error: impl std::fmt::Display) -> String {
    format!("the URL is invalid: {error}")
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
        assert_eq!(
            at("http://me:pw@example.test/a?k=v#f").url().as_str(),
            "http://example.test/a?k=v"
        );
    }

    #[test]
    fn loopback_is_known_by_address_and_by_name() {
        for host in [
            "127.0.0.1",
            "2130706433",
            "127.1",
            "127.8.0.1",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "a.LOCALHOST.",
        ] {
            assert!(at(&format!("http://{host}:1/")).is_loopback(), "{host}");
        }
        for host in ["localhost.example.test", "127.0.0.1.example.test", "notlocalhost"] {
            assert!(!at(&format!("http://{host}/")).is_loopback(), "{host}");
        }
    }

    #[test]
    fn what_a_browser_accepts_is_sent_as_it_would_send_it() {
        for (given, sent) in [
            ("http://a.test/mcp?tools[]=a&b={c}|d^`", "http://a.test/mcp?tools[]=a&b={c}|d^`"),
            (
                "http://a.test/my files/é[1]?q=100% \"x\"",
                "http://a.test/my%20files/%C3%A9[1]?q=100%%20%22x%22",
            ),
            ("http://Bücher.test", "http://xn--bcher-kva.test/"),
        ] {
            assert_eq!(at(given).uri(), sent);
        }
    }

    #[test]
    fn references_are_resolved() {
        let base = at("http://example.test/a/sse?key=1");
        assert_eq!(
            base.follow("post?s=2").unwrap().url().as_str(),
            "http://example.test/a/post?s=2"
        );
        assert_eq!(base.follow("//other.test/x").unwrap().url().as_str(), "http://other.test/x");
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
