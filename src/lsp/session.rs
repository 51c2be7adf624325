//! One attempt of a tool on one server: bring the server up to date with the disk, then ask.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use gen_lsp_types as lsp;
use serde_json::json;

use super::disk::{Change, Snapshot};
use super::documents::{Document, MAX_OPENED};
use super::heard::Reach;
use super::protocol::{Lsp, Server, Told};
use super::readiness::not_ready;
use super::text::Text;
use super::{decode, uri};
use crate::protocol::{Attempt, Fault};
use crate::{ErrorKind, Request};

/// ContentModified and ServerCancelled: the server gave up on a request, and invites it again.
const ASK_AGAIN: [i64; 2] = [-32801, -32802];
const MAX_ASKS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// How often a call goes back to the disk for what changed while it waited.
pub(super) const MAX_ROUNDS: usize = 3;
/// Servers act on news of a file some time after they have read the news.
pub(super) const REACTION_TIME: Duration = Duration::from_millis(400);

/// What a request means for its call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It only prepares the call.
    Lookup,
    Read,
    Write,
}

pub(super) struct Session<'a, 'b> {
    pub(super) attempt: &'a mut Attempt<'b>,
    pub(super) lsp: &'a Lsp,
    pub(super) server: &'a Server,
    pub(super) told: &'a mut Told,
    pub(super) reach: Reach,
    /// An edit fails where a read would only get a note.
    pub(super) edits: bool,
    /// Why the answer may be incomplete.
    pub(super) gaps: Vec<String>,
}

impl Session<'_, '_> {
    pub(super) fn require(&self, capability: &str, what: &str) -> Result<(), Fault> {
        let lacking = || Fault::new(ErrorKind::Unsupported, format!("this server cannot {what}"));
        self.server.capability(capability).map(drop).ok_or_else(lacking)
    }

    /// Returns once the server knows the disk, has `files` open, and is ready.
    pub(super) fn prepare(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        let digested = &self.told.digested;
        self.lsp.documents.trim(|path, document| {
            !files.iter().any(|file| file == path) && digested.get(path) == Some(&document.version)
        });
        self.sync_disk()?;
        for _ in 0..MAX_ROUNDS {
            self.open(files)?;
            if !self.settle()? || !self.sync_disk()? {
                return Ok(());
            }
        }
        self.settle().map(drop)
    }

    /// Prepares for one file, and returns it as the server has it.
    pub(super) fn prepare_file(&mut self, file: &Path) -> Result<Document, Fault> {
        self.prepare(&[file.to_owned()])?;
        // Reading it again gives the reason why it is not open.
        self.lsp.documents.get(file).ok_or_else(|| {
            Text::read(file).err().unwrap_or_else(|| not_ready("the file keeps changing"))
        })
    }

    /// Leaves out files that cannot be read.
    pub(super) fn open(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        let documents = &self.lsp.documents;
        for file in files {
            let known = documents.get(file).map(|document| document.text);
            if let Some(text) = known.or_else(|| Text::read(file).ok().map(Arc::new)) {
                documents.put(file, text);
            }
        }
        self.lsp.sync_documents(self.attempt, self.server)
    }

    /// Tells the server what changed since it was last told. Returns whether anything had.
    pub(super) fn sync_disk(&mut self) -> Result<bool, Fault> {
        let (definition, documents) = (&self.lsp.launch.definition, &self.lsp.documents);
        let disk = Snapshot::take(&self.lsp.launch.root, || self.attempt.pause(Duration::ZERO))?;
        let changes = disk.changes_since(&self.told.disk);
        // Some servers ignore news of a closed file, or act on it late. None ignores an open one.
        let (sources, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(path, change)| {
            *change != Change::Deleted && definition.language(path).is_some() && !path.is_symlink()
        });
        let reconfigured = changes.iter().find(|(path, _)| definition.is_configured_by(path));
        if let Some((path, _)) = reconfigured.filter(|_| !self.server.heard.lock().reports_status())
        {
            return self.replace_server(&format!("{} changed", path.display()));
        }
        let digested = &self.told.digested;
        let undigested = documents.all().into_iter().filter(|(it, _)| !digested.contains_key(it));
        if !sources.is_empty() && sources.len() + undigested.count() > MAX_OPENED {
            return self.replace_server(&format!("{} source files changed", sources.len()));
        }

        let refreshed = documents.refresh();
        for (path, _) in sources {
            if let Ok(text) = Text::read(path) {
                documents.put(path, Arc::new(text));
            }
        }
        let reconfigured = self.lsp.sync_settings(self.attempt)?;
        let changed = refreshed || reconfigured || !changes.is_empty();
        if reconfigured || !others.is_empty() {
            let pending = self.told.quiet.map(|(span, _)| span).unwrap_or_default();
            self.told.quiet = Some((pending.max(REACTION_TIME), None));
        }
        for batch in changes.chunks(1000) {
            let event = |(path, change): &(PathBuf, Change)| json!({ "uri": uri::from_path(path), "type": *change as u8 });
            let events: Vec<_> = batch.iter().map(event).collect();
            self.tell(&Request::new("workspace/didChangeWatchedFiles").param("changes", events))?;
        }
        self.told.disk = disk;
        self.lsp.sync_documents(self.attempt, self.server)?;
        Ok(changed)
    }

