//! Links the members of Python classes with those that override them, which pyright does not do.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::mentions::Mentions;
use crate::lsp::tools::outline::{Entry, Symbol};
use crate::lsp::tools::syntax::{is_inside, is_word};
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

/// How many characters after a class's name are searched for its bases.
const MAX_HEAD: usize = 4096;

/// A class by the place of its name, or by that name alone if the server cannot find the class.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    At(Location),
    Called(String),
}

/// A declaration of the name in the body of a class.
struct Member {
    name: Location,
    class: [Class; 2],
    ancestors: BTreeSet<Class>,
}

impl Member {
    fn overrides(&self, other: &Self) -> bool {
        other.class.iter().any(|it| self.ancestors.contains(it))
    }
}

/// All the members of one name in a repository, the symbol's own first.
#[derive(Default)]
pub(crate) struct Members {
    all: Vec<Member>,
    own: usize,
}

impl Members {
    /// Empty unless `definitions` declare a member of a Python class.
    pub(crate) fn of(
        call: &mut ToolCall<'_, '_>,
        mentions: &Mentions,
        definitions: &[Location],
    ) -> Result<Self, Fault> {
        let is_python =
            |it: &&Location| call.launch.definition.language(&it.file_path) == Some("python");
        let Some(home) = definitions.first().filter(is_python) else { return Ok(Self::default()) };
        let is_own = |it: &Member| definitions.iter().any(|own| own.touches(&it.name));
        let mut bases = HashMap::new();
        if !call.members(&home.file_path, mentions, &mut bases)?.iter().any(is_own) {
            return Ok(Self::default());
        }
        let mut all = Vec::new();
        for file in mentions.in_code.keys() {
            all.extend(call.members(file, mentions, &mut bases)?);
        }
        all.sort_by_key(|it| !is_own(it));
        Ok(Self { own: all.partition_point(is_own), all })
    }

    /// Those that override the symbol.
    pub(crate) fn below(&self) -> Vec<Location> {
        let (own, others) = self.all.split_at(self.own);
        let below = others.iter().filter(|it| own.iter().any(|own| it.overrides(own)));
        below.map(|it| it.name.clone()).collect()
    }

    /// Those that must keep one name with the symbol: what it overrides, what overrides that, and
    /// so on.
    pub(crate) fn related(self) -> Vec<Location> {
        let (mut family, mut at) = (self.all, 0);
        let mut others = family.split_off(self.own);
        while let Some(member) = family.get(at) {
            let kin: Vec<_> =
                others.extract_if(.., |it| it.overrides(member) || member.overrides(it)).collect();
            family.extend(kin);
            at += 1;
        }
        family.into_iter().skip(self.own).map(|it| it.name).collect()
    }
}

impl ToolCall<'_, '_> {
    fn members(
        &mut self,
        file: &Path,
        mentions: &Mentions,
        bases: &mut HashMap<Location, Vec<Class>>,
    ) -> Result<Vec<Member>, Fault> {
        let (outline, mut members) = (self.outline_if_able(file)?, Vec::new());
        for (at, entry) in
            outline.iter().enumerate().filter(|(_, it)| it.symbol.name == mentions.name)
        {
            // An attribute that a method assigns lies in that method, but names its class.
            let is_owner = |it: &&Entry| {
                it.symbol.kind == "class"
                    && Some(&it.symbol.name) == entry.symbol.container.as_ref()
            };
            let Some(class) = outline[..at].iter().rfind(is_owner) else { continue };
            let Symbol { name, location, .. } = class.symbol.clone();
            let ancestors = self.ancestors(&location, &mentions.sources, bases)?;
            let class = [Class::At(location), Class::Called(name)];
            members.push(Member { name: entry.symbol.location.clone(), class, ancestors });
        }
        Ok(members)
    }

    /// As far as they are in the repository. `bases` keeps what the server has said so far.
    fn ancestors(
        &mut self,
        class: &Location,
        sources: &BTreeSet<PathBuf>,
        bases: &mut HashMap<Location, Vec<Class>>,
    ) -> Result<BTreeSet<Class>, Fault> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![class.clone()]);
        while let Some(class) = pending.pop() {
            if !bases.contains_key(&class) {
                bases.insert(class.clone(), self.bases(&class)?);
            }
            for base in bases[&class].iter().filter(|it| found.insert((*it).clone())) {
                if let Class::At(place) = base {
                    pending
                        .extend(Some(place.clone()).filter(|it| sources.contains(&it.file_path)));
                }
            }
        }
        Ok(found)
    }

    fn bases(&mut self, class: &Location) -> Result<Vec<Class>, Fault> {
        self.show(std::slice::from_ref(&class.file_path))?;
        let mut bases = Vec::new();
        for name in self.base_names(class) {
            let places = self.definitions(&name)?;
            bases.extend(self.spelling(&name).filter(|_| places.is_empty()).map(Class::Called));
            bases.extend(places.into_iter().map(Class::At));
        }
        Ok(bases)
    }

    /// The places that name the bases of the class whose own name is at `class`.
    pub(crate) fn base_names(&mut self, class: &Location) -> Vec<Location> {
        let Some(text) = self.text(&class.file_path) else { return Vec::new() };
        let Some(name) = class.span(&text) else { return Vec::new() };
        let head = &text.body()[name.end..];
        let head = head.char_indices().nth(MAX_HEAD).map_or(head, |(end, _)| &head[..end]);
        let spans = base_spans(head, &self.syntax(&class.file_path).prose(head)).into_iter();
        spans
            .map(|it| Location::of(&class.file_path, &text, name.end + it.start..name.end + it.end))
            .collect()
    }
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
