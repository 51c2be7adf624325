//! Turns the builder of a direct MCP client into that of a shared one.

use std::error::Error;
use std::time::Duration;

use super::link::DaemonTransport;
use crate::client::{Attempt, RelayOrder, Reroute};
use crate::daemon::Daemon;
use crate::daemon::hello::{Hello, ServerSpec};
use crate::daemon::recipe::Recipe;
use crate::mcp::{self, Era, Mcp};
use crate::transport::Fault;
use crate::wire::json::value;
use crate::{ErrorKind, Request};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// The daemon's own start timeout must come first, since its verdict says more.
const START_SLACK: Duration = Duration::from_secs(2);

impl mcp::Builder {
    /// Has this daemon run the server, for all clients that describe the same one.
    ///
    /// The server gets the environment and directory of the moment of [`build`](Self::build), and
    /// the builder's era, start and idle timeouts, health interval and two limits. Its backoff,
    /// hold, drain and watchdog are the defaults. Unless they are set, it runs one call at a time
    /// and stops after five idle minutes.
    ///
    /// The daemon hosts a [`Process`](crate::Process), an [`Executor`](crate::Executor), or an
    /// `Http` that needs no token provider or store of yours. Any other server is still reached
    /// directly, since only this process knows how.
    ///
    /// ```no_run
    /// use steadfast::daemon::Daemon;
    /// use steadfast::{Process, mcp};
    ///
    /// let client = mcp::Client::builder(Process::new("mcp-server-fetch"))
    ///     .daemon(Daemon::new("steadfast"))
    ///     .max_in_flight(4)
    ///     .build();
    /// client.list_tools()?;
    /// # Ok::<(), steadfast::Error>(())
    /// ```
    pub fn daemon(mut self, daemon: Daemon) -> Self {
        self.reroute = Some(Box::new(daemon));
        self
    }
}

impl Reroute<Mcp> for Daemon {
    fn reroute(&self, mut builder: mcp::Builder) -> mcp::Builder {
        let Some(recipe) = Recipe::of(builder.transport.as_ref()) else { return builder };
        let name = builder.name.get_or_insert_with(|| builder.transport.name()).clone();
        if !builder.has_idle_timeout {
            builder = builder.idle_timeout(IDLE_TIMEOUT);
        }
        let server = recipe.map_err(|error| failed(error.to_string(), error));
        let server = server.map(|recipe| server_spec(&builder, recipe));
        let (timeout, policy) = (builder.settings.timeout, &builder.settings.policy);
        let start_timeout = policy.start_timeout;
        builder.protocol.relayed_idle_timeout = policy.idle_timeout;
        let roots = builder.protocol.lend_roots();
        builder.transport = Box::new(DaemonTransport::new(self.clone(), timeout, move || {
            let mut server = Box::new(server.clone()?);
            // Wrapped, since an `RpcError` as the source is taken for the server's reply.
            server.roots = roots()
                .map_err(|error| failed(format!("it has no roots: {error}"), Fault::from(error)))?;
            Ok(Hello::Mcp { name: name.clone(), server })
        }));
        behind_daemon(builder).start_timeout(start_timeout.saturating_add(START_SLACK))
    }
}

pub(super) fn server_spec(builder: &mcp::Builder, recipe: Recipe) -> ServerSpec {
    let policy = &builder.settings.policy;
    ServerSpec {
        recipe,
        roots: None,
        is_modern: builder.protocol.forced_era.map(|era| era == Era::Modern),
        start_timeout: policy.start_timeout,
        idle_timeout: policy.idle_timeout,
        health_interval: policy.health_interval,
        max_in_flight: if builder.has_max_in_flight { policy.max_in_flight } else { 1 },
        max_message_size: builder.settings.max_message_size,
    }
}

pub(super) fn behind_daemon(mut builder: mcp::Builder) -> mcp::Builder {
    builder.protocol.is_behind_relay = true;
    builder.settings.ask_relay = Some(ask_daemon);
    builder
}

fn ask_daemon(attempt: &mut Attempt<'_>, order: RelayOrder) -> Result<u64, Fault> {
    let answer = attempt.lookup(&Request::new("ping").param("order", order))?;
    value(&answer)["epoch"].as_u64().ok_or_else(|| {
        let why = "the daemon is of an earlier release; run `steadfast daemon stop`";
        Fault::new(ErrorKind::Unsupported, why)
    })
}

fn failed(why: String, source: impl Error + Send + Sync + 'static) -> Fault {
    Fault::new(ErrorKind::StartFailed, why).with_source(source).permanent()
}