    /// Most servers give no sign of when they have taken in a large change. A fresh one does.
    fn replace_server(&mut self, why: &str) -> Result<bool, Fault> {
        let fault = Fault::lost(format!("the server was replaced, since {why}"));
        let inbox = self.lsp.inbox.lock().clone();
        // The inbox is this server's only if its connection still stands after we took it.
        self.attempt.pause(Duration::ZERO)?;
        inbox.inspect(|inbox| inbox.fail_connection(fault.clone()));
        self.attempt.pause(Duration::ZERO).and(Err(fault))
    }

    /// Sends a notification that only prepares the call.
    pub(super) fn tell(&mut self, notification: &Request) -> Result<(), Fault> {
        self.attempt.preparing(|attempt| attempt.notify(notification))
    }

    /// Sends a request, and sends it again a few times if the server asks for that.
    pub(super) fn send<R: lsp::Request>(
        &mut self,
        role: Role,
        params: &R::Params,
    ) -> Result<R::Result, Fault> {
        let method = R::METHOD.as_str();
        let mut request = Request::new(method).params(params);
        request.set_idempotent(role != Role::Write);
        let mut asks = 0;
        loop {
            let reply = match role {
                Role::Lookup => self.attempt.lookup(&request),
                Role::Read | Role::Write => self.attempt.request(&request),
            };
            asks += 1;
            match reply {
                Err(fault) if fault.rpc().is_some_and(|error| ASK_AGAIN.contains(&error.code)) => {
                    if asks == MAX_ASKS {
                        let context = format!("not ready: the server gave up {asks} times");
                        return Err(fault.with_kind(ErrorKind::NotReady).context(context));
                    }
                    self.attempt.pause(FIRST_PAUSE * (1 << (asks - 1)))?;
                    self.await_idle()?;
                }
                reply => return decode(method, &reply?),
            }
        }
    }

    /// Like [`send`](Self::send), but distrusts an answer from a server that turns out to be busy.
    pub(super) fn ask<R: lsp::Request<Result: PartialEq>>(
        &mut self,
        role: Role,
        params: &R::Params,
    ) -> Result<R::Result, Fault> {
        let mut previous = None;
        for _ in 0..MAX_ASKS {
            let reloads = self.server.heard.lock().reloads;
            let answer = self.send::<R>(role, params)?;
            let heard = self.server.heard.lock();
            // Some servers report progress for every request, and are never idle as they answer.
            let steady = heard.busy(self.reach).is_none() || previous.as_ref() == Some(&answer);
            if steady && heard.reloads == reloads {
                return Ok(answer);
            }
            drop(heard);
            previous = Some(answer);
            self.await_idle()?;
        }
        Err(not_ready("the server's answer keeps changing"))
    }

    /// Like [`ask`](Self::ask), for an answer with positions in `files` that may be closed.
    ///
    /// Servers differ on whether a byte order mark that they read from disk counts as a character.
    /// The text of an open document has none.
    pub(super) fn ask_widely<R: lsp::Request<Result: PartialEq>>(
        &mut self,
        role: Role,
        params: &R::Params,
        places: impl Fn(R::Result) -> Vec<lsp::Location>,
    ) -> Result<Vec<lsp::Location>, Fault> {
        let found = places(self.ask::<R>(role, params)?);
        if self.open_marked(found.iter())? {
            return Ok(places(self.ask::<R>(role, params)?));
        }
        Ok(found)
    }

    /// Opens the closed files in which a byte order mark could shift one of `places`.
    pub(super) fn open_marked<'p>(
        &mut self,
        places: impl Iterator<Item = &'p lsp::Location>,
    ) -> Result<bool, Fault> {
        let first_lines = places.filter(|place| place.range.start.line == 0);
        let mut files: Vec<_> = first_lines.filter_map(|place| uri::to_path(&place.uri)).collect();
        files.sort();
        files.dedup();
        files.retain(|file| {
            self.lsp.documents.get(file).is_none() && Text::read(file).is_ok_and(|text| text.bom)
        });
        files.truncate(MAX_OPENED);
        if !files.is_empty() {
            self.open(&files)?;
            self.settle()?;
        }
        Ok(!files.is_empty())
    }

    /// What the server finds wrong with the workspace and what it cannot see, for the notes of a result.
    pub(super) fn notes(&self) -> Vec<String> {
        let id = &self.lsp.launch.definition.id;
        let heard = self.server.heard.lock();
        let complaint = heard.complaint.iter().map(|(text, _)| format!("{id}: {text}"));
        let gaps = self.gaps.iter().map(|why| format!("this may be incomplete: {why}"));
        complaint.chain(gaps).collect()
    }
}
