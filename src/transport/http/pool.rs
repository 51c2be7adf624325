//! Connections for reuse.
//!
//! ureq can shut down an agent but not a request. So each exchange has an agent to itself, which
//! holds at most one connection.

use std::time::Duration;

use parking_lot::Mutex;
use ureq::config::{Config, ConfigBuilder};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Agent, Proxy, ProxyProtocol};

use super::Address;
use super::dial::Dialer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Servers close idle connections after 2 s or more, and a POST that meets the close is `Unknown`.
const FRESH_FOR: Duration = Duration::from_secs(1);
const MAX_IDLE: usize = 8;

pub(super) fn config(home: &Address) -> ConfigBuilder<AgentScope> {
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(1)
        .max_idle_age(FRESH_FOR)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .user_agent(concat!("steadfast/", env!("CARGO_PKG_VERSION")));
    let first = Proxy::try_from_env().filter(|_| !home.is_loopback());
    config.proxy(first.map(|first| usable_proxy(first, home, |name| std::env::var(name).ok())))
}

/// ureq takes `ALL_PROXY` first, which is often a SOCKS proxy beside one that we can use.
fn usable_proxy(first: Proxy, home: &Address, variable: impl Fn(&str) -> Option<String>) -> Proxy {
    let speaks_http =
        |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
    if speaks_http(&first) || home.reveal().parse().is_ok_and(|uri| first.is_no_proxy(&uri)) {
        return first;
    }
    let others = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"].into_iter();
    others.filter_map(|name| Proxy::new(&variable(name)?).ok()).find(speaks_http).unwrap_or(first)
}

pub(super) struct ConnectionPool {
    config: Config,
    dialer: Dialer,
    idle: Mutex<Vec<Agent>>,
}

impl ConnectionPool {
    pub(super) fn new(config: Config) -> Self {
        Self { config, dialer: Dialer::default(), idle: Mutex::default() }
    }

    pub(super) fn take(&self) -> Agent {
        let idle = self.idle.lock().pop();
        idle.unwrap_or_else(|| {
            let (config, dialer) = (self.config.clone(), self.dialer.clone());
            Agent::with_parts(config, dialer, DefaultResolver::default())
        })
    }

    pub(super) fn put_back(&self, agent: Agent) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(agent);
        }
    }

    pub(super) fn close(&self) {
        self.idle.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_http_proxy_is_preferred_to_socks() {
        let home = Address::parse("https://mcp.example/").unwrap();
        let port = |first: Proxy, other: Option<&str>| {
            let variable = |name: &str| other.filter(|_| name == "https_proxy").map(Into::into);
            usable_proxy(first, &home, variable).port()
        };
        let socks = || Proxy::builder(ProxyProtocol::Socks5).host("localhost").port(1);
        let other = Some("http://localhost:2");
        assert_eq!(port(socks().build().unwrap(), other), 2);
        assert_eq!(port(socks().build().unwrap(), None), 1);
        assert_eq!(port(socks().no_proxy("mcp.example").build().unwrap(), other), 1);
        assert_eq!(port(Proxy::new("http://localhost:3").unwrap(), other), 3);
    }
}
