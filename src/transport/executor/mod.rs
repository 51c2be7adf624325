//! A server that an executor runs for us, perhaps on another machine.
//!
//! ```text
//! send ──▶ input ── process/write ──▶ ┌──────────┐ ──▶ stdin
//!                                     │ executor │      server
//! inbox ◀── output ◀─ process/output ─└──────────┘ ◀── stdout, stderr
//! ```
//!
//! Each epoch has an executor of its own, or a session of its own with one at a URL. Losing that is
//! the same recovery as losing the server.

#[cfg(feature = "websocket")]
mod endpoint;
mod input;
mod launch;
mod output;
mod remote;
mod rpc;
mod sequence;
mod stdio;
#[cfg_attr(not(feature = "websocket"), allow(dead_code))]
mod unanswered;
#[cfg(feature = "websocket")]
mod websocket;

#[cfg(feature = "websocket")]
pub(crate) use endpoint::Endpoint;
use launch::Launch;
use remote::ExecutorLink;

use super::{Fault, Inbox, Link, Process, Transport};
use crate::error::secrets::Secrets;

/// Runs a server through an executor: a program that speaks the protocol of `codex exec-server` on
/// its stdin and stdout, often behind `ssh` or in a container.
///
/// ```
/// use steadfast::{Executor, Process};
///
/// let executor = Process::new("ssh").args(["sandbox", "codex exec-server --listen stdio"]);
/// let server = Process::new("mcp-server-git").current_dir("/srv/repo").env("LANG", "C.UTF-8");
/// let transport = Executor::new(executor, server);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Executor {
    pub(crate) executor: Place,
    pub(crate) server: Process,
}

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Command(Process),
    #[cfg(feature = "websocket")]
    Url(Endpoint),
}

impl Place {
    pub(crate) fn named_values(&self) -> Vec<(String, String)> {
        match self {
            Self::Command(command) => command.named_values(),
            #[cfg(feature = "websocket")]
            Self::Url(endpoint) => endpoint.named_secrets(),
        }
    }
}

impl Executor {
    /// `executor` runs on this machine. `server` is described as the executor's machine sees it:
    ///
    /// - It gets the variables set on it, and the executor's basic ones such as `PATH` and `HOME`.
    ///   None of this process's are sent. [`Process::clean_env`] leaves out the executor's too,
    ///   except a `PATH` that is needed to find the program.
    /// - Its directory is the executor's by default, and a relative one starts from there.
    /// - [`Process::watchdog`] has no effect on it.
    pub fn new(executor: Process, server: Process) -> Self {
        Self { executor: Place::Command(executor), server }
    }

    /// For an executor that listens at a `ws` or `wss` URL, and may want a bearer `token`. If the
    /// connection drops, the session is resumed, and the server and its calls go on.
    ///
    /// This fails if the URL or the token is malformed. `wss` needs the feature `tls`.
    /// `server` is as for [`new`](Self::new).
    ///
    /// ```
    /// use steadfast::{Executor, Process};
    ///
    /// let transport = Executor::at("ws://127.0.0.1:4500", Some("token"), Process::new("mcp-server-git"))?;
    /// # Ok::<(), steadfast::transport::Fault>(())
    /// ```
    #[cfg(feature = "websocket")]
    pub fn at(url: &str, token: Option<&str>, server: Process) -> Result<Self, Fault> {
        Ok(Self { executor: Place::Url(Endpoint::new(url, token)?), server })
    }
}

impl Transport for Executor {
    fn name(&self) -> String {
        self.server.name()
    }

    fn connect(&self, inbox: Inbox) -> Result<Box<dyn Link>, Fault> {
        let launch = Launch::new(&self.server)?;
        let given = [self.server.named_values(), self.executor.named_values()].concat();
        let inbox = inbox.with_secrets(Secrets::among(&given));
        Ok(Box::new(ExecutorLink::start(&self.executor, &launch, inbox)?))
    }
}
