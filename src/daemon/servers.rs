//! The shared MCP servers, by their keys.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::ServerStatus;
use super::hello::Server;
use crate::State;
use crate::mcp::{self, Era};
use crate::proxy::{Seat, Shared, Tenancy, Terms};
use crate::sync::threads;

/// Beyond this many unused servers of a kind, the one that was used longest ago is stopped.
pub(crate) const MAX_UNUSED: usize = 32;

#[derive(Default)]
pub(super) struct Servers(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// The one that was last asked for comes last.
    entries: Vec<Entry>,
    is_closed: bool,
}

struct Entry {
    /// `None` for a server that no second client may have.
    key: Option<Key>,
    shared: Arc<Shared>,
}

#[derive(PartialEq)]
struct Key {
    server: Server,
    terms: Terms,
    directory: Option<(u64, u64)>,
}

impl Servers {
    pub(super) fn seat(&self, name: String, server: Server, terms: Terms) -> io::Result<Seat> {
        // A server keeps the roots that it is told, so unknown ones could be anybody's.
        let is_private = !terms.capabilities["roots"].is_null() && server.roots.is_none();
        let key = Key { directory: server.recipe.directory_identity(), server, terms };
        let mut table = self.0.lock();
        if table.is_closed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let entry = match table.entries.iter().position(|it| it.key.as_ref() == Some(&key)) {
            Some(index) => table.entries.remove(index),
            None => {
                let Key { server, terms, .. } = &key;
                let tenancy =
                    Tenancy { is_private, terms: terms.clone(), roots: server.roots.clone() };
                let shared = Shared::new(client(name, server), tenancy)?;
                Entry { key: (!is_private).then_some(key), shared }
            }
        };
        let seat = entry.shared.seat();
        table.entries.push(entry);
        Ok(seat)
    }

    /// Stops the servers that nobody can come back for, and those over the limit.
    pub(super) fn tidy(&self) {
        let mut table = self.0.lock();
        let is_unused = |entry: &Entry| entry.shared.is_vacant();
        let mut gone: Vec<_> =
            table.entries.extract_if(.., |it| it.key.is_none() && is_unused(it)).collect();
        while table.entries.iter().filter(|it| is_unused(it)).count() > MAX_UNUSED {
            let stopped = |it: &Entry| is_unused(it) && it.shared.client.state() == State::Idle;
            let all = &mut table.entries;
            let index = all.iter().position(stopped).or_else(|| all.iter().position(is_unused));
            gone.extend(index.map(|index| all.remove(index)));
        }
        drop(table);
        stop(&gone);
    }

    pub(super) fn statuses(&self) -> Vec<ServerStatus> {
        let all: Vec<_> = self.0.lock().entries.iter().map(|it| it.shared.clone()).collect();
        all.iter().map(|shared| ServerStatus::of(&shared.client)).collect()
    }

    pub(super) fn shutdown(&self) {
        let closed = Table { entries: Vec::new(), is_closed: true };
        let all = std::mem::replace(&mut *self.0.lock(), closed);
        stop(&all.entries);
    }
}

/// One attempt: only the caller knows what may be replayed, and retries must not multiply.
fn client(name: String, server: &Server) -> mcp::Client {
    mcp::Client::builder(server.recipe.transport())
        .name(name)
        .attempts(1)
        .era(server.is_modern.map(|is_modern| if is_modern { Era::Modern } else { Era::Legacy }))
        .start_timeout(server.start_timeout)
        .idle_timeout(server.idle_timeout)
        .health_interval(server.health_interval)
        .max_in_flight(server.max_in_flight)
        .max_message_size(server.max_message_size)
        .build()
}

fn stop(entries: &[Entry]) {
    threads::each("stop", entries, |entry| entry.shared.shutdown());
}
