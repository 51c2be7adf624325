//! Finds out which Python classes derive from which.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;

use crate::lsp::tools::syntax::{Syntax, is_inside, is_word, word_at};
use crate::lsp::workspace::{Location, ToolCall, read_text};
use crate::protocol::Fault;

/// How many characters after a class's name are searched for its bases.
const MAX_HEAD: usize = 4096;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// By the place of its name, or of a plain alias.
    At(Location),
    /// The server cannot find it.
    Called(String),
    /// A variable or a call, which may be any class.
    Computed(Location),
}

/// What the server has said so far about the bases of each class.
pub(super) struct Classes<'a> {
    pub(super) sources: &'a BTreeSet<PathBuf>,
    bases: HashMap<Location, Vec<Class>>,
}

/// What the text alone says about the classes of a repository, with no help from a server.
#[derive(Default)]
pub(super) struct Heirs {
    /// For a name, those of its subclasses and aliases.
    names: HashMap<String, Vec<String>>,
    /// The classes with several bases.
    mixed: Vec<(String, Location)>,
}

impl<'a> Classes<'a> {
    pub(super) fn new(sources: &'a BTreeSet<PathBuf>) -> Self {
        Self { sources, bases: HashMap::new() }
    }

    /// As far as they are in the repository.
    pub(super) fn ancestors(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        class: &Location,
    ) -> Result<BTreeSet<Class>, Fault> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![class.clone()]);
        while let Some(class) = pending.pop() {
            if !self.bases.contains_key(&class) {
                self.bases.insert(class.clone(), self.ask(call, &class)?);
            }
            for base in self.bases[&class].iter().filter(|it| found.insert((*it).clone())) {
                if let Class::At(place) = base {
                    let place = Some(place).filter(|it| self.sources.contains(&it.file_path));
                    pending.extend(place.cloned());
                }
            }
        }
        Ok(found)
    }

    /// Whether a class whose ancestors are known is one that others fit without naming it.
    pub(super) fn is_protocol(&self, call: &mut ToolCall<'_, '_>, class: &Location) -> bool {
        self.bases.get(class).into_iter().flatten().any(|base| match base {
            Class::At(place) => call.spelling(place).as_deref() == Some("Protocol"),
            Class::Called(name) => name == "Protocol",
            Class::Computed(_) => false,
        })
    }

    fn ask(&self, call: &mut ToolCall<'_, '_>, class: &Location) -> Result<Vec<Class>, Fault> {
        call.show(std::slice::from_ref(&class.file_path))?;
        let mut bases = Vec::new();
        for name in call.base_names(class).into_iter().chain(call.aliased(class)) {
            let spelled = call.spelling(&name).unwrap_or_default();
            let is_call = call.is_between(&name, |_, after| after.starts_with('('));
            if is_call && !spelled.eq_ignore_ascii_case("namedtuple") {
                bases.push(Class::Computed(name));
                continue;
            }
            let mut places = call.definitions(&name)?;
            // Where an import leads nowhere, a server gives the import itself as the definition.
            places.retain(|it| !super::is_import(call, it));
            bases.extend(places.is_empty().then_some(Class::Called(spelled)));
            for place in places {
                let is_known = !self.sources.contains(&place.file_path)
                    || call.is_between(&place, |before, _| before.trim_end().ends_with("class"))
                    || call.aliased(&place).is_some();
                bases.push(if is_known { Class::At(place) } else { Class::Computed(place) });
            }
        }
        Ok(bases)
    }
}

impl Heirs {
    pub(super) fn read(
        call: &mut ToolCall<'_, '_>,
        sources: &BTreeSet<PathBuf>,
    ) -> Result<Self, Fault> {
        let mut heirs = Self::default();
        for file in sources.iter().filter(|it| call.launch.definition.language(it).is_some()) {
            call.attempt.check()?;
            let Ok(text) = read_text(file) else { continue };
            let (body, syntax) = (text.body(), call.syntax(file));
            let word_after = |at: usize| word_at(body, body.len() - body[at..].trim_start().len());
            let word_before = |at: usize| word_at(body, body[..at].trim_end().len());
            let mut link = |from: Range<usize>, to: Range<usize>| {
                heirs.names.entry(body[from].to_owned()).or_default().push(body[to].to_owned());
            };
            for keyword in syntax.whole_words(body, "class") {
                let name = word_after(keyword.end);
                let bases = bases_after(body, name.end);
                if bases.len() > 1 {
                    let place = Location::of(file, &text, name.clone());
                    heirs.mixed.push((body[name.clone()].to_owned(), place));
                }
                bases.into_iter().for_each(|base| link(base, name.clone()));
            }
            for keyword in syntax.whole_words(body, "as") {
                link(word_before(keyword.start), word_after(keyword.end));
            }
            for (at, _) in body.match_indices('=') {
                let alias = word_before(at);
                // Only one at the top level, since locals would link nearly every name.
                if !alias.is_empty() && body[..alias.start].ends_with('\n') {
                    value_after(body, alias.end).into_iter().for_each(|it| link(it, alias.clone()));
                }
            }
        }
        Ok(heirs)
    }

