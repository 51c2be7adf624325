//! One named server: its client, or why it has none.

use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;

use super::events::Events;
use super::{ConfigError, ServerConfig};
use crate::error::{Delivery, Error, ErrorKind, Fault};
use crate::{State, mcp};

/// How one server of a [`Registry`](super::Registry) is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerStatus {
    /// It has a client in this state, and no failure is known. `ShuttingDown` is an idle stop.
    Usable(State),
    /// The registry's last use found that it crashed or cannot start. The next use tries again.
    Failed(Error),
    /// Its entry in the file cannot be used.
    Misconfigured(ConfigError),
    /// The file turns it off.
    Disabled,
    /// The registry or this client was shut down, for good.
    ShutDown,
}

pub(super) struct Slot {
    name: Arc<str>,
    /// `None` for a client that the user inserted.
    config: Option<ServerConfig>,
    client: Result<mcp::Client, ConfigError>,
    /// The last failure and the epoch in which it was seen. It is not reported once a newer server runs.
    failure: Mutex<Option<(u64, Error)>>,
}

impl Slot {
    pub(super) fn inserted(name: String, client: mcp::Client) -> Self {
        Self { name: name.into(), config: None, client: Ok(client), failure: Mutex::default() }
    }

    pub(super) fn loaded(
        config: &ServerConfig,
        adjust: impl FnOnce(&str, mcp::Builder) -> mcp::Builder,
    ) -> Self {
        Self {
            name: config.name().into(),
            config: Some(config.clone()),
            client: config.builder().map(|builder| adjust(config.name(), builder).build()),
            failure: Mutex::default(),
        }
    }

    pub(super) fn reporting_to(self, events: &Arc<Events>) -> Arc<Self> {
        self.client.iter().for_each(|client| events.follow(&self.name, client));
        Arc::new(self)
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn is_inserted(&self) -> bool {
        self.config.is_none()
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.config.as_ref().is_none_or(ServerConfig::is_enabled)
    }

    pub(super) fn runs(&self, config: &ServerConfig) -> bool {
        self.config.as_ref().is_some_and(|own| own.runs_like(config))
    }

    pub(super) fn shares_client_with(&self, other: &Self) -> bool {
        matches!((&self.client, &other.client), (Ok(a), Ok(b)) if ptr::eq(a.protocol(), b.protocol()))
    }

    pub(super) fn client(&self) -> Result<&mcp::Client, Error> {
        self.client.as_ref().map_err(|error| {
            let fault =
                Fault::new(ErrorKind::InvalidInput, error.to_string()).with_source(error.clone());
            Error::new(&self.name, "start", Delivery::NotSent, fault)
        })
    }

    /// Uses the client, and remembers a failure of the server itself.
    pub(super) fn call<T>(
        &self,
        call: impl FnOnce(&mcp::Client) -> Result<T, Error>,
    ) -> Result<T, Error> {
        call(self.client()?).inspect_err(|error| self.note(error))
    }

    pub(super) fn note(&self, error: &Error) {
        use ErrorKind::{ConnectionLost, RecoveryFailed, RecoveryPanicked, StartFailed};
        if let Ok(client) = &self.client
            && matches!(
                error.kind(),
                StartFailed | RecoveryFailed | RecoveryPanicked | ConnectionLost
            )
        {
            let failure = (client.epoch(), error.clone());
            *self.failure.lock() = Some(failure);
        }
    }

    pub(super) fn status(&self) -> ServerStatus {
        let client = match &self.client {
            Ok(client) => client,
            Err(error) if self.is_enabled() => return ServerStatus::Misconfigured(error.clone()),
            Err(_) => return ServerStatus::Disabled,
        };
        let failure = self.failure.lock().clone().filter(|(epoch, _)| *epoch == client.epoch());
        match (client.state(), failure) {
            _ if client.is_shut_down() => ServerStatus::ShutDown,
            (State::Idle | State::Recovering, Some((_, error))) => ServerStatus::Failed(error),
            (state, _) => ServerStatus::Usable(state),
        }
    }

    pub(super) fn shutdown(&self) {
        self.client.iter().for_each(mcp::Client::shutdown);
    }
}
