//! Turns a server's positions into the user's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};

use super::call::ToolCall;
use super::files::read_text;
use crate::lsp::client::{Encoding, Text, uri};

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
}

/// Without `text`, or for a position that is not in it, the server's own count is passed on.
pub(crate) fn location(
    path: &Path,
    text: Option<&Text>,
    range: lsp::Range,
    encoding: Encoding,
) -> Location {
    let [start, end] = [range.start, range.end].map(|at| {
        let recount = |text: &Text| {
            text.offset(at, encoding).ok().map(|offset| text.position(offset, Encoding::Utf32))
        };
        text.and_then(recount).unwrap_or(at)
    });
    Location {
        file_path: path.to_owned(),
        line: start.line.saturating_add(1),
        character: start.character,
        end_line: end.line.saturating_add(1),
        end_character: end.character,
    }
}

impl ToolCall<'_, '_> {
    /// Sorts the places, and leaves out repeats and files that an index still has but are gone.
    pub(crate) fn locate<T: Ord>(
        &self,
        places: impl IntoIterator<Item = (lsp::Location, T)>,
    ) -> Vec<(Location, T)> {
        let mut by_file: HashMap<lsp::Uri, Vec<_>> = HashMap::new();
        for (lsp::Location { uri, range }, with) in places {
            by_file.entry(uri).or_default().push((range, with));
        }
        let mut found = Vec::new();
        for (uri, places) in by_file {
            let (path, text) = match uri::to_nearby_path(&uri, &self.launch.root) {
                Some(path) if !path.exists() => continue,
                Some(path) => {
                    let open = self.lsp.documents.get(&path).map(|document| document.text);
                    let text = open.or_else(|| read_text(&path).ok().map(Arc::new));
                    (path, text)
                }
                None => (PathBuf::from(uri.to_string()), None),
            };
            let encoding = self.server.encoding();
            for (range, with) in places {
                found.push((location(&path, text.as_deref(), range, encoding), with));
            }
        }
        found.sort();
        found.dedup();
        found
    }
}
