//! Turns the builder of a direct MCP client into that of a shared one.

use std::error::Error;
use std::time::Duration;

use super::hello::{Hello, Server};
use super::{Daemon, Hop};
use crate::ErrorKind;
use crate::mcp::{self, Era};
use crate::transport::Fault;
use crate::transport::recipe::Recipe;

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
    /// `Http` that needs no token provider, CA file or proxy. Any other server is still reached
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
        self.finish = Some(Box::new(|builder| share(builder, daemon)));
        self
    }
}

fn share(mut builder: mcp::Builder, daemon: Daemon) -> mcp::Builder {
    let Some(recipe) = Recipe::of(builder.transport.as_ref()) else { return builder };
    let name = builder.name.get_or_insert_with(|| builder.transport.name()).clone();
    let idle_timeout = *builder.idle_timeout.get_or_insert(Some(IDLE_TIMEOUT));
    let (settings, policy) = (&builder.settings, &builder.settings.policy);
    let server = recipe.map_err(|error| failed(error.to_string(), error)).map(|recipe| Server {
        recipe,
        roots: None,
        is_modern: builder.protocol.forced_era.map(|era| era == Era::Modern),
        start_timeout: policy.start_timeout,
        idle_timeout,
        health_interval: policy.health_interval,
        max_in_flight: builder.max_in_flight.unwrap_or(1),
        max_message_size: settings.max_message_size,
    });
    let (timeout, start_timeout) = (settings.timeout, policy.start_timeout);
    let roots = builder.protocol.lend_roots();
    builder.protocol.is_behind_relay = true;
    builder.transport = Box::new(Hop::new(daemon, timeout, move || {
        let mut server = Box::new(server.clone()?);
        // Wrapped, or it would pass for the server's own error.
        server.roots = roots()
            .map_err(|error| failed(format!("it has no roots: {error}"), Fault::from(error)))?;
        Ok(Hello::Mcp { name: name.clone(), server })
    }));
    builder.start_timeout(start_timeout.saturating_add(START_SLACK))
}

fn failed(why: String, source: impl Error + Send + Sync + 'static) -> Fault {
    Fault::new(ErrorKind::StartFailed, why).with_source(source).permanent()
}
