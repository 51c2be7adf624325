//! The place that a tool is asked about.

use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::lsp::client::Text;
use crate::lsp::workspace::{Location, Pool, Target};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;

/// A place in a file, by its line and character or by the name of a symbol.
///
/// A [`Location`] converts to one, and so does its JSON.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "Members", into = "Members")]
pub struct Position {
    file_path: PathBuf,
    line: u32,
    character: u32,
    symbol: Option<String>,
}

/// The JSON form. It takes the other members of a [`Location`] too, and ignores them.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Members {
    file_path: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    character: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    symbol: Option<String>,
    #[serde(rename = "endLine", skip_serializing)]
    _end_line: Option<IgnoredAny>,
    #[serde(rename = "endCharacter", skip_serializing)]
    _end_character: Option<IgnoredAny>,
    #[serde(rename = "sourceLine", skip_serializing)]
    _source_line: Option<IgnoredAny>,
    #[serde(rename = "body", skip_serializing)]
    _body: Option<IgnoredAny>,
}

impl Position {
    /// `line` counts from 1. `character` counts Unicode characters from 0.
    pub fn new(file: impl Into<PathBuf>, line: u32, character: u32) -> Self {
        Self { file_path: file.into(), line, character, symbol: None }
    }

    /// Where `file` declares a symbol, such as `area` or `Circle.area`. If the name fits several,
    /// a tool fails and lists them.
    pub fn named(file: impl Into<PathBuf>, symbol: impl Into<String>) -> Self {
        Self { symbol: Some(symbol.into()), ..Self::new(file, 0, 0) }
    }

    /// The file, as it was given.
    pub fn file_path(&self) -> &Path {
        &self.file_path
    }

    /// The line, from 1. It is 0 for a position by name.
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The Unicode characters before it in its line.
    pub fn character(&self) -> u32 {
        self.character
    }

    /// The symbol, for a position by name.
    pub fn symbol(&self) -> Option<&str> {
        self.symbol.as_deref()
    }

    pub(super) fn offset(&self, file: &Path, text: &Text) -> Result<usize, Fault> {
        let located = text.locate(self.line, self.character);
        located.map_err(|why| invalid(format!("{}: {why}", file.display())))
    }

    /// Refuses a position that does not exist before any server is started.
    pub(super) fn target(&self, tool: &'static str, pool: &Pool) -> Result<Target, Error> {
        let target = pool.target(tool, &self.file_path)?;
        if self.symbol.is_none() {
            self.offset(&target.file, &target.text).map_err(|it| refused(tool, it))?;
        }
        Ok(target)
    }
}

impl From<&Location> for Position {
    fn from(location: &Location) -> Self {
        Self::new(&location.file_path, location.line, location.character)
    }
}

impl TryFrom<Members> for Position {
    type Error = &'static str;

    fn try_from(it: Members) -> Result<Self, Self::Error> {
        match (it.line, it.character, it.symbol) {
            (Some(line), Some(character), None) => Ok(Self::new(it.file_path, line, character)),
            (None, None, Some(symbol)) => Ok(Self::named(it.file_path, symbol)),
            (None, _, None) => Err("missing field `line`, or `symbol` in its place"),
            (_, None, None) => Err("missing field `character`"),
            _ => Err("`symbol` stands in place of `line` and `character`, not beside them"),
        }
    }
}

impl From<Position> for Members {
    fn from(Position { file_path, line, character, symbol }: Position) -> Self {
        let [line, character] = [line, character].map(|it| symbol.is_none().then_some(it));
        Self { file_path, line, character, symbol, ..Self::default() }
    }
}
