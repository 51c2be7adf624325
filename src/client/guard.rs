//! Holding on to one server, and asking for a fresh one.

use std::fmt;
use std::sync::{Arc, Weak};

use super::{Attempt, CallOptions, Client, Core, Protocol};
use crate::error::{Error, ErrorKind, Fault};

/// Makes a request of a relay, whose server can be replaced while the connection to the relay
/// lasts. It returns the relay's epoch for the server that then runs.
pub(crate) type AskRelay = fn(&mut Attempt<'_>, RelayOrder) -> Result<u64, Fault>;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RelayOrder {
    Start,
    Restart,
}

/// Names one server of one client. See [`Client::same_server`].
#[derive(Clone)]
pub struct ServerGuard {
    core: Weak<Core>,
    pub(crate) epoch: u64,
    pub(super) relayed_epoch: Option<u64>,
}

impl ServerGuard {
    pub(super) fn epoch_in(&self, core: &Arc<Core>) -> Result<u64, Fault> {
        let foreign = || Fault::new(ErrorKind::InvalidInput, "the guard is another client's");
        (self.core.as_ptr() == Arc::as_ptr(core)).then_some(self.epoch).ok_or_else(foreign)
    }
}

impl<P: Protocol> Client<P> {
    /// A guard for the server that is running now, which is started if need be.
    ///
    /// A call [with the guard](CallOptions::same_server) reaches this server or none. After a
    /// crash, an idle stop or a restart it fails as `NotSent` and [`ErrorKind::ServerReplaced`], and
    /// it is never replayed. The guard does not keep the server up, as a [pin](Self::pin) does.
    /// Over HTTP it names a session, so it cannot tell that a modern server, which has none, was replaced.
    ///
    /// ```
    /// # #[cfg(feature = "mcp")] {
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// use steadfast::{CallOptions, ErrorKind};
    ///
    /// let bound = CallOptions::new().same_server(&client.same_server()?);
    /// client.list_tools_with(&bound)?;
    /// client.restart()?;
    /// assert_eq!(client.list_tools_with(&bound).unwrap_err().kind(), ErrorKind::ServerReplaced);
    /// # }
    /// # Ok::<(), steadfast::Error>(())
    /// ```
    pub fn same_server(&self) -> Result<ServerGuard, Error> {
        self.same_server_with(&CallOptions::new())
    }

    /// Like [`same_server`](Self::same_server), with options for the wait.
    pub fn same_server_with(&self, options: &CallOptions) -> Result<ServerGuard, Error> {
        self.await_server("start", options, RelayOrder::Start)
    }

    /// Stops the server, and waits until a fresh one is running. This also ends a hold.
    ///
    /// Calls in flight get the [drain timeout](crate::Builder::drain_timeout) to finish, and then
    /// fail as after a crash. New calls wait for the fresh server. A server that is still starting
    /// counts as fresh. A shared server is restarted for all its clients. Over HTTP or a socket, this
    /// only connects anew.
    pub fn restart(&self) -> Result<(), Error> {
        self.0.core.report(|guarded, now| guarded.machine.restart(now));
        self.await_server("restart", &CallOptions::new(), RelayOrder::Restart).map(drop)
    }

    pub(crate) fn guard(&self, epoch: u64) -> ServerGuard {
        ServerGuard { core: Arc::downgrade(&self.0.core), epoch, relayed_epoch: None }
    }

    fn await_server(
        &self,
        operation: &str,
        options: &CallOptions,
        order: RelayOrder,
    ) -> Result<ServerGuard, Error> {
        self.run(operation, options, |attempt| {
            let relayed = self.0.core.settings.ask_relay.map(|ask| ask(attempt, order));
            Ok(ServerGuard { relayed_epoch: relayed.transpose()?, ..self.guard(attempt.epoch()) })
        })
    }
}

impl fmt::Debug for ServerGuard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerGuard").field("epoch", &self.epoch).finish_non_exhaustive()
    }
}
