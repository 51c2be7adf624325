//! The symbols that a file declares, from any of the forms in which servers describe one.

use std::cmp::Reverse;
use std::path::Path;

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lsp::client::uri;
use crate::lsp::workspace::{Location, Role, ToolCall, or_nothing};
use crate::protocol::Fault;

const OUTLINE: &str = "textDocument/documentSymbol";

/// LSP's `SymbolKind`, which counts from 1.
pub(super) const KINDS: [&str; 26] = [
    "file",
    "module",
    "namespace",
    "package",
    "class",
    "method",
    "property",
    "field",
    "constructor",
    "enum",
    "interface",
    "function",
    "variable",
    "constant",
    "string",
    "number",
    "boolean",
    "array",
    "object",
    "key",
    "null",
    "enummember",
    "struct",
    "event",
    "operator",
    "typeparameter",
];

/// Something that has a name in the code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Symbol {
    /// Its name.
    pub name: String,
    /// LSP's word for it in lower case, such as `function` or `enummember`, or else `unknown`.
    pub kind: String,
    /// The name of what it is part of.
    pub container: Option<String>,
    /// Where its name is declared.
    #[serde(flatten)]
    pub location: Location,
    /// The whole declaration with its body, as far as the server tells it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
}

/// A stretch of a symbol's file, counted as in a [`Location`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Range {
    /// The first line, from 1.
    pub line: u32,
    /// The first character, from 0.
    pub character: u32,
    /// The last line.
    pub end_line: u32,
    /// The character after the last.
    pub end_character: u32,
}

/// A `DocumentSymbol`, `SymbolInformation`, `WorkspaceSymbol` or `CallHierarchyItem`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Described {
    name: String,
    kind: usize,
    container_name: Option<String>,
    location: Option<Place>,
    #[serde(flatten)]
    place: Place,
    selection_range: Option<lsp::Range>,
    #[serde(default)]
    children: Value,
}

#[derive(Deserialize)]
struct Place {
    uri: Option<String>,
    range: Option<lsp::Range>,
}

pub(super) struct Entry {
    pub(super) symbol: Symbol,
    /// 1 at the top level.
    pub(super) depth: u32,
    /// The plain names of what it is part of, and its own.
    pub(super) path: Vec<String>,
}

impl Described {
    pub(super) fn uri(&self) -> Option<&str> {
        self.place.uri.as_deref()
    }
}

impl Symbol {
    pub(super) fn is_callable(&self) -> bool {
        ["constructor", "function", "method"].contains(&self.kind.as_str())
    }

    /// Its whole declaration.
    pub(super) fn extent(&self) -> Location {
        let at = self.location.clone();
        let Some(Range { line, character, end_line, end_character }) = self.range else {
            return at;
        };
        Location { line, character, end_line, end_character, ..at }
    }

    pub(super) fn holds(&self, place: &Location) -> bool {
        self.range.is_some_and(|it| {
            (it.line, it.character) <= place.start()
                && place.end() <= (it.end_line, it.end_character)
        })
    }
}

impl Entry {
    /// Rust's `impl` blocks only lend their type's name to what they hold.
    pub(super) fn is_called(&self, name: &str, parts: &[&str]) -> bool {
        let end = self.path.len().checked_sub(parts.len()).map(|start| &self.path[start..]);
        self.symbol.name == name
            || end.is_some_and(|end| end == parts) && !is_impl(&self.symbol.name)
    }
}

impl ToolCall<'_, '_> {
    /// Of an open file, with each symbol after the one that holds it.
    pub(super) fn outline(&mut self, role: Role, file: &Path) -> Result<Vec<Entry>, Fault> {
        let uri = uri::from_path(file);
        let answer =
            self.request_stable(role, OUTLINE, &json!({ "textDocument": { "uri": uri } }))?;
        let (mut pending, mut symbols) = (vec![(answer, None)], Vec::new());
        while let Some((list, container)) = pending.pop() {
            for mut it in self.items::<Described>(OUTLINE, list)? {
                pending.push((it.children.take(), Some(it.name.clone())));
                it.container_name = it.container_name.or(container.clone());
                symbols.extend(self.symbol(it, &uri));
            }
        }
        symbols.sort_by_cached_key(|it| (it.extent().start(), Reverse(it.extent().end())));
        // A flat answer shows its nesting only by ranges, so every answer is read that way.
        let (mut entries, mut open) = (Vec::<Entry>::new(), Vec::<usize>::new());
        for symbol in symbols {
            let is_around =
                |outer: &Symbol| outer.range != symbol.range && outer.holds(&symbol.extent());
            while open.pop_if(|at| !is_around(&entries[*at].symbol)).is_some() {}
            let mut path = match (open.last(), &symbol.container) {
                (Some(outer), _) => entries[*outer].path.clone(),
                (None, container) => container.as_deref().map(plain_names).unwrap_or_default(),
            };
            let names = Some(plain_names(&symbol.name)).filter(|it| !it.is_empty());
            path.extend(names.unwrap_or_else(|| vec![symbol.name.clone()]));
            let depth =
                open.len() as u32 + 1 + u32::from(open.is_empty() && symbol.container.is_some());
            open.push(entries.len());
            entries.push(Entry { symbol, depth, path });
        }
        Ok(entries)
    }

