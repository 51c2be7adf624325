//! The daemon's sessions, by their names.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::binding::{Binding, BoundTransport};
use super::routing::{HostCapabilities, SharedServer};
use super::session_log::SessionLog;
use super::{MAX_UNUSED, mcp_pool};
use crate::daemon::ServerStatus;
use crate::daemon::hello::{SessionSpec, Welcome};
use crate::daemon::records::Records;
use crate::daemon::sessions::{SessionState, SessionStatus};
use crate::error::secrets::Secrets;
use crate::sync::threads;

const MAX_SESSIONS: usize = 64;
/// The time for the last server to end, before the next one starts.
const STOP_SLACK: Duration = Duration::from_secs(15);

pub(super) struct Sessions {
    records: Records,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    open: Vec<Arc<Session>>,
    /// Kept for their logs, the latest last.
    stopped: Vec<Arc<Session>>,
    is_closed: bool,
}

pub(super) struct Session {
    pub(super) shared: Arc<SharedServer>,
    binding: Arc<Binding>,
    log: Arc<SessionLog>,
    pub(super) secrets: Secrets,
}

impl Session {
    fn new(name: &str, spec: &SessionSpec, lost: Option<&Arc<Self>>) -> io::Result<Arc<Self>> {
        let (binding, server) = (Binding::new(name.to_owned()), &spec.server);
        let transport = BoundTransport(server.recipe.transport(), binding.clone());
        // Only a start has no deadline from a client.
        let builder = mcp_pool::builder(spec.record.server.clone(), server, transport)
            .timeout(server.start_timeout.saturating_add(STOP_SLACK));
        #[cfg(feature = "config")]
        let builder = {
            let filter: Option<crate::registry::Filter> =
                serde_json::from_value(spec.filter.clone().into())?;
            filter
                .into_iter()
                .fold(builder, |builder, it| builder.filter_tools(move |tool| it.allows(tool)))
        };
        let client = builder.build();
        let (log, earlier) =
            lost.map(|it| (it.log.clone(), it.secrets.clone())).unwrap_or_default();
        log.follow(&client, binding.clone());
        let host = HostCapabilities::newest(spec.capabilities.clone());
        let shared =
            SharedServer::new(client, host, server.roots.clone(), false, Some(binding.clone()))?;
        Ok(Arc::new(Self { shared, binding, log, secrets: server.recipe.secrets().and(earlier) }))
    }

    fn state(&self) -> SessionState {
        self.binding.state(&self.shared.client)
    }
}

fn not_started(name: &str, error: &crate::Error) -> io::Error {
    io::Error::other(format!("session {name} did not start: {}", error.fault))
}

impl Sessions {
    pub(super) fn new(records: Records) -> Self {
        Self { records, table: Mutex::default() }
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Session>> {
        self.table.lock().open.iter().find(|it| it.binding.name == name).cloned()
    }

    pub(super) fn start(&self, name: &str, spec: &SessionSpec) -> io::Result<Welcome> {
        let mut table = self.table.lock();
        let known = table.open.iter().position(|it| it.binding.name == name);
        if table.is_closed {
            return Err(io::Error::other("the daemon is stopping"));
        } else if known.is_some_and(|index| table.open[index].state() != SessionState::Lost) {
            return Ok(Welcome::SessionExists);
        } else if known.is_none() && table.open.len() >= MAX_SESSIONS {
            return Err(io::Error::other(format!(
                "the daemon is at its limit of {MAX_SESSIONS} sessions"
            )));
        }
        let session = Session::new(name, spec, known.map(|index| &table.open[index]))?;
        let lost = known.map(|index| table.open.remove(index));
        table.open.push(session.clone());
        drop(table);
        lost.inspect(|it| it.shared.shutdown());

        if self.records.read(name).is_ok() {
            // So that the first call is told.
            session.shared.client.count_replacement();
        }
        let started =
            session.binding.start(&session.shared.client).map_err(|it| not_started(name, &it));
        match started.and_then(|()| self.records.write(name, &spec.record)) {
            Ok(()) => Ok(Welcome::Done(String::new())),
            Err(error) => {
                self.retire(&session);
                Err(error)
            }
        }
    }

    pub(super) fn restart(&self, name: &str) -> io::Result<Welcome> {
        let Some(session) = self.find(name) else { return Ok(Welcome::NoSession) };
        session.binding.restart(&session.shared.client).map_err(|it| not_started(name, &it))?;
        Ok(Welcome::Done(String::new()))
    }

    pub(super) fn stop(&self, name: &str) -> io::Result<Welcome> {
        let Some(session) = self.find(name) else { return Ok(Welcome::NoSession) };
        self.records.remove(name)?;
        self.retire(&session);
        Ok(Welcome::Done(String::new()))
    }

    /// Its name is taken until its server has gone, so that the next one does not overlap it.
    fn retire(&self, session: &Arc<Session>) {
        session.shared.shutdown();
        let mut table = self.table.lock();
        table.open.retain(|it| !Arc::ptr_eq(it, session));
        table.stopped.retain(|it| it.binding.name != session.binding.name);
        table.stopped.push(session.clone());
        let oldest = (table.stopped.len() > MAX_UNUSED).then(|| table.stopped.remove(0));
        drop((table, oldest));
    }

    pub(super) fn log(&self, name: &str) -> Welcome {
        let stopped =
            || self.table.lock().stopped.iter().find(|it| it.binding.name == name).cloned();
        self.find(name)
            .or_else(stopped)
            .map_or(Welcome::NoSession, |it| Welcome::Done(it.log.text(&it.secrets)))
    }

    pub(super) fn list(&self) -> Vec<SessionStatus> {
        let all = self.table.lock().open.clone();
        let status = |it: &Arc<Session>| SessionStatus {
            name: it.binding.name.clone(),
            state: it.state(),
            server: it.shared.client.name().to_owned(),
            pid: it.shared.client.pid(),
        };
        all.iter().map(status).collect()
    }

    pub(super) fn statuses(&self) -> Vec<ServerStatus> {
        let all = self.table.lock().open.clone();
        all.iter()
            .map(|it| ServerStatus {
                session: Some(it.binding.name.clone()),
                ..ServerStatus::of(&it.shared.client)
            })
            .collect()
    }

    pub(super) fn shutdown(&self) {
        let all = std::mem::replace(
            &mut *self.table.lock(),
            Table { is_closed: true, ..Table::default() },
        );
        threads::each("stop", &all.open, |session| session.shared.shutdown());
    }
}
