//! The documents that every server of one client should have open. Their text is that on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::text::Text;
use crate::protocol::Mirror;

/// How many stay open between calls.
pub(super) const KEPT_OPEN: usize = 32;
/// How many one call may add.
pub(super) const MAX_OPENED: usize = 200;

#[derive(Clone)]
pub(super) struct Document {
    /// Never used twice, not even for another document.
    pub(super) version: i32,
    pub(super) text: Arc<Text>,
}

impl PartialEq for Document {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

#[derive(Default)]
pub(super) struct Documents {
    pub(super) mirror: Mirror<PathBuf, Document>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// Each with the time of its last use.
    open: BTreeMap<PathBuf, (Document, i32)>,
    clock: i32,
}

impl Documents {
    pub(super) fn get(&self, path: &Path) -> Option<Document> {
        self.table.lock().open.get(path).map(|(document, _)| document.clone())
    }

    pub(super) fn all(&self) -> Vec<(PathBuf, Document)> {
        self.table.lock().open.iter().map(|(path, (it, _))| (path.clone(), it.clone())).collect()
    }

    /// Opens a document or changes its text, and counts as a use of it.
    pub(super) fn put(&self, path: &Path, text: Arc<Text>) -> Document {
        let table = &mut *self.table.lock();
        table.clock = table.clock.wrapping_add(1);
        let same = table.open.remove(path).map(|(it, _)| it).filter(|it| it.text == text);
        let document = same.unwrap_or(Document { version: table.clock, text });
        table.open.insert(path.to_owned(), (document.clone(), table.clock));
        self.mirror.set(path.to_owned(), Some(document.clone()));
        document
    }

    pub(super) fn close(&self, path: &Path) {
        let mut table = self.table.lock();
        table.open.remove(path);
        self.mirror.set(path.to_owned(), None);
    }

    /// Reads the open documents again, and closes what is gone. Returns whether any differed.
    pub(super) fn refresh(&self) -> bool {
        let mut differed = false;
        for (path, document) in self.all() {
            match Text::read(&path) {
                Ok(text) if text == *document.text => continue,
                Ok(text) => _ = self.put(&path, Arc::new(text)),
                Err(_) => self.close(&path),
            }
            differed = true;
        }
        differed
    }

    /// Closes all but the most recently used, as far as `may_close` allows.
    pub(super) fn trim(&self, may_close: impl Fn(&Path, &Document) -> bool) {
        let mut open: Vec<_> = self.table.lock().open.clone().into_iter().collect();
        open.sort_by_key(|(_, (_, used))| std::cmp::Reverse(*used));
        for (path, (document, _)) in open.iter().skip(KEPT_OPEN) {
            if may_close(path, document) {
                self.close(path);
            }
        }
    }
}
