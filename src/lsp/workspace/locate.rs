//! Turns a server's positions into the user's, and back.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::call::ToolCall;
use super::files::read_text;
use crate::lsp::client::{Encoding, Text, uri};

/// The most bytes of closed files that one call keeps, so as not to read them again.
const MAX_CACHED: usize = 32 << 20;

/// A stretch of a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Location {
    /// An absolute path, or the server's URI for something that is not a file.
    pub file_path: PathBuf,
    /// The first line, from 1.
    pub line: u32,
    /// The first character, from 0.
    pub character: u32,
    /// The last line.
    pub end_line: u32,
    /// The character after the last.
    pub end_character: u32,
    /// The first line's text, if the file can be read. Of a line of over 240 characters, it is
    /// the part around this place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_line: Option<String>,
    /// The lines of the whole definition, if they were asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub body: Option<Body>,
}

/// The source of a definition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Body {
    /// The number of its first line, which may be a comment or an attribute above the name.
    pub line: u32,
    /// Its whole lines.
    pub text: String,
}

impl Location {
    /// For a range of bytes.
    pub(crate) fn of(path: &Path, text: &Text, span: Range<usize>) -> Self {
        let [start, end] = [span.start, span.end].map(|at| text.position(at, Encoding::Utf32));
        let bare = location(path, None, lsp::Range { start, end }, Encoding::Utf32);
        Self { source_line: Some(text.excerpt(span.start).to_owned()), ..bare }
    }

    pub(crate) fn start(&self) -> (u32, u32) {
        (self.line, self.character)
    }

    pub(crate) fn end(&self) -> (u32, u32) {
        (self.end_line, self.end_character)
    }

    /// Whether the two overlap or meet.
    pub(crate) fn touches(&self, other: &Self) -> bool {
        self.start() <= other.end()
            && other.start() <= self.end()
            && self.file_path == other.file_path
    }

    /// Its bytes in `text`.
    pub(crate) fn span(&self, text: &Text) -> Option<Range<usize>> {
        let [start, end] = [self.start(), self.end()].map(|(line, character)| {
            let at = lsp::Position { line: line.saturating_sub(1), character };
            text.offset(at, Encoding::Utf32).ok()
        });
        Some(start?..end?).filter(|span| span.start <= span.end)
    }

    /// As a command takes it.
    pub(crate) fn place(&self) -> String {
        format!("{}:{}:{}", self.file_path.display(), self.line, u64::from(self.character) + 1)
    }
}

/// Without `text`, or for a range that is not in it, the server's own count is passed on.
pub(crate) fn location(
    path: &Path,
    text: Option<&Text>,
    lsp::Range { start, end }: lsp::Range,
    encoding: Encoding,
) -> Location {
    if let Some(text) = text
        && let [Ok(start), Ok(end)] = [start, end].map(|at| text.offset(at, encoding))
    {
        return Location::of(path, text, start..end);
    }
    Location {
        file_path: path.to_owned(),
        line: start.line.saturating_add(1),
        character: start.character,
        end_line: end.line.saturating_add(1),
        end_character: end.character,
        source_line: None,
        body: None,
    }
}

impl ToolCall<'_, '_> {
    /// A file as the server has it, or else as it is on disk.
    pub(crate) fn text(&mut self, path: &Path) -> Option<Arc<Text>> {
        if let Some(document) = self.lsp.documents.get(path) {
            return Some(document.text);
        }
        if let Some(known) = self.texts.get(path) {
            return Some(known.clone());
        }
        if self.texts.values().map(|it| it.body().len()).sum::<usize>() > MAX_CACHED {
            self.texts.clear();
        }
        let text = Arc::new(read_text(path).ok()?);
        self.texts.insert(path.to_owned(), text.clone());
        Some(text)
    }

    /// What stands at a place.
    pub(crate) fn spelling(&mut self, at: &Location) -> Option<String> {
        let text = self.text(&at.file_path)?;
        Some(text.body()[at.span(&text)?].to_owned())
    }

    /// The parameters of a request about a place, if its file is open.
    pub(crate) fn params_at(&self, at: &Location) -> Option<Value> {
        let text = self.lsp.documents.get(&at.file_path)?.text;
        let position = text.position(at.span(&text)?.start, self.server.encoding());
        Some(
            json!({ "textDocument": { "uri": uri::from_path(&at.file_path) }, "position": position }),
        )
    }

    /// `None` for a file that is gone from the workspace, but not yet from the server's index.
    pub(crate) fn locate(&mut self, uri: &str, range: lsp::Range) -> Option<Location> {
        let (root, encoding) = (&self.launch.root, self.server.encoding());
        let Some(path) = uri::to_nearby_path(&uri, root) else {
            return Some(location(Path::new(uri), None, range, encoding));
        };
        let text = self.text(&path);
        if text.is_none() && !path.exists() {
            // Below a file, it is a member of an archive.
            if path.starts_with(root) && !path.ancestors().any(Path::is_file) {
                self.remarks.push(format!("left out {}, which is not on disk", path.display()));
                return None;
            }
            self.remarks.push(format!("{} is not on disk", path.display()));
        }
        Some(location(&path, text.as_deref(), range, encoding))
    }
}
