//! Waits until a server's answers are complete. Early ones are partial, and do not say so.
//!
//! 1. A request for each new document, and a ping, show that the server has read all we sent.
//! 2. Its ready signal, or the end of its progress, shows that it has finished what that set off.
//! 3. After a start, or a change that it may act on late, it must stay idle for a while.

use std::time::{Duration, Instant};

use serde_json::json;

use super::call::ToolCall;
use super::requests::Role;
use crate::ErrorKind;
use crate::lsp::client::{Scope, ServerReports, uri};
use crate::lsp::not_ready;
use crate::protocol::{Fault, Protocol};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A server that is silent for this long after its first ping is taken to ignore them.
const FIRST_PING: Duration = Duration::from_secs(5);
const LATER_PING: Duration = Duration::from_millis(200);

/// A deadline that passes before the question could be asked.
fn too_early(fault: Fault, doing: &str) -> Fault {
    match fault.kind() {
        ErrorKind::Timeout => {
            not_ready(&format!("the server was still {doing} at the deadline; try again"))
        }
        _ => fault,
    }
}

/// For a request whose only purpose is to be answered, even with an error.
fn any_answer<T>(reply: Result<T, Fault>) -> Result<(), Fault> {
    match reply {
        Err(fault) if fault.rpc().is_none() && fault.kind() != ErrorKind::InvalidReply => {
            Err(too_early(fault, "reading the project"))
        }
        _ => Ok(()),
    }
}

impl ToolCall<'_, '_> {
    /// Returns whether that took long enough for the disk to deserve another look.
    pub(crate) fn await_ready(&mut self) -> Result<bool, Fault> {
        let began = Instant::now();
        self.ping()?;
        // A server that is still loading would refuse the requests below.
        if self.server.reports.lock().has_ready_signal() {
            self.await_idle()?;
        }
        self.await_documents()?;
        if let Some((span, since)) = self.sync.idle_period {
            let (since, scope) = (since.unwrap_or_else(Instant::now), self.scope);
            self.sync.idle_period = Some((span, Some(since)));
            self.await_reports(|reports| {
                let last =
                    reports.last_progress.filter(|_| !reports.has_ready_signal()).unwrap_or(since);
                let early = last.max(since).elapsed() < span;
                reports.busy(scope).or(early.then(|| "warming up".to_owned()))
            })?;
            self.ping()?;
            self.sync.idle_period = None;
        }
        self.await_idle()?;
        if self.scope == Scope::Workspace {
            self.require_workspace()?;
        }
        Ok(began.elapsed() > POLL_INTERVAL * 10)
    }

    fn await_documents(&mut self) -> Result<(), Fault> {
        let documents = &self.lsp.documents;
        self.sync.processed.retain(|path, _| documents.get(path).is_some());
        let has_outline = self.server.capability("/documentSymbolProvider").is_some();
        for (path, document) in documents.all() {
            if has_outline && self.sync.processed.get(&path) != Some(&document.version) {
                let params = json!({ "textDocument": uri::document(&path)? });
                any_answer(self.request(Role::Lookup, "textDocument/documentSymbol", &params))?;
            }
            self.sync.processed.insert(path, document.version);
        }
        Ok(())
    }

    /// Returns once the server has read everything that was sent before.
    pub(crate) fn ping(&mut self) -> Result<(), Fault> {
        let mut ping = self.lsp.probe();
        ping.set_idempotent(true);
        let within = match self.sync.answers_pings {
            _ if self.server.reports.lock().has_ready_signal() => None,
            Some(true) => None,
            // It may have been slow the first time, so it gets another, short chance.
            Some(false) => Some(LATER_PING),
            None => Some(FIRST_PING),
        };
        let Some(within) = within else { return any_answer(self.exchange(Role::Lookup, &ping)) };
        let pending = self.attempt.preparing(|attempt| attempt.send(&ping))?;
        let reply = self.attempt.wait(&pending, within);
        let answered = !matches!(reply, Ok(None));
        any_answer(reply)?;
        self.sync.answers_pings = Some(answered);
        Ok(())
    }

    /// Fails if the server has given up on the workspace, and would answer with nothing.
    pub(crate) fn require_workspace(&self) -> Result<(), Fault> {
        match &self.server.reports.lock().problem {
            Some((why, true)) => {
                Err(not_ready(&format!("the server cannot load the workspace: {why}")))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn await_idle(&mut self) -> Result<(), Fault> {
        let scope = self.scope;
        self.await_reports(|reports| reports.busy(scope))
    }

    /// Waits for as long as `doing` says what the server is still doing.
    pub(crate) fn await_reports(
        &mut self,
        doing: impl Fn(&ServerReports) -> Option<String>,
    ) -> Result<(), Fault> {
        loop {
            let Some(doing) = doing(&self.server.reports.lock()) else { return Ok(()) };
            self.attempt.pause(POLL_INTERVAL).map_err(|fault| too_early(fault, &doing))?;
        }
    }
}
