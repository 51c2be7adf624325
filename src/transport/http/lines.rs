//! Connections for reuse.
//!
//! ureq can shut down an agent but not a request. So each exchange has an agent to itself, called
//! a line, which holds at most one connection.

use std::time::Duration;

use parking_lot::Mutex;
use ureq::Agent;
use ureq::config::{Config, ConfigBuilder};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;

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
    if home.is_loopback() { config.proxy(None) } else { config }
}

pub(super) struct Lines {
    config: Config,
    dialer: Dialer,
    idle: Mutex<Vec<Agent>>,
}

impl Lines {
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

    pub(super) fn put_back(&self, line: Agent) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(line);
        }
    }

    pub(super) fn close(&self) {
        self.idle.lock().clear();
    }
}
