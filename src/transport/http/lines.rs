//! Connections for reuse.
//!
//! ureq can shut down an agent but not a request. So each exchange has an agent to itself, called
//! a line, which holds at most one connection.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use ureq::Agent;
use ureq::config::{Config, ConfigBuilder};
use ureq::typestate::AgentScope;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, Transport};

use super::Address;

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
    connector: SharedConnector,
    idle: Mutex<Vec<Agent>>,
}

impl Lines {
    pub(super) fn new(config: Config) -> Self {
        Self { config, connector: SharedConnector::default(), idle: Mutex::default() }
    }

    pub(super) fn take(&self) -> Agent {
        let idle = self.idle.lock().pop();
        idle.unwrap_or_else(|| {
            let (config, connector) = (self.config.clone(), self.connector.clone());
            Agent::with_parts(config, connector, DefaultResolver::default())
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

/// Lets all lines share one parsed root store and one cache of TLS sessions.
#[derive(Clone, Debug, Default)]
struct SharedConnector(Arc<DefaultConnector>);

impl Connector for SharedConnector {
    type Out = Box<dyn Transport>;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        chained: Option<()>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        self.0.connect(details, chained)
    }
}
