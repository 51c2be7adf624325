//! Finds a position in the document that the server has, and says whether a symbol is there.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::imports::is_import;
use super::outline::Entry;
use super::position::Position;
use super::syntax::{Syntax, is_inside, word_at};
use crate::lsp::client::{Text, uri};
use crate::lsp::invalid;
use crate::lsp::workspace::{Location, Role, Target, ToolCall, first_few, or_nothing};
use crate::protocol::Fault;

pub(super) const DEFINITION: &str = "textDocument/definition";
pub(super) const IMPLEMENTATION: &str = "textDocument/implementation";
pub(super) const HOVER: &str = "textDocument/hover";

pub(super) struct Cursor {
    /// Those of a request about this place.
    pub(super) params: Value,
    pub(super) text: Arc<Text>,
    /// The word here, which may be empty.
    pub(super) at: Location,
    pub(super) word: String,
    is_in_prose: bool,
}

impl Cursor {
    pub(super) fn no_symbol(&self) -> Fault {
        let why = match (self.is_in_prose, self.word.as_str()) {
            (true, _) => "it is in a comment or a string".to_owned(),
            (_, "") => "there is no name".to_owned(),
            (_, word) => format!("the server knows none called {word:?}"),
        };
        invalid(format!("no symbol is at {}: {why}", self.at.place()))
    }
}

impl ToolCall<'_, '_> {
    /// Prepares for a request about one place.
    pub(super) fn cursor(&mut self, target: &Target, at: &Position) -> Result<Cursor, Fault> {
        let (file, text) = (&target.file, self.prepare_file(&target.file)?.text);
        let offset = match at.symbol() {
            Some(name) => Position::from(&self.declaration(target, name)?).offset(file, &text)?,
            None if *text == target.text => at.offset(file, &text)?,
            None => {
                let why =
                    format!("{} changed on disk after the position was given", file.display());
                return Err(invalid(why));
            }
        };
        self.cursor_at(file, text, offset)
    }

    pub(super) fn cursor_at(
        &self,
        file: &Path,
        text: Arc<Text>,
        offset: usize,
    ) -> Result<Cursor, Fault> {
        let position = text.position(offset, self.server.encoding());
        let (word, syntax) = (word_at(text.body(), offset), self.syntax(file));
        Ok(Cursor {
            params: json!({ "textDocument": uri::document(file)?, "position": position }),
            word: syntax.bare(&text.body()[word.clone()]).to_owned(),
            at: Location::of(file, &text, word),
            is_in_prose: is_inside(&syntax.prose(text.body()), offset),
            text,
        })
    }

    pub(super) fn syntax(&self, file: &Path) -> Syntax {
        Syntax::of(self.launch.definition.language(file).unwrap_or_default())
    }

    pub(super) fn is_in(&self, language: &str, place: &Location) -> bool {
        self.launch.definition.language(&place.file_path) == Some(language)
    }

    /// Whether the text before a place and the text after it pass a test.
    pub(super) fn is_between(&mut self, at: &Location, test: impl Fn(&str, &str) -> bool) -> bool {
        let Some(text) = self.text(&at.file_path) else { return false };
        at.span(&text).is_some_and(|it| test(&text.body()[..it.start], &text.body()[it.end..]))
    }

    /// Tells a symbol about which an answer is rightly empty from a place that has none.
    pub(super) fn is_symbol(&mut self, cursor: &Cursor) -> Result<bool, Fault> {
        if cursor.word.is_empty() || cursor.is_in_prose {
            return Ok(false);
        }
        let mut questions = vec![("/definitionProvider", DEFINITION), ("/hoverProvider", HOVER)];
        questions.retain(|(capability, _)| self.can(capability));
        for (_, method) in &questions {
            let answer = or_nothing(self.request(Role::Lookup, method, &cursor.params))?;
            if !answer.is_null() && answer != json!([]) {
                return Ok(true);
            }
        }
        Ok(questions.is_empty())
    }

    /// Fails for an empty answer about a place that has no symbol.
    pub(super) fn require_symbol<T>(&mut self, cursor: &Cursor, answer: &[T]) -> Result<(), Fault> {
        // An item that was noted and left out still shows that the server knows a symbol.
        let is_empty = answer.is_empty() && self.gaps.is_empty() && self.remarks.is_empty();
        if is_empty && !self.is_symbol(cursor)? { Err(cursor.no_symbol()) } else { Ok(()) }
    }

