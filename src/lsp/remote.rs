//! A pool whose servers live in the daemon: the caller's half, and the daemon's.
//!
//! A whole tool runs in the daemon, as one request that is named after it.

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::context::Context;
use super::{Pool, Tool, decode, invalid, refused};
use crate::daemon::{Daemon, Hello, Hop, ServerStatus};
use crate::protocol::{Attempt, Fault, Greeting, Protocol, RequestId};
use crate::transport::recipe::steady;
use crate::{CallOptions, Client, Delivery, Error, Request};

/// All that the daemon needs to act as the caller's own pool would. It holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Caller {
    directory: OsString,
    env: Vec<(OsString, OsString)>,
    command: Vec<String>,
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
    let tool: T = serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|error| refused::<T>(invalid(format!("invalid arguments: {error}"))))?;
    to_raw_value(&pool.call_with(&tool, options)?).map_err(|error| {
        let fault = invalid(format!("the call was made, but its result is not text: {error}"));
        Error::new("lsp", T::NAME, Delivery::Answered, fault)
    })
}

/// The daemon's language servers, in one pool for each idle timeout that was asked for.
#[derive(Default)]
pub(crate) struct Pools(Mutex<Vec<Pool>>);

impl Pools {
    /// A view of the shared servers from the caller's directory and environment.
    pub(crate) fn pool_for(
        &self,
        Caller { directory, env, command, idle_timeout }: Caller,
    ) -> Pool {
        let mut pools = self.0.lock();
        let mut pool = pools.iter().find(|it| it.idle_timeout == idle_timeout).cloned();
        let pool = pool.get_or_insert_with(|| {
            // Only the caller retries, or attempts would multiply.
            let mut pool = Pool::builder().idle_timeout(idle_timeout).build();
            pool.attempts = Some(1);
            pools.push(pool.clone());
            pool
        });
        let env = env.into_iter().collect();
        pool.context = Arc::new(Context { directory: directory.into(), env, command });
        pool.clone()
    }

    pub(crate) fn statuses(&self) -> Vec<ServerStatus> {
        let clients: Vec<_> = self.0.lock().iter().flat_map(Pool::clients).collect();
        clients.iter().map(ServerStatus::of).collect()
    }

    pub(crate) fn shutdown(&self) {
        let pools = self.0.lock().clone();
        pools.iter().for_each(Pool::shutdown);
    }
}

/// Where the daemon is by default, beside the saved decisions.
pub(crate) fn state_directory() -> Option<std::path::PathBuf> {
    Pool::builder().build().context.state_directory()
}
