//! A transport as data, from which another process can reach the very same server.

use std::any::Any;
use std::io;

use serde::{Deserialize, Serialize};

use super::command::Command;
use super::details::Facts;
#[cfg(feature = "http")]
use super::http_recipe::HttpRecipe;
use crate::error::secrets::Secrets;
#[cfg(feature = "websocket")]
use crate::transport::executor::Endpoint;
use crate::transport::executor::Place;
use crate::transport::{Executor, Process, Transport};

/// It holds secrets, so it is not `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) enum Recipe {
    Process {
        /// What runs on this machine, with nothing left to inherit.
        local: Command,
        /// The server, if `local` is its executor.
        remote: Option<Command>,
    },
    #[cfg(feature = "http")]
    Http(Box<HttpRecipe>),
    /// It has a name of its own, so that an earlier daemon refuses it and does not go round the proxy.
    #[cfg(feature = "http")]
    ProxiedHttp(Box<HttpRecipe>),
    #[cfg(feature = "websocket")]
    Executor { endpoint: Box<Endpoint>, server: Command },
}

impl Recipe {
    /// `None` for a transport that only this process can use.
    pub(super) fn of(transport: &dyn Transport) -> Option<io::Result<Self>> {
        let transport: &dyn Any = transport;
        if let Some(boxed) = transport.downcast_ref::<Box<dyn Transport>>() {
            return Self::of(boxed.as_ref());
        }
        #[cfg(feature = "http")]
        if let Some(http) = transport.downcast_ref() {
            let wrap = |it: HttpRecipe| if it.has_proxy() { Self::ProxiedHttp } else { Self::Http }(it.into());
            return Some(HttpRecipe::of(http)?.map(wrap));
        }
        let (local, remote) = match transport.downcast_ref::<Executor>() {
            Some(Executor { executor: Place::Command(local), server }) => {
                (local, Some(Command::of(server)))
            }
            #[cfg(feature = "websocket")]
            Some(Executor { executor: Place::Url(endpoint), server }) => {
                return Some(Ok(Self::Executor {
                    endpoint: endpoint.clone().into(),
                    server: Command::of(server),
                }));
            }
            None => (transport.downcast_ref::<Process>()?, None),
        };
        Some(Command::resolved(local).map(|local| Self::Process { local, remote }))
    }

    /// Which directory has the name of the server's at this moment.
    pub(super) fn directory_identity(&self) -> Option<(u64, u64)> {
        match self {
            Self::Process { local, .. } => {
                crate::system::identity(local.directory.as_ref()?.as_ref())
            }
            #[cfg(feature = "http")]
            Self::Http(_) | Self::ProxiedHttp(_) => None,
            #[cfg(feature = "websocket")]
            Self::Executor { .. } => None,
        }
    }

    pub(super) fn secrets(&self) -> Secrets {
        Secrets::among(&match self {
            Self::Process { local, remote } => Vec::from_iter(
                remote.iter().chain([local]).flat_map(|it| it.process().named_values()),
            ),
            #[cfg(feature = "http")]
            Self::Http(http) | Self::ProxiedHttp(http) => http.named_secrets(),
            #[cfg(feature = "websocket")]
            Self::Executor { endpoint, server } => {
                [endpoint.named_secrets(), server.process().named_values()].concat()
            }
        })
    }

    pub(super) fn describe(&self, facts: &mut Facts) {
        match self {
            Self::Process { local, remote: None } => local.describe("", facts),
            Self::Process { local, remote: Some(server) } => {
                server.describe("", facts);
                local.describe("the executor's ", facts);
            }
            #[cfg(feature = "http")]
            Self::Http(http) | Self::ProxiedHttp(http) => http.describe(facts),
            #[cfg(feature = "websocket")]
            Self::Executor { endpoint, server } => {
                server.describe("", facts);
                facts.hidden("executor", endpoint);
            }
        }
    }

    pub(super) fn transport(&self) -> Box<dyn Transport> {
        match self {
            Self::Process { local, remote: None } => Box::new(local.process()),
            Self::Process { local, remote: Some(server) } => {
                Box::new(Executor::new(local.process(), server.process()))
            }
            #[cfg(feature = "http")]
            Self::Http(http) | Self::ProxiedHttp(http) => Box::new(http.transport()),
            #[cfg(feature = "websocket")]
            Self::Executor { endpoint, server } => Box::new(Executor {
                executor: Place::Url(*endpoint.clone()),
                server: server.process(),
            }),
        }
    }
}
