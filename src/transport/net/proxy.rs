//! Which proxy a URL is reached through, by the variables that curl reads.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::Address;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Proxies {
    http: Option<String>,
    https: Option<String>,
    exceptions: String,
}

impl Proxies {
    pub(super) fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &&str| variable(name).filter(|value| !value.trim().is_empty());
        let first = |names: &[&str]| names.iter().find_map(set);
        // In a CGI program, a request's `Proxy` header becomes this variable.
        let upper = if set(&"REQUEST_METHOD").is_none() { "HTTP_PROXY" } else { "http_proxy" };
        Self {
            http: first(&["http_proxy", upper, "all_proxy", "ALL_PROXY"]),
            https: first(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exceptions: first(&["no_proxy", "NO_PROXY"]).unwrap_or_default(),
        }
    }

    /// A proxy that cannot be used is an error, and is not gone round.
    pub(super) fn choose(&self, target: &Address) -> Result<Option<Address>, String> {
        let proxy = if target.is_secure() { &self.https } else { &self.http };
        let mut exceptions = self.exceptions.split(|it: char| it == ',' || it.is_whitespace());
        let is_direct = target.is_loopback() || exceptions.any(|entry| covers(entry, target));
        let Some(proxy) = proxy.as_deref().map(str::trim).filter(|_| !is_direct) else {
            return Ok(None);
        };
        let chosen = match proxy.split_once("://") {
            Some((scheme, _)) if scheme.to_ascii_lowercase().starts_with("socks") => {
                return Err(
                    "SOCKS proxies are not supported: set HTTPS_PROXY to an HTTP one".into()
                );
            }
            Some(("http", rest)) => Address::parse(&with_port(rest)),
            Some(_) => Address::parse(proxy),
            None => Address::parse(&with_port(proxy)),
        };
        chosen.map(Some).map_err(|flaw| format!("the proxy's variable is of no use: {flaw}"))
    }
}

/// As with curl, a plain proxy is at port 1080 unless it names another.
fn with_port(proxy: &str) -> String {
    let proxy = proxy.trim_end_matches('/');
    let has_port = proxy.rsplit(['@', ']']).next().is_some_and(|host| host.contains(':'));
    format!("http://{proxy}{}", if has_port { "" } else { ":1080" })
}

/// Whether one entry of `NO_PROXY` names the target.
fn covers(entry: &str, target: &Address) -> bool {
    let entry = entry.strip_suffix(&format!(":{}", target.port())).unwrap_or(entry);
    let name = entry.replace(['[', ']'], "").to_ascii_lowercase();
    if let Some(ip) = target.ip() {
        return name == "*"
            || name.parse::<IpAddr>() == Ok(ip)
            || name.parse::<IpNet>().is_ok_and(|range| range.contains(&ip));
    }
    let domain = name.trim_start_matches('*').trim_matches('.');
    let below = target.host().trim_end_matches('.').strip_suffix(domain);
    name == "*"
        || (!domain.is_empty() && below.is_some_and(|it| it.is_empty() || it.ends_with('.')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)], url: &str) -> Result<Option<u16>, String> {
        let value = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let proxy = Proxies::read(value).choose(&Address::parse(url).unwrap());
        proxy.map(|proxy| proxy.map(|proxy| proxy.port()))
    }

    #[cfg(feature = "tls")]
    #[test]
    fn the_scheme_decides_and_all_proxy_comes_last() {
        let all =
            [("ALL_PROXY", "socks5://p:1"), ("HTTP_PROXY", "p:2"), ("https_proxy", "http://p:3")];
        assert_eq!(chosen(&all, "http://a.test"), Ok(Some(2)));
        assert_eq!(chosen(&all, "https://a.test"), Ok(Some(3)));
        assert_eq!(chosen(&all, "https://localhost"), Ok(None));
        assert_eq!(chosen(&all[1..2], "https://a.test"), Ok(None));
        assert_eq!(chosen(&[all[1], ("REQUEST_METHOD", "GET")], "http://a.test"), Ok(None));
        assert_eq!(
            chosen(&[("all_proxy", "p:4"), ("http_proxy", "")], "http://a.test"),
            Ok(Some(4))
        );
        assert!(chosen(&all[..2], "https://a.test").unwrap_err().contains("SOCKS"));
    }

    #[test]
    fn exceptions_are_domains_addresses_and_ranges() {
        let list = "a.test, .B.test *.c.test,,10.0.0.0/8 , [fd00::1],fd01::/16,d.test:81,1.2.3";
        let is_direct = |list, host| {
            chosen(&[("http_proxy", "p:1"), ("NO_PROXY", list)], &format!("http://{host}"))
                == Ok(None)
        };
        for host in [
            "a.test.",
            "x.a.test",
            "b.test",
            "x.c.test",
            "10.9.8.7",
            "[fd00::1]",
            "[fd01::9]",
            "d.test:81",
        ] {
            assert!(is_direct(list, host), "{host}");
        }
        for host in ["xa.test", "a.test.org", "11.0.0.1", "[fd00::2]", "d.test", "9.1.2.3"] {
            assert!(!is_direct(list, host) && is_direct("*", host), "{host}");
        }
    }
}
