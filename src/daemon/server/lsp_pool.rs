//! The shared language servers.

use std::sync::Arc;

use super::MAX_UNUSED;
use crate::State;
use crate::daemon::ServerStatus;
use crate::daemon::details::Facts;
use crate::daemon::hello::Caller;
use crate::lsp::Pool;
use crate::lsp::workspace::{Context, PooledServer};

pub(super) struct LspPool(Pool);

impl LspPool {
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

    /// Stops the servers over the limit.
    pub(super) fn evict(&self) {
        let is_unused = |it: &PooledServer| it.is_unused() && it.client.state() != State::Idle;
        let mut guard = self.0.servers.lock();
        let Some(all) = guard.as_mut() else { return };
        let excess = all.iter().filter(|it| is_unused(it)).count().saturating_sub(MAX_UNUSED);
        let gone: Vec<_> = all.extract_if(.., |it| is_unused(it)).take(excess).collect();
        drop(guard);
        drop(gone);
    }

    pub(super) fn statuses(&self) -> Vec<(ServerStatus, Facts)> {
        let described =
            self.0.servers().into_iter().map(|PooledServer { client, launch, .. }| {
                let mut facts = Facts::default();
                facts.shown("directory", launch.root.display());
                facts.shown("program", launch.program.display());
                facts.hidden("command", &launch.definition.command);
                facts.shown("idle timeout", format_args!("{:?}", launch.idle_timeout));
                facts.variables("", launch.env.iter());
                (ServerStatus::of(&client), facts)
            });
        described.collect()
    }

    pub(super) fn shutdown(&self) {
        self.0.shutdown();
    }
}
