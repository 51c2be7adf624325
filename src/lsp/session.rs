//! One attempt of a tool on one server: bring the server up to date with the disk, then ask.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::disk::{Change, Snapshot};
use super::documents::{Document, MAX_OPENED};
use super::heard::Reach;
use super::protocol::Lsp;
use super::readiness::not_ready;
use super::server::{Server, Told};
use super::text::Text;
use super::uri;
use crate::protocol::{Attempt, Fault};
use crate::{ErrorKind, Request};

/// How often a call goes back to the disk for what changed while it waited.
pub(super) const MAX_ROUNDS: usize = 3;
/// Servers act on news of a file some time after they have read the news.
pub(super) const REACTION_TIME: Duration = Duration::from_millis(400);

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
        let disk = Snapshot::take(&self.lsp.launch.root, || self.attempt.check())?;
        let changes = disk.changes_since(&self.told.disk);
        // Some servers ignore news of a closed file, or act on it late. None ignores an open one.
        let (sources, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(path, change)| {
            let is_source = definition.language(path).is_some() && !path.is_symlink();
            *change != Change::Deleted && is_source && self.server.takes_documents()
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
        self.attempt.check()?;
        inbox.inspect(|inbox| inbox.fail_connection(fault.clone()));
        self.attempt.check().and(Err(fault))
    }

    /// What the server finds wrong with the workspace, and what it cannot see.
    pub(super) fn notes(&self) -> Vec<String> {
        let id = &self.lsp.launch.definition.id;
        let heard = self.server.heard.lock();
        let complaint = heard.complaint.iter().map(|(text, _)| format!("{id}: {text}"));
        let gaps = self.gaps.iter().map(|why| format!("this may be incomplete: {why}"));
        complaint.chain(gaps).collect()
    }
}
