//! Many MCP servers by name, and the files in which other applications list them.
//!
//! ```no_run
//! use serde_json::json;
//! use steadfast::registry::{Config, Registry};
//!
//! let registry = Registry::new();
//! registry.load(&Config::read(".mcp.json")?);
//! let listing = registry.list_tools();
//! for (_server, error) in &listing.errors {
//!     eprintln!("{error}");
//! }
//! let status = registry.call_tool("git__git_status", json!({ "repo_path": "." }))?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/configuration.md` describes the files.

mod config;
mod events;
mod slot;
mod table;
mod tools;

use std::fmt;
use std::sync::Arc;

use crossbeam_channel::Receiver;
use parking_lot::{Mutex, MutexGuard};

use crate::error::Error;
use crate::sync::threads;
use crate::{Event, mcp};
use slot::Slot;
use table::ServerTable;

#[cfg(all(unix, feature = "daemon"))]
pub(crate) use config::Filter;
pub use config::{Config, ConfigError, ConfigReader, ServerConfig};
pub use slot::ServerStatus;
pub use tools::Listing;

/// Named clients, whose tools are merged and routed as `server__tool`.
///
/// No server starts before it is needed, and a broken one affects no other. Dropping the registry
/// is a [`shutdown`](Self::shutdown).
///
/// ```
/// use steadfast::registry::{Registry, ServerStatus};
/// use steadfast::{Process, State, mcp};
///
/// let registry = Registry::new();
/// registry.insert("time", mcp::Client::builder(Process::new("mcp-server-time")).build());
/// assert!(matches!(registry.statuses()[0].1, ServerStatus::Usable(State::Idle)));
/// ```
#[derive(Default)]
pub struct Registry {
    servers: Mutex<Servers>,
    /// Held while the next table is made, so that no change undoes another. The user's `adjust`
    /// runs under it, so calls, listings and `shutdown` never take it.
    changing: Mutex<()>,
    events: Arc<events::Events>,
}

#[derive(Default)]
struct Servers {
    /// Replaced whole, so that a call never waits for a change.
    table: Arc<ServerTable>,
    /// Out of the table, but still finishing their calls.
    retiring: Vec<Arc<Slot>>,
    closed: bool,
}

impl Registry {
    /// A registry with no servers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a client of your own, and shuts down any other of that name.
    pub fn insert(&self, name: impl Into<String>, client: mcp::Client) {
        let slot = Slot::inserted(name.into(), client).reporting_to(&self.events);
        self.change(|old| {
            let others = old.slots.iter().filter(|other| other.name() != slot.name());
            others.cloned().chain([slot.clone()]).collect()
        });
    }

    /// Takes the servers of `config`, in place of those that were loaded before.
    ///
    /// A server whose values are the same keeps its client, and stays running. Those that changed
    /// or left finish their calls and stop before this returns, while new calls already go to
    /// their successors. An [inserted](Self::insert) client stays, unless `config` has its name.
    pub fn load(&self, config: &Config) {
        self.load_with(config, |_, builder| builder);
    }

    /// Like [`load`](Self::load), but `adjust` gets each new client's name and builder after the
    /// file's settings. Other changes wait for it, so it must not itself load or insert.
    pub fn load_with(
        &self,
        config: &Config,
        mut adjust: impl FnMut(&str, mcp::Builder) -> mcp::Builder,
    ) {
        self.change(|old| {
            let loaded = config.servers().iter().map(|server| match old.find(server.name()) {
                Some(slot) if slot.runs(server) => slot.clone(),
                _ => Slot::loaded(server, &mut adjust).reporting_to(&self.events),
            });
            let inserted = old.slots.iter().filter(|slot| slot.is_inserted());
            let kept = inserted.filter(|slot| config.server(slot.name()).is_none());
            loaded.chain(kept.cloned()).collect()
        });
    }

    /// One server's client. The error says whether it is unknown, disabled or misconfigured.
    pub fn client(&self, name: &str) -> Result<mcp::Client, Error> {
        let table = self.table();
        let slot = table.find(name).ok_or_else(|| table.unknown(name, "no such server"))?;
        slot.client().cloned()
    }

    /// Every server's name and status, in the file's order. This starts nothing.
    pub fn statuses(&self) -> Vec<(String, ServerStatus)> {
        self.table().slots.iter().map(|slot| (slot.name().to_owned(), slot.status())).collect()
    }

    /// Subscribes to the events of all servers, each with its server's name, from now until the
    /// shutdown. That includes the servers which are added later.
    ///
    /// After an [`Event::Lagged`], events of any server may be missing.
    ///
    /// ```
    /// use steadfast::registry::Registry;
    /// use steadfast::{Process, mcp};
    ///
    /// let registry = Registry::new();
    /// let events = registry.events();
    /// registry.insert("time", mcp::Client::builder(Process::new("mcp-server-time")).build());
    /// registry.shutdown();
    /// let servers: Vec<_> = events.iter().map(|(server, _event)| server).collect();
    /// assert_eq!(servers[0], "time");
    /// ```
    pub fn events(&self) -> Receiver<(String, Event)> {
        self.events.subscribe()
    }

    /// Shuts down all clients at the same time, with those that a reload is still retiring, and any
    /// that is added later.
    pub fn shutdown(&self) {
        let all = {
            let mut servers = self.servers.lock();
            servers.closed = true;
            [&servers.table.slots[..], &servers.retiring].concat()
        };
        stop(&all);
        self.events.close();
    }

    fn table(&self) -> Arc<ServerTable> {
        self.servers.lock().table.clone()
    }

    fn change(&self, next: impl FnOnce(&ServerTable) -> Vec<Arc<Slot>>) {
        let changing = self.changing.lock();
        let old = self.table();
        let new = Arc::new(ServerTable { slots: next(&old) });
        let mut retired = old.slots.clone();
        retired.retain(|slot| !new.has_client_of(slot));

        let mut servers = self.servers.lock();
        if servers.closed {
            // A registry that was shut down stops new clients before any call can reach them.
            MutexGuard::unlocked(&mut servers, || stop(&new.slots));
        }
        servers.table = new;
        servers.retiring.extend(retired.iter().cloned());
        drop((servers, changing));

        stop(&retired);
        self.servers.lock().retiring.retain(|slot| !retired.iter().any(|it| Arc::ptr_eq(it, slot)));
    }
}

fn stop(slots: &[Arc<Slot>]) {
    threads::each("registry", slots, |slot| slot.shutdown());
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.statuses()).finish()
    }
}
