//! A pool whose servers live in the daemon: the caller's half, and the daemon's.
//!
//! A whole tool runs in the daemon, as one request that is named after it.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::hello::{Caller, Hello};
use super::link::Hop;
use super::servers::MAX_UNUSED;
use super::{Daemon, ServerStatus};
use crate::lsp::workspace::{Context, RemoteTools};
use crate::lsp::{self, Pool};
use crate::protocol::{Attempt, Fault, Greeting, Protocol, RequestId};
use crate::transport::recipe::steady;
use crate::{CallOptions, Client, Error, Request, State};

struct Remote;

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

impl RemoteTools for Client<Remote> {
    fn call(&self, request: &Request, options: &CallOptions) -> Result<Box<RawValue>, Error> {
        self.run(request.method(), options, |attempt| attempt.request(request))
    }

    fn shutdown(&self) {
        Client::shutdown(self);
    }
}

impl lsp::Builder {
    /// Runs the tools in this daemon, whose servers outlive the pool and serve other processes too.
    pub fn daemon(mut self, daemon: Daemon) -> Self {
        self.connect = Some(Box::new(move |builder| Arc::new(connect(daemon.clone(), builder))));
        self
    }
}

fn connect(daemon: Daemon, builder: &lsp::Builder) -> Client<Remote> {
    let &lsp::Builder { ref context, timeout, idle_timeout, .. } = builder;
    let hello = Hello::Lsp(Caller {
        directory: context.directory.clone().into(),
        env: steady(context.env.iter()),
        command: context.command.clone(),
        idle_timeout,
    });
    let hop = Hop::new(daemon, timeout, move || Ok(hello.clone()));
    crate::Builder::new(hop, Remote).timeout(timeout).idle_timeout(idle_timeout).build()
}

/// The daemon's language servers.
pub(super) struct Pools(Pool);

impl Pools {
    pub(super) fn new() -> Self {
        let mut pool = Pool::builder().build();
        // Only the caller retries, or attempts would multiply.
        pool.attempts = Some(1);
        Self(pool)
    }

    /// A view of the shared servers from the caller's directory and environment.
    pub(super) fn pool_for(
        &self,
        Caller { directory, env, command, idle_timeout }: Caller,
    ) -> Pool {
        let (mut pool, env) = (self.0.clone(), env.into_iter().collect());
        pool.context =
            Arc::new(Context { directory: directory.into(), env, command, ..*pool.context });
        pool.idle_timeout = idle_timeout;
        pool
    }

    /// Stops the servers over the limit. One that a call has just picked lasts until that ends.
    pub(super) fn tidy(&self) {
        let is_unused = |it: &Client<_>| it.state() != State::Idle && it.in_flight() == 0;
        let mut guard = self.0.servers.lock();
        let Some(all) = guard.as_mut() else { return };
        let excess =
            all.iter().filter(|it| is_unused(&it.client)).count().saturating_sub(MAX_UNUSED);
        let gone: Vec<_> = all.extract_if(.., |it| is_unused(&it.client)).take(excess).collect();
        drop(guard);
        drop(gone);
    }

    pub(super) fn statuses(&self) -> Vec<ServerStatus> {
        self.0.servers().iter().map(|it| ServerStatus::of(&it.client)).collect()
    }

    pub(super) fn shutdown(&self) {
        self.0.shutdown();
    }
}
