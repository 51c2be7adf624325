//! Brings a server up to date with the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::call::ToolCall;
use super::disk::{Change, Snapshot};
use super::files::read_text;
use crate::Request;
use crate::lsp::client::{Document, Documents, Text, uri};
use crate::lsp::not_ready;
use crate::protocol::Fault;

/// How many documents stay open between calls, beside those of the last search.
pub(crate) const KEPT_OPEN: usize = 32;
/// How many documents one step of a call may add.
pub(crate) const MAX_OPENED: usize = 200;
/// How often a call goes back to the disk for what changed while it waited.
pub(crate) const MAX_ROUNDS: usize = 3;
/// How long after reading that a file changed a server may begin to act on it.
pub(crate) const REACTION_TIME: Duration = Duration::from_millis(400);

/// Reads the open documents again, and closes those that are gone. Returns whether any differed.
pub(crate) fn refresh(documents: &Documents) -> bool {
    let mut differed = false;
    for (path, document) in documents.all() {
        match read_text(&path) {
            Ok(text) if text == *document.text => continue,
            Ok(text) => documents.put(&path, &document.language, Arc::new(text)),
            Err(_) => documents.close(&path),
        }
        differed = true;
    }
    differed
}

impl ToolCall<'_, '_> {
    /// Returns once the server knows the disk, has `files` open, and is ready.
    pub(crate) fn prepare(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        let processed = &self.sync.processed;
        self.lsp.documents.trim(KEPT_OPEN + self.sync.view_size, |path, document| {
            !files.iter().any(|file| file == path) && processed.get(path) == Some(&document.version)
        });
        self.sync_disk()?;
        for _ in 0..MAX_ROUNDS {
            self.open(files)?;
            if !self.await_ready()? || !self.sync_disk()? {
                return Ok(());
            }
        }
        self.await_ready().map(drop)
    }

    /// Prepares for one file, and returns it as the server has it.
    pub(crate) fn prepare_file(&mut self, file: &Path) -> Result<Document, Fault> {
        self.prepare(&[file.to_owned()])?;
        // Reading it again gives the reason why it is not open.
        self.lsp.documents.get(file).ok_or_else(|| {
            read_text(file).err().unwrap_or_else(|| not_ready("the file keeps changing"))
        })
    }

    /// Opens a document or changes its text, as of the next `sync_documents`.
    pub(crate) fn put(&self, file: &Path, text: Arc<Text>) {
        let language = self.launch.definition.language(file).unwrap_or("plaintext");
        self.lsp.documents.put(file, language, text);
    }

    /// Leaves out files that cannot be read.
    pub(crate) fn open(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        let documents = &self.lsp.documents;
        for file in files {
            let known = documents.get(file).map(|document| document.text);
            if let Some(text) = known.or_else(|| read_text(file).ok().map(Arc::new)) {
                self.put(file, text);
            }
        }
        self.lsp.sync_documents(self.attempt, self.server)
    }

    /// Tells the server what changed since it was last told. Returns whether anything had.
    pub(crate) fn sync_disk(&mut self) -> Result<bool, Fault> {
        let (definition, documents) = (&self.launch.definition, &self.lsp.documents);
        let disk = Snapshot::take(&self.launch.root, || self.attempt.check())?;
        let changes = disk.changes_since(&self.sync.disk);
        // Changed sources are opened, since some servers ignore a change to a closed file.
        let (sources, others): (Vec<_>, Vec<_>) = changes.iter().partition(|(path, change)| {
            let is_source = definition.language(path).is_some() && !path.is_symlink();
            *change != Change::Deleted && is_source && self.server.takes_documents()
        });
        let reconfigured = changes.iter().find(|(path, _)| definition.is_configured_by(path));
        if let Some((path, _)) =
            reconfigured.filter(|_| !self.server.reports.lock().reports_status())
        {
            return self.replace_server(&format!("{} changed", path.display()));
        }
        let processed = &self.sync.processed;
        let unprocessed = documents.all().into_iter().filter(|(it, _)| !processed.contains_key(it));
        if !sources.is_empty() && sources.len() + unprocessed.count() > MAX_OPENED {
            return self.replace_server(&format!("{} source files changed", sources.len()));
        }

        let refreshed = refresh(documents);
        for (path, _) in sources {
            if let Ok(text) = read_text(path) {
                self.put(path, Arc::new(text));
            }
        }
        let reconfigured = self.lsp.sync_settings(self.attempt)?;
        let changed = refreshed || reconfigured || !changes.is_empty();
        if reconfigured || !others.is_empty() {
            let pending = self.sync.idle_period.map(|(span, _)| span).unwrap_or_default();
            self.sync.idle_period = Some((pending.max(REACTION_TIME), None));
        }
        for batch in changes.chunks(1000).filter(|_| !definition.skip_file_events) {
            let event = |path, change| json!({ "uri": uri::from_path(path), "type": change as u8 });
            let events: Vec<_> = batch.iter().map(|(path, change)| event(path, *change)).collect();
            self.notify(&Request::new("workspace/didChangeWatchedFiles").param("changes", events))?;
        }
        self.sync.disk = disk;
        self.lsp.sync_documents(self.attempt, self.server)?;
        Ok(changed)
    }

    /// Most servers do not report when they have taken in a large change, but a new one reports
    /// when it has started. The call is replayed on the new one.
    fn replace_server(&mut self, why: &str) -> Result<bool, Fault> {
        let fault = Fault::lost(format!("the server was replaced, since {why}"));
        self.attempt.peer().fail(fault.clone());
        self.attempt.check().and(Err(fault))
    }
}
