//! The documents that every server of one client should have open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::text::Text;
use super::uri;
use crate::protocol::Mirror;

#[derive(Clone, PartialEq)]
pub(crate) struct Document {
    /// Never used twice, not even for another document.
    pub(crate) version: i32,
    pub(crate) language: String,
    pub(crate) text: Arc<Text>,
}

/// By URI, since an editor's buffer need not have a file.
#[derive(Default)]
pub(crate) struct Documents {
    pub(crate) mirror: Mirror<String, Document>,
    table: Mutex<OpenDocuments>,
}

#[derive(Default)]
struct OpenDocuments {
    /// Each with the time of its last use.
    open: BTreeMap<String, (Document, i32)>,
    clock: i32,
}

impl Documents {
    /// Opens a document or changes its text, and counts as a use of it. Returns its version.
    /// Without a `language`, it must be open already.
    pub(super) fn put_uri(
        &self,
        uri: String,
        language: Option<&str>,
        text: Arc<Text>,
    ) -> Option<i32> {
        let table = &mut *self.table.lock();
        let old = table.open.get(&uri).map(|(document, _)| document);
        let language = language.or(old.map(|it| it.language.as_str()))?.to_owned();
        let same = old.filter(|it| it.text == text && it.language == language).cloned();
        table.clock = table.clock.wrapping_add(1);
        let document = same.unwrap_or(Document { version: table.clock, language, text });
        let version = document.version;
        table.open.insert(uri.clone(), (document.clone(), table.clock));
        self.mirror.set(uri, Some(document));
        Some(version)
    }

    pub(super) fn close_uri(&self, uri: String) {
        let mut table = self.table.lock();
        table.open.remove(&uri);
        self.mirror.set(uri, None);
    }

    pub(crate) fn count(&self) -> usize {
        self.table.lock().open.len()
    }

    pub(crate) fn get(&self, path: &Path) -> Option<Document> {
        self.table.lock().open.get(&uri::from_path(path)).map(|(document, _)| document.clone())
    }

    /// Those that are files, the most recently used last.
    pub(crate) fn all(&self) -> Vec<(PathBuf, Document)> {
        let mut open: Vec<_> = self.table.lock().open.clone().into_iter().collect();
        open.sort_by_key(|(_, (_, used))| *used);
        open.into_iter().filter_map(|(uri, (it, _))| Some((uri::to_path(&uri)?, it))).collect()
    }

    pub(crate) fn put(&self, path: &Path, language: &str, text: Arc<Text>) {
        self.put_uri(uri::from_path(path), Some(language), text);
    }

    pub(crate) fn close(&self, path: &Path) {
        self.close_uri(uri::from_path(path));
    }

    /// Closes all but the `keep` most recently used, as far as `may_close` allows. Returns whether
    /// it closed any.
    pub(crate) fn trim(&self, keep: usize, may_close: impl Fn(&Path, &Document) -> bool) -> bool {
        let older = self.all().into_iter().rev().skip(keep);
        let closing: Vec<_> = older.filter(|(path, document)| may_close(path, document)).collect();
        closing.iter().for_each(|(path, _)| self.close(path));
        !closing.is_empty()
    }
}
