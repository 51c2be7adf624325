//! Turns the builder of a direct MCP client into that of a shared one.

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

impl Daemon {
    /// Has the daemon run the builder's server, for all clients that describe the same one.
    ///
    /// Call this last: the server gets the environment and directory of this moment, and the
    /// builder's era, start and idle timeouts, health interval and two limits. Its backoff, hold,
    /// drain and watchdog are the defaults. With no limit it runs one call at a time, and with no
    /// idle timeout it stops after five idle minutes: `Duration::MAX` means never.
    ///
    /// The daemon hosts a [`Process`](crate::Process), an [`Executor`](crate::Executor), or an
    /// `Http` that needs no token provider, CA file or proxy. Any other server is still reached
    /// directly, since only this process knows how.
    ///
    /// ```no_run
    /// use steadfast::daemon::Daemon;
    /// use steadfast::{Process, mcp};
    ///
    /// let direct = mcp::Client::builder(Process::new("mcp-server-fetch")).max_in_flight(4);
    /// let client = Daemon::new("steadfast").share(direct).build();
    /// # client.list_tools()?;
    /// # Ok::<(), steadfast::Error>(())
    /// ```
    pub fn share(&self, mut builder: mcp::Builder) -> mcp::Builder {
        let Some(recipe) = Recipe::of(builder.transport.as_ref()) else { return builder };
        let name = builder.name.get_or_insert_with(|| builder.transport.name()).clone();
        let (settings, policy) = (&builder.settings, &builder.settings.policy);
        let server = recipe.map(|recipe| Server {
            recipe,
            roots: None,
            is_modern: builder.protocol.forced_era().map(|era| era == Era::Modern),
            start_timeout: policy.start_timeout,
            idle_timeout: policy.idle_timeout.unwrap_or(IDLE_TIMEOUT),
            health_interval: policy.health_interval,
            max_in_flight: Some(policy.max_in_flight).filter(|it| *it < usize::MAX).unwrap_or(1),
            max_message_size: settings.max_message_size,
        });
        let (timeout, start_timeout) = (settings.timeout, policy.start_timeout);
        let idle_timeout = policy.idle_timeout.unwrap_or(IDLE_TIMEOUT);
        let roots = builder.protocol.lend_roots();
        builder.transport = Box::new(Hop::new(self.clone(), timeout, move || {
            let failed = |why: String| Fault::new(ErrorKind::StartFailed, why).permanent();
            let server = server.as_ref().map_err(|error| failed(error.to_string()))?;
            let roots = roots().map_err(|error| failed(format!("it has no roots: {error}")))?;
            let server = Box::new(Server { roots, ..server.clone() });
            Ok(Hello::Mcp { name: name.clone(), server })
        }));
        builder.start_timeout(start_timeout.saturating_add(START_SLACK)).idle_timeout(idle_timeout)
    }
}
