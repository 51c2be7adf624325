//! Decides which documents a server has open. Many answers depend on that, so it must follow from
//! the question, and not from earlier ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::call::ToolCall;
use super::sync::MAX_OPENED;
use crate::ErrorKind;
use crate::protocol::Fault;

/// The most files that a search opens for their mentions of a name.
pub(crate) const MAX_SHOWN: usize = 1000;

impl ToolCall<'_, '_> {
    /// Whether the server finds the files around this one by itself, or knows only open documents.
    pub(crate) fn is_indexed(&self, file: &Path) -> bool {
        self.launch.definition.indexes(file, &self.launch.root)
    }

    /// What a server without an index needs to see the project as a whole, if that is not too much.
    pub(crate) fn all_in_root(&self, sources: &BTreeSet<PathBuf>) -> Option<BTreeSet<PathBuf>> {
        let (definition, root) = (&self.launch.definition, &self.launch.root);
        let fits = |file: &&PathBuf| file.starts_with(root) && definition.language(file).is_some();
        Some(sources.iter().filter(fits).cloned().collect::<BTreeSet<_>>())
            .filter(|all| all.len() <= MAX_OPENED)
    }

    /// Closes every document but these. Returns whether there was any.
    pub(crate) fn close_others(&mut self, kept: &BTreeSet<PathBuf>) -> Result<bool, Fault> {
        self.sync.view_size = kept.len();
        let closed = self.lsp.documents.trim(0, |path, _| !kept.contains(path));
        if closed {
            self.lsp.sync_documents(self.attempt, self.server)?;
            self.await_ready()?;
        }
        Ok(closed)
    }

    /// Opens these too, and waits until the server has read them.
    pub(crate) fn show(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        if files.iter().all(|file| self.lsp.documents.get(file).is_some()) {
            return Ok(());
        } else if self.lsp.documents.count() > 2 * MAX_SHOWN {
            return Err(Fault::new(
                ErrorKind::TooLarge,
                format!("this needs over {} files to be open", 2 * MAX_SHOWN),
            ));
        }
        self.open(files)?;
        self.await_ready().map(drop)
    }

    /// For a question about these files alone. Other documents stay open, and so quick to ask
    /// about, unless the server would let them change the answer.
    pub(crate) fn isolate(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        if self.server.merges_open_documents() {
            self.close_others(&files.iter().cloned().collect())?;
        }
        Ok(())
    }
}
