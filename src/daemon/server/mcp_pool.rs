//! The shared MCP servers, by their keys.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::MAX_UNUSED;
use super::log::Log;
use super::routing::{Attachment, HostCapabilities, SharedServer};
use crate::State;
use crate::daemon::ServerStatus;
use crate::daemon::details::Facts;
use crate::daemon::hello::ServerSpec;
use crate::mcp::{self, Era};
use crate::sync::threads;
use crate::transport::Transport;

/// The one that was last asked for comes last. `None` after the shutdown.
pub(super) struct McpPool(Mutex<Option<Vec<Entry>>>);

struct Entry {
    key: Arc<Key>,
    /// Whether no second client may have it.
    is_private: bool,
    shared: Arc<SharedServer>,
}

#[derive(PartialEq)]
struct Key {
    server: ServerSpec,
    host: HostCapabilities,
    directory: Option<(u64, u64)>,
}

impl Key {
    fn facts(&self) -> Facts {
        let (mut facts, server) = (Facts::default(), &self.server);
        let span = |it: Option<_>| {
            it.map_or("off".into(), |it| humantime::format_duration(it).to_string())
        };
        server.recipe.describe(&mut facts);
        facts.hidden("roots", &server.roots);
        facts.hidden("client capabilities", &self.host);
        facts.shown(
            "--era",
            server.is_modern.map_or("auto", |it| if it { "modern" } else { "legacy" }),
        );
        facts.shown("--start-timeout", span(Some(server.start_timeout)));
        facts.shown("--idle-timeout", span(server.idle_timeout));
        facts.shown("--health-interval", span(server.health_interval));
        facts.shown("--max-in-flight", server.max_in_flight);
        facts.shown("--max-message-size", server.max_message_size);
        facts
    }
}

impl McpPool {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }

    pub(super) fn attach(
        &self,
        name: String,
        server: ServerSpec,
        host: HostCapabilities,
        log: &Arc<Log>,
    ) -> io::Result<Arc<Attachment>> {
        // A server keeps the roots that it is told. Unless they are known beforehand, and so in
        // the key, a second client could get the first one's.
        let is_private = !host.capabilities["roots"].is_null() && server.roots.is_none();
        let key = Key { directory: server.recipe.directory_identity(), server, host };
        let mut pool = self.0.lock();
        let all = pool.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        let entry = match all.iter().position(|it| !it.is_private && *it.key == key) {
            Some(index) => all.remove(index),
            None => {
                let client = builder(name, &key.server, key.server.recipe.transport()).build();
                let shared = SharedServer::new(
                    client,
                    key.host.clone(),
                    key.server.roots.clone(),
                    is_private,
                    None,
                )?;
                Entry { key: key.into(), is_private, shared }
            }
        };
        let attachment = entry.shared.attach(log.clone());
        all.push(entry);
        Ok(attachment)
    }

    /// Stops the servers that nobody can come back for, and those over the limit.
    pub(super) fn evict(&self) {
        let mut pool = self.0.lock();
        let Some(all) = pool.as_mut() else { return };
        let is_unused = |it: &Entry| it.shared.is_unused();
        let is_stopped = |it: &Entry| is_unused(it) && it.shared.client.state() == State::Idle;
        let mut gone: Vec<_> = all.extract_if(.., |it| it.is_private && is_unused(it)).collect();
        while all.iter().filter(|it| is_unused(it)).count() > MAX_UNUSED {
            let index = all.iter().position(is_stopped).or_else(|| all.iter().position(is_unused));
            gone.extend(index.map(|index| all.remove(index)));
        }
        drop(pool);
        stop(&gone);
    }

    pub(super) fn statuses(&self) -> Vec<(ServerStatus, Facts)> {
        let all: Vec<_> =
            self.0.lock().iter().flatten().map(|it| (it.shared.clone(), it.key.clone())).collect();
        all.iter().map(|(shared, key)| (ServerStatus::of(&shared.client), key.facts())).collect()
    }

    pub(super) fn shutdown(&self) {
        let all = self.0.lock().take();
        stop(&all.unwrap_or_default());
    }
}

/// One attempt: only the caller knows what may be replayed, and retries must not multiply.
pub(super) fn builder(
    name: String,
    server: &ServerSpec,
    transport: impl Transport,
) -> mcp::Builder {
    mcp::Client::builder(transport)
        .name(name)
        .attempts(1)
        .era(server.is_modern.map(|is_modern| if is_modern { Era::Modern } else { Era::Legacy }))
        .start_timeout(server.start_timeout)
        .idle_timeout(server.idle_timeout)
        .health_interval(server.health_interval)
        .max_in_flight(server.max_in_flight)
        .max_message_size(server.max_message_size)
}

fn stop(entries: &[Entry]) {
    threads::each("stop", entries, |entry| entry.shared.shutdown());
}
