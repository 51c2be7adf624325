//! A pool whose servers live in the daemon: the caller's half, and the daemon's.
//!
//! A whole tool runs in the daemon, as one request that is named after it.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::context::Context;
use super::{Pool, Tool, bad_arguments, bad_result, decode};
use crate::daemon::{Daemon, Hello, Hop, MAX_UNUSED, ServerStatus};
use crate::protocol::{Attempt, Fault, Greeting, Protocol, RequestId};
use crate::transport::recipe::steady;
use crate::{CallOptions, Client, Error, Request, State};

/// All that the daemon needs to act as the caller's own pool would. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Caller {
    directory: OsString,
    env: Vec<(OsString, OsString)>,
    command: Vec<OsString>,
    idle_timeout: Option<Duration>,
}

pub(super) struct Remote;

impl Protocol for Remote {
    fn handshake(&self, _: &mut Attempt<'_>) -> Result<Greeting, Fault> {
        Ok(Greeting::Ready)
    }

    fn probe(&self) -> Request {
        Request::new("ping")
    }

    fn cancel_notice(&self, id: RequestId) -> Option<Request> {
        Some(Request::new("notifications/cancelled").param("requestId", id))
    }
}

pub(super) fn connect(
    daemon: Daemon,
    context: &Context,
    timeout: Duration,
    idle_timeout: Option<Duration>,
) -> Client<Remote> {
    let hello = Hello::Lsp(Caller {
        directory: context.directory.clone().into(),
        env: steady(context.env.iter()),
        command: context.command.clone(),
        idle_timeout,
    });
    let hop = Hop::new(daemon, timeout, move || Ok(hello.clone()));
    crate::Builder::new(hop, Remote).timeout(timeout).idle_timeout(idle_timeout).build()
}

pub(super) fn call<T: Tool>(
    daemon: &Client<Remote>,
    tool: &T,
    options: &CallOptions,
) -> Result<T::Output, Error> {
    let mut request = Request::new(T::NAME).params(tool);
    request.set_idempotent(T::READ_ONLY);
    daemon.run(T::NAME, options, |attempt| decode(T::NAME, &attempt.request(&request)?))
}

/// The other end of [`call`].
pub(super) fn answer<T: Tool>(
    pool: &Pool,
    params: Option<&RawValue>,
    options: &CallOptions,
) -> Result<Box<RawValue>, Error> {
    let tool: T =
        serde_json::from_str(params.map_or("{}", RawValue::get)).map_err(bad_arguments::<T>)?;
    to_raw_value(&pool.call_with(&tool, options)?).map_err(bad_result::<T>)
}

/// The daemon's language servers.
pub(crate) struct Pools(Pool);

impl Pools {
    pub(crate) fn new() -> Self {
        let mut pool = Pool::builder().build();
        // Only the caller retries, or attempts would multiply.
        pool.attempts = Some(1);
        Self(pool)
    }

    /// A view of the shared servers from the caller's directory and environment.
    pub(crate) fn pool_for(
        &self,
        Caller { directory, env, command, idle_timeout }: Caller,
    ) -> Pool {
        let (mut pool, env) = (self.0.clone(), env.into_iter().collect());
        pool.context = Arc::new(Context { directory: directory.into(), env, command });
        pool.idle_timeout = idle_timeout;
        pool
    }

    /// Stops the servers over the limit. One that a call has just picked lasts until that ends.
    pub(crate) fn tidy(&self) {
        let is_unused = |it: &Client<_>| it.state() != State::Idle && it.in_flight() == 0;
        let mut guard = self.0.clients.lock();
        let Some(all) = guard.as_mut() else { return };
        let excess = all.iter().filter(|it| is_unused(it)).count().saturating_sub(MAX_UNUSED);
        let gone: Vec<_> = all.extract_if(.., |it| is_unused(it)).take(excess).collect();
        drop(guard);
        drop(gone);
    }

    pub(crate) fn statuses(&self) -> Vec<ServerStatus> {
        self.0.clients().iter().map(ServerStatus::of).collect()
    }

    pub(crate) fn shutdown(&self) {
        self.0.shutdown();
    }
}

/// Where the daemon is by default, beside the saved decisions.
pub(crate) fn state_directory() -> Option<std::path::PathBuf> {
    Pool::builder().build().context.state_directory()
}