    /// These names, and those of all that may derive from them.
    pub(super) fn below<'a>(&'a self, names: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(names));
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                pending.extend(self.names.get(name).into_iter().flatten().map(String::as_str));
            }
        }
        found
    }

    pub(super) fn mixed(&self) -> impl Iterator<Item = (&str, &Location)> {
        self.mixed.iter().map(|(name, place)| (name.as_str(), place))
    }
}

impl ToolCall<'_, '_> {
    /// The places that name the bases of the class whose own name is at `class`.
    pub(crate) fn base_names(&mut self, class: &Location) -> Vec<Location> {
        let Some(text) = self.text(&class.file_path) else { return Vec::new() };
        let Some(name) = class.span(&text) else { return Vec::new() };
        let spans = bases_after(text.body(), name.end).into_iter();
        spans.map(|it| Location::of(&class.file_path, &text, it)).collect()
    }

    /// The place of `Base`, if this is that of `Alias` in `Alias = a.Base`.
    fn aliased(&mut self, alias: &Location) -> Option<Location> {
        let text = self.text(&alias.file_path)?;
        let value = value_after(text.body(), alias.span(&text)?.end)?;
        Some(Location::of(&alias.file_path, &text, value))
    }
}

/// What follows a name that ends at `from`, as far as it is searched.
pub(super) fn head(text: &str, from: usize) -> &str {
    let rest = &text[from..];
    rest.char_indices().nth(MAX_HEAD).map_or(rest, |(end, _)| &rest[..end])
}

/// The last word of a dotted name, if that is all that is assigned to the name that ends at `from`.
fn value_after(text: &str, from: usize) -> Option<Range<usize>> {
    let value = text[from..].trim_start_matches(' ').strip_prefix('=')?.trim_start_matches(' ');
    let rest = value.trim_start_matches(|it| is_word(it) || it == '.');
    let is_all = rest.trim_start_matches(' ').chars().next().is_none_or(|it| "\r\n#".contains(it));
    (is_all && rest.len() < value.len()).then(|| word_at(text, text.len() - rest.len()))
}

fn bases_after(text: &str, from: usize) -> Vec<Range<usize>> {
    if !text[from..].trim_start_matches(' ').starts_with(['(', '[']) {
        return Vec::new();
    }
    let head = head(text, from);
    let spans = base_spans(head, &Syntax::of("python").prose(head));
    spans.into_iter().map(|it| from + it.start..from + it.end).collect()
}

/// For text such as `[T](a.Base[T], metaclass=Meta):`, the last word of each plain argument.
fn base_spans(head: &str, prose: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut spans, mut open, mut word, mut is_keyword) = (Vec::new(), Vec::new(), None, false);
    for (at, character) in head.char_indices().filter(|(at, _)| !is_inside(prose, *at)) {
        let is_argument = open == ['('];
        match character {
            ',' | ')' if is_argument => {
                spans.extend(word.take().filter(|_| !is_keyword));
                is_keyword = false;
                if character == ')' {
                    break;
                }
            }
            '(' | '[' => open.push(character),
            ')' | ']' => _ = open.pop(),
            '=' if is_argument => is_keyword = true,
            _ if is_argument && is_word(character) => {
                let start = word.filter(|it: &Range<usize>| it.end == at).map_or(at, |it| it.start);
                word = Some(start..at + character.len_utf8());
            }
            _ if open.is_empty() && character != ' ' => break,
            _ => {}
        }
    }
    spans
}

#[cfg(test)]
mod tests {
    use crate::lsp::tools::syntax::Syntax;

    #[test]
    fn the_bases_are_the_plain_arguments() {
        for (head, bases) in [
            (": f(A)", ""),
            (" = f(A)", ""),
            ("[T: (A, B)](a.Base[T, U], Mixin, metaclass=Meta): f(A)", "Base Mixin"),
            ("(\n    Bäse,  # not (this)\n):", "Bäse"),
        ] {
            let spans = super::base_spans(head, &Syntax::of("python").prose(head));
            assert_eq!(Vec::from_iter(spans.into_iter().map(|it| &head[it])).join(" "), bases);
        }
    }
}