    /// The names that declare the symbol here. Empty if the server does not have the file open.
    pub(super) fn definitions(&mut self, at: &Location) -> Result<Vec<Location>, Fault> {
        let mut all = Vec::new();
        for place in self.ask_definitions(at)? {
            // From a shorthand, TypeScript goes only as far as the import.
            let is_halfway =
                place.file_path == at.file_path && !place.touches(at) && is_import(self, &place);
            let further = if is_halfway { self.ask_definitions(&place)? } else { Vec::new() };
            all.extend(if further.is_empty() { vec![place] } else { further });
        }
        Ok(all.into_iter().map(|it| self.parameter_name(&it).unwrap_or(it)).collect())
    }

    /// pyright gives the place of a parameter with its type and its default.
    fn parameter_name(&mut self, place: &Location) -> Option<Location> {
        let text = self.is_in("python", place).then(|| self.text(&place.file_path))??;
        let span = place.span(&text)?;
        let name = word_at(text.body(), span.start);
        let rest = text.body().get(name.end..span.end)?.trim_start();
        rest.starts_with([':', '=']).then(|| Location::of(&place.file_path, &text, name))
    }

    fn ask_definitions(&mut self, at: &Location) -> Result<Vec<Location>, Fault> {
        let Some(params) = self.params_at(at).filter(|_| self.can("/definitionProvider")) else {
            return Ok(Vec::new());
        };
        let answer = or_nothing(self.request(Role::Lookup, DEFINITION, &params))?;
        self.places(DEFINITION, answer)
    }

    /// Empty if the server cannot tell, or does not have the file open.
    pub(super) fn implementations_at(&mut self, at: &Location) -> Result<Vec<Location>, Fault> {
        match self.params_at(at).filter(|_| self.can("/implementationProvider")) {
            Some(params) => or_nothing(self.request_places(Role::Lookup, IMPLEMENTATION, &params)),
            None => Ok(Vec::new()),
        }
    }

    /// Where the file declares the one symbol of this name. A whole path wins over the end of one.
    fn declaration(&mut self, target: &Target, name: &str) -> Result<Location, Fault> {
        self.require("/documentSymbolProvider", "find a symbol by its name")?;
        let (outline, file) = (self.outline(Role::Lookup, &target.file)?, target.file.display());
        let wanted: Vec<_> = name.split("::").flat_map(|part| part.split('.')).collect();
        let mut fitting: Vec<_> = outline.iter().filter(|it| it.is_called(name, &wanted)).collect();
        if fitting.iter().any(|it| it.path == wanted) {
            fitting.retain(|it| it.path == wanted);
        }
        let describe = |it: &Entry| {
            format!("{} {} at {}", it.symbol.kind, it.path.join("."), it.symbol.location.place())
        };
        let list = |all: &[&Entry]| {
            first_few(&Vec::from_iter(all.iter().map(|it| describe(it)))).join(", ")
        };
        let Some((first, others)) = fitting.split_first() else {
            let last = wanted.last().unwrap_or(&name).to_lowercase();
            let like: Vec<_> =
                outline.iter().filter(|it| it.symbol.name.to_lowercase().contains(&last)).collect();
            let fault = invalid(format!("{file} declares no symbol called {name:?}"));
            return Err(if like.is_empty() {
                fault
            } else {
                fault.remark(format!("it has {}", list(&like)))
            });
        };
        for other in others {
            if other.path != first.path
                || !self.is_same(&first.symbol.location, &other.symbol.location)?
            {
                return Err(invalid(format!(
                    "{name:?} is ambiguous in {file}: it fits {}",
                    list(&fitting)
                )));
            }
        }
        Ok(first.symbol.location.clone())
    }

    /// Whether two declarations are of one symbol, as a prototype and its function are.
    fn is_same(&mut self, one: &Location, other: &Location) -> Result<bool, Fault> {
        let (ours, theirs) = (self.definitions(one)?, self.definitions(other)?);
        Ok(ours.iter().any(|it| it.touches(other) || theirs.contains(it)))
    }
}
