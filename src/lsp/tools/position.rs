//! The place that a tool is asked about.

use std::path::{Path, PathBuf};

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::listing::{DEFAULT_LIMIT, Listing};
use crate::Error;
use crate::lsp::client::{Text, uri};
use crate::lsp::workspace::{Location, Pool, Target, ToolCall};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    file_path: PathBuf,
    line: u32,
    character: u32,
}

impl Position {
    /// `line` counts from 1. `character` counts Unicode characters from 0.
    pub fn new(file: impl Into<PathBuf>, line: u32, character: u32) -> Self {
        Self { file_path: file.into(), line, character }
    }

    /// The file, as it was given.
    pub fn file_path(&self) -> &Path {
        &self.file_path
    }

    /// The line, from 1.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The Unicode characters before it in its line.
    pub fn character(&self) -> u32 {
        self.character
    }

    pub(super) fn offset(&self, file: &Path, text: &Text) -> Result<usize, Fault> {
        let located = text.locate(self.line, self.character);
        located.map_err(|why| invalid(format!("{}: {why}", file.display())))
    }

    /// Refuses a position that does not exist before any server is started.
    pub(super) fn target(&self, tool: &'static str, pool: &Pool) -> Result<Target, Error> {
        let target = pool.target(tool, &self.file_path)?;
        self.offset(&target.file, &target.text).map_err(|it| refused(tool, it))?;
        Ok(target)
    }
}

impl From<&Location> for Position {
    fn from(location: &Location) -> Self {
        Self::new(&location.file_path, location.line, location.character)
    }
}

impl ToolCall<'_, '_> {
    /// Prepares for a request about one place. Returns its parameters, and the word there.
    pub(super) fn prepare_position(
        &mut self,
        target: &Target,
        at: &Position,
    ) -> Result<(Value, String), Fault> {
        let text = self.prepare_file(&target.file)?.text;
        if *text != target.text {
            let file = target.file.display();
            return Err(invalid(format!("{file} changed on disk after the position was given")));
        }
        let offset = at.offset(&target.file, &text)?;
        let position = text.position(offset, self.server.encoding());
        let place = json!({ "textDocument": uri::document(&target.file)?, "position": position });
        Ok((place, text.body()[text.word(offset)].to_owned()))
    }

    pub(super) fn list(
        &self,
        places: Vec<(lsp::Location, ())>,
        limit: Option<usize>,
    ) -> Listing<Location> {
        let locations = self.locate(places).into_iter().map(|(location, ())| location).collect();
        Listing::new(locations, limit.unwrap_or(DEFAULT_LIMIT), self.notes())
    }
}
