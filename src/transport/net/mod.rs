//! One HTTP request over the network as the user has set it up. Nothing here knows of MCP.
//!
//! ```text
//! request   one request and its response, in HTTP/1.1
//! exposure  whether its body has left, and how to stop that
//! pool      connections for reuse
//! dial      a new connection, by way of `proxy`, `tls` and `socket`
//! address   URLs, and where one may lead
//! ```

mod address;
mod dial;
mod exposure;
mod pool;
mod proxy;
mod request;
mod response;
mod socket;
#[cfg(feature = "tls")]
mod tls;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use address::Address;
pub(crate) use dial::Dialer;
use exposure::Exposure;
pub(crate) use pool::Pool;
use proxy::Proxies;
pub(crate) use request::{Control, Request};
pub(crate) use response::{Pending, Response, text_of};
pub(crate) use ureq_proto::http;
#[cfg(feature = "websocket")]
pub(crate) use {
    dial::Route,
    socket::{Stream, Tcp},
};

use crate::error::{ErrorKind, Fault};

/// How servers are reached. It may hold a proxy's password, so it is not `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Network {
    proxies: Proxies,
    pub(crate) ca_files: Vec<PathBuf>,
    /// The files of a client certificate and of its key.
    pub(crate) identity: Option<(PathBuf, PathBuf)>,
    /// `SSL_CERT_FILE` and the entries of `SSL_CERT_DIR`, which take the place of the system's roots.
    system_file: Option<PathBuf>,
    system_folders: Vec<PathBuf>,
}

impl Network {
    /// With the variables of this process, so that it means the same in another.
    pub(crate) fn with_variables(mut self) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let folders = variable("SSL_CERT_DIR").unwrap_or_default();
        let folders = std::env::split_paths(&folders).filter_map(|it| std::path::absolute(it).ok());
        self.system_folders = folders.collect();
        self.system_file = variable("SSL_CERT_FILE").and_then(|it| std::path::absolute(it).ok());
        self.proxies = Proxies::read(|name| std::env::var(name).ok());
        self
    }
}

#[allow(dead_code, reason = "only some builds hand a transport to another process")]
impl Network {
    pub(crate) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_proxy_for(&self, address: &Address) -> bool {
        !matches!(self.proxies.choose(address), Ok(None))
    }
}

pub(crate) fn misconfigured(flaw: impl Into<String>) -> Fault {
    Fault::new(ErrorKind::StartFailed, flaw).permanent()
}

/// A failure that may pass. The pause keeps a call from using up its attempts in one instant.
pub(crate) fn transient(what: impl Into<String>) -> Fault {
    Fault::lost(what).retry_after(Duration::from_millis(250))
}
