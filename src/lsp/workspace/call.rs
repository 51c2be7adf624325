//! What a tool works with during one attempt on one server.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::context::Launch;
use super::disk::Snapshot;
use crate::ErrorKind;
use crate::lsp::client::{Lsp, RunningServer, Scope};
use crate::protocol::{Attempt, Fault};

pub(crate) struct ToolCall<'a, 'b> {
    pub(crate) attempt: &'a mut Attempt<'b>,
    pub(crate) launch: &'a Launch,
    pub(crate) lsp: &'a Lsp,
    pub(crate) server: &'a RunningServer,
    pub(crate) sync: &'a mut SyncState,
    pub(crate) scope: Scope,
    /// Why the answer may be incomplete.
    pub(crate) gaps: Vec<String>,
}

/// What the calls so far have done to one server.
pub(crate) struct SyncState {
    pub(crate) started: SystemTime,
    pub(crate) disk: Snapshot,
    /// The version of each open document that the server is known to have worked through.
    pub(crate) processed: HashMap<PathBuf, i32>,
    /// How long the server must be idle before it is believed, and since when that is timed.
    pub(crate) idle_period: Option<(Duration, Option<Instant>)>,
    /// `None` until the first ping.
    pub(crate) answers_pings: Option<bool>,
}

impl ToolCall<'_, '_> {
    pub(crate) fn require(&self, capability: &str, what: &str) -> Result<(), Fault> {
        let lacking = || Fault::new(ErrorKind::Unsupported, format!("this server cannot {what}"));
        self.server.capability(capability).map(drop).ok_or_else(lacking)
    }

    /// What the server finds wrong with the workspace, and what it cannot see.
    pub(crate) fn notes(&self) -> Vec<String> {
        let id = &self.launch.definition.id;
        let reports = self.server.reports.lock();
        let problem = reports.problem.iter().map(|(text, _)| format!("{id}: {text}"));
        let gaps = self.gaps.iter().map(|why| format!("this may be incomplete: {why}"));
        problem.chain(gaps).collect()
    }
}
