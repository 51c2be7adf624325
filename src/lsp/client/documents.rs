//! The documents that every server of one client should have open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::text::Text;
use crate::protocol::Mirror;

#[derive(Clone, PartialEq)]
pub(crate) struct Document {
    /// Never used twice, not even for another document.
    pub(crate) version: i32,
    pub(crate) language: String,
    pub(crate) text: Arc<Text>,
}

#[derive(Default)]
pub(crate) struct Documents {
    pub(crate) mirror: Mirror<PathBuf, Document>,
    table: Mutex<OpenDocuments>,
}

#[derive(Default)]
struct OpenDocuments {
    /// Each with the time of its last use.
    open: BTreeMap<PathBuf, (Document, i32)>,
    clock: i32,
}

impl Documents {
    pub(crate) fn get(&self, path: &Path) -> Option<Document> {
        self.table.lock().open.get(path).map(|(document, _)| document.clone())
    }

    pub(crate) fn all(&self) -> Vec<(PathBuf, Document)> {
        self.table.lock().open.iter().map(|(path, (it, _))| (path.clone(), it.clone())).collect()
    }

    /// Opens a document or changes its text, and counts as a use of it.
    pub(crate) fn put(&self, path: &Path, language: &str, text: Arc<Text>) {
        let table = &mut *self.table.lock();
        table.clock = table.clock.wrapping_add(1);
        let same = table.open.remove(path).map(|(it, _)| it).filter(|it| it.text == text);
        let document =
            same.unwrap_or(Document { version: table.clock, language: language.into(), text });
        table.open.insert(path.to_owned(), (document.clone(), table.clock));
        self.mirror.set(path.to_owned(), Some(document));
    }

    pub(crate) fn close(&self, path: &Path) {
        let mut table = self.table.lock();
        table.open.remove(path);
        self.mirror.set(path.to_owned(), None);
    }

    /// Closes all but the `keep` most recently used, as far as `may_close` allows.
    pub(crate) fn trim(&self, keep: usize, may_close: impl Fn(&Path, &Document) -> bool) {
        let mut open: Vec<_> = self.table.lock().open.clone().into_iter().collect();
        open.sort_by_key(|(_, (_, used))| std::cmp::Reverse(*used));
        for (path, (document, _)) in open.iter().skip(keep) {
            if may_close(path, document) {
                self.close(path);
            }
        }
    }
}
