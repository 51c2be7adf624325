//! What a tool works with during one attempt on one server.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::context::Launch;
use super::disk::Snapshot;
use crate::ErrorKind;
use crate::lsp::client::{Lsp, RunningServer, Scope, Text};
use crate::protocol::{Attempt, Fault};

/// Of one kind. More are only counted.
const MAX_NOTES: usize = 10;

pub(crate) struct ToolCall<'a, 'b> {
    pub(crate) attempt: &'a mut Attempt<'b>,
    pub(crate) launch: &'a Launch,
    pub(crate) lsp: &'a Lsp,
    pub(crate) server: &'a RunningServer,
    pub(crate) sync: &'a mut SyncState,
    pub(crate) scope: Scope,
    /// Why the answer may be incomplete. Any of these stops a rename.
    pub(crate) gaps: Vec<String>,
    /// What else a reader of the answer should know.
    pub(crate) remarks: Vec<String>,
    /// Whether the server has answered more than lookups.
    pub(super) is_answered: bool,
    /// Closed files that this call has read.
    pub(super) texts: HashMap<PathBuf, Arc<Text>>,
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
    /// How many documents the last search may have needed. They stay open for the next.
    pub(crate) view_size: usize,
}

impl ToolCall<'_, '_> {
    pub(crate) fn can(&self, capability: &str) -> bool {
        self.server.capability(capability).is_some()
    }

    pub(crate) fn require(&self, capability: &str, what: &str) -> Result<(), Fault> {
        let lacking = || Fault::new(ErrorKind::Unsupported, format!("this server cannot {what}"));
        self.server.capability(capability).map(drop).ok_or_else(lacking)
    }

    /// When to give up on work that only improves an answer, so that there is time to give it.
    pub(crate) fn half_time(&self) -> Instant {
        let now = Instant::now();
        now + self.attempt.deadline().saturating_duration_since(now) / 2
    }

    /// What the server finds wrong with the workspace, and what it cannot see.
    pub(crate) fn notes(&self) -> Vec<String> {
        let id = &self.launch.definition.id;
        let reports = self.server.reports.lock();
        let problem = reports.problem.iter().map(|(text, _)| format!("{id}: {text}"));
        let gaps =
            first_few(&self.gaps).into_iter().map(|why| format!("this may be incomplete: {why}"));
        problem.chain(gaps).chain(first_few(&self.remarks)).collect()
    }
}

/// Without repeats, and with a count in place of those past the limit.
pub(crate) fn first_few(all: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut distinct: Vec<_> = all.iter().filter(|it| seen.insert(*it)).cloned().collect();
    if distinct.len() > MAX_NOTES {
        let more = format!("and {} more", distinct.len() - MAX_NOTES);
        distinct.splice(MAX_NOTES.., [more]);
    }
    distinct
}
