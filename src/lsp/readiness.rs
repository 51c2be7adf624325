//! Waits until a server's answers are complete. Early ones are partial, and do not say so.
//!
//! 1. A request for each new document, and a ping, show that the server has read all we sent.
//! 2. Its own sign, or the end of its progress, shows that it has finished what that set off.
//! 3. After a start, or news that it may act on late, it must stay idle for a while.

use std::time::{Duration, Instant};

use gen_lsp_types::{DocumentSymbolParams, DocumentSymbolRequest};

use super::asking::Role;
use super::heard::{Heard, Reach};
use super::session::Session;
use super::uri;
use crate::ErrorKind;
use crate::protocol::{Fault, Protocol};

const POLL: Duration = Duration::from_millis(10);
/// A server that is silent for this long after its first ping is taken to ignore them.
const FIRST_PING: Duration = Duration::from_secs(5);
const LATER_PING: Duration = Duration::from_millis(200);

pub(super) fn not_ready(why: &str) -> Fault {
    Fault::new(ErrorKind::NotReady, format!("not ready: {why}"))
}

/// A deadline that passes before the question could be asked.
fn too_early(fault: Fault, doing: &str) -> Fault {
    match fault.kind() {
        ErrorKind::Timeout => {
            not_ready(&format!("the server was still {doing} at the deadline; try again"))
        }
        _ => fault,
    }
}

/// An error is an answer too.
fn any_answer<T>(reply: Result<T, Fault>) -> Result<(), Fault> {
    match reply {
        Err(fault) if fault.rpc().is_none() && fault.kind() != ErrorKind::InvalidReply => {
            Err(too_early(fault, "reading the project"))
        }
        _ => Ok(()),
    }
}

impl Session<'_, '_> {
    /// Returns whether that took long enough for the disk to deserve another look.
    pub(super) fn settle(&mut self) -> Result<bool, Fault> {
        let began = Instant::now();
        self.ping()?;
        // First, or the requests below would only be turned away.
        if self.server.heard.lock().has_sign() {
            self.await_idle()?;
        }
        self.digest()?;
        if let Some((quiet, since)) = self.told.quiet {
            let (since, reach) = (since.unwrap_or_else(Instant::now), self.reach);
            self.told.quiet = Some((quiet, Some(since)));
            self.await_heard(|heard| {
                let last = heard.last_progress.filter(|_| !heard.has_sign()).unwrap_or(since);
                let early = last.max(since).elapsed() < quiet;
                heard.busy(reach).or(early.then(|| "warming up".to_owned()))
            })?;
            self.ping()?;
            self.told.quiet = None;
        }
        self.await_idle()?;
        if self.reach == Reach::Workspace {
            self.require_workspace()?;
        }
        Ok(began.elapsed() > POLL * 10)
    }

    fn digest(&mut self) -> Result<(), Fault> {
        let documents = &self.lsp.documents;
        self.told.digested.retain(|path, _| documents.get(path).is_some());
        let has_outline = self.server.capability("/documentSymbolProvider").is_some();
        for (path, document) in documents.all() {
            if has_outline && self.told.digested.get(&path) != Some(&document.version) {
                let params = DocumentSymbolParams {
                    text_document: uri::document(&path)?,
                    work_done_progress_params: Default::default(),
                    partial_result_params: Default::default(),
                };
                any_answer(self.send::<DocumentSymbolRequest>(Role::Lookup, &params))?;
            }
            self.told.digested.insert(path, document.version);
        }
        Ok(())
    }

    /// Returns once the server has read everything that was sent before.
    pub(super) fn ping(&mut self) -> Result<(), Fault> {
        let ping = self.lsp.probe();
        let within = match self.told.answers_pings {
            _ if self.server.heard.lock().has_sign() => None,
            Some(true) => None,
            // It may only have been slow.
            Some(false) => Some(LATER_PING),
            None => Some(FIRST_PING),
        };
        let Some(within) = within else { return any_answer(self.attempt.lookup(&ping)) };
        let pending = self.attempt.preparing(|attempt| attempt.send(&ping))?;
        let reply = self.attempt.wait(&pending, within);
        let answered = !matches!(reply, Ok(None));
        any_answer(reply)?;
        self.told.answers_pings = Some(answered);
        Ok(())
    }

    /// Fails if the server has given up on the workspace, and would answer with nothing.
    pub(super) fn require_workspace(&self) -> Result<(), Fault> {
        match &self.server.heard.lock().complaint {
            Some((why, true)) => {
                Err(not_ready(&format!("the server cannot load the workspace: {why}")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn await_idle(&mut self) -> Result<(), Fault> {
        let reach = self.reach;
        self.await_heard(|heard| heard.busy(reach))
    }

    /// Waits for as long as `doing` says what the server is still doing.
    pub(super) fn await_heard(
        &mut self,
        doing: impl Fn(&Heard) -> Option<String>,
    ) -> Result<(), Fault> {
        loop {
            let Some(doing) = doing(&self.server.heard.lock()) else { return Ok(()) };
            self.attempt.pause(POLL).map_err(|fault| too_early(fault, &doing))?;
        }
    }
}