    /// The outline of any file that the server can be shown, and otherwise nothing.
    pub(super) fn outline_if_able(&mut self, file: &Path) -> Result<Vec<Entry>, Fault> {
        let is_readable =
            self.launch.definition.language(file).is_some() && self.text(file).is_some();
        if !is_readable || !self.can("/documentSymbolProvider") {
            return Ok(Vec::new());
        }
        self.show(&[file.to_owned()])?;
        or_nothing(self.outline(Role::Lookup, file))
    }

    /// The symbol whose name is declared at this place.
    pub(super) fn declared_at(&mut self, place: &Location) -> Result<Option<Symbol>, Fault> {
        let mut symbols = self.outline_if_able(&place.file_path)?.into_iter().map(|it| it.symbol);
        Ok(symbols.find(|it| it.location.touches(place)))
    }

    /// `uri` is for a description that names no file.
    pub(super) fn symbol(&mut self, it: Described, uri: &str) -> Option<Symbol> {
        let place = it.location.unwrap_or(it.place);
        let uri = place.uri.as_deref().unwrap_or(uri);
        let whole = self.locate(uri, place.range.or(it.selection_range).unwrap_or_default())?;
        let Location { line, character, end_line, end_character, .. } = whole;
        let declared =
            it.selection_range.and_then(|range| self.locate(uri, range)).unwrap_or(whole);
        let is_name = self.spelling(&declared).is_some_and(|it| !it.contains(char::is_whitespace));
        let location =
            self.name_within(&declared, &it.name).filter(|_| !is_name).unwrap_or(declared);
        Some(Symbol {
            location,
            name: it.name,
            kind: KINDS.get(it.kind.wrapping_sub(1)).unwrap_or(&"unknown").to_string(),
            container: it.container_name.filter(|name| !name.is_empty()),
            range: place.range.map(|_| Range { line, character, end_line, end_character }),
        })
    }

    /// A place that begins with a keyword or a path would be of no use for the next question.
    pub(super) fn name_within(&mut self, declared: &Location, name: &str) -> Option<Location> {
        let (text, name) = (self.text(&declared.file_path)?, plain_names(name).pop()?);
        let span = declared.span(&text)?;
        let syntax = self.syntax(&declared.file_path);
        let found = syntax
            .whole_words(&text.body()[span.clone()], &name)
            .next()
            .filter(|_| name.chars().all(|it| syntax.is_word(it)))?;
        Some(Location::of(
            &declared.file_path,
            &text,
            span.start + found.start..span.start + found.end,
        ))
    }
}

fn is_impl(name: &str) -> bool {
    name.starts_with("impl ") || name.starts_with("impl<")
}

/// The names in a server's label, such as `(*Circle).Area`, `area(int)` or `impl<T> Eq for Set<T>`.
fn plain_names(label: &str) -> Vec<String> {
    let mut depth = 0_u32;
    let mut plain = String::new();
    for (at, character) in label.char_indices() {
        match character {
            // Go writes a method's receiver in parentheses.
            '(' if at == 0 => {}
            '(' | '<' | '[' => depth += 1,
            ')' | '>' | ']' => depth = depth.saturating_sub(1),
            '*' | '&' => {}
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    let plain = if is_impl(label) { plain.rsplit(' ').next().unwrap_or_default() } else { &plain };
    let parts = plain.split([':', '.']).map(str::trim).filter(|part| !part.is_empty());
    parts.map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn labels_lose_what_a_user_would_not_type() {
        for (label, names) in [
            ("(*Circle[T]).Area", "Circle Area"),
            ("area(int, Map<K, V>)", "area"),
            ("impl<T: Eq> fmt::Display for &Set<T>", "Set"),
            ("Circle::area", "Circle area"),
            ("implement", "implement"),
        ] {
            assert_eq!(super::plain_names(label).join(" "), names);
        }
    }
}
