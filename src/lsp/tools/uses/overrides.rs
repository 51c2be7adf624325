//! Links the members of Python classes with those that override them, which pyright does not do.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Uses;
use super::classes::{Class, Classes, Heirs};
use super::mentions::Mentions;
use crate::lsp::tools::outline::{Entry, Symbol};
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

/// A declaration of the name in the body of a class.
struct Member {
    name: Location,
    class: Symbol,
    ancestors: BTreeSet<Class>,
    is_in_protocol: bool,
}

impl Member {
    fn is_among(&self, classes: &BTreeSet<Class>) -> bool {
        classes.contains(&Class::At(self.class.location.clone()))
            || classes.contains(&Class::Called(self.class.name.clone()))
    }

    fn overrides(&self, other: &Self) -> bool {
        other.is_among(&self.ancestors)
    }

    /// A computed base that both have cannot derive from either.
    fn may_override(&self, other: &Self) -> bool {
        other.is_in_protocol
            || self
                .ancestors
                .difference(&other.ancestors)
                .any(|it| matches!(it, Class::Computed(_)))
    }
}

/// All the members of one name in a repository, the symbol's own first.
pub(crate) struct Members<'a> {
    all: Vec<Member>,
    own: usize,
    classes: Classes<'a>,
}

impl<'a> Members<'a> {
    /// Empty unless `definitions` declare a member of a Python class.
    pub(crate) fn of(
        call: &mut ToolCall<'_, '_>,
        mentions: &'a Mentions,
        definitions: &[Location],
    ) -> Result<Self, Fault> {
        let mut members =
            Self { all: Vec::new(), own: 0, classes: Classes::new(&mentions.sources) };
        let Some(home) = definitions.first().filter(|it| call.is_in("python", it)) else {
            return Ok(members);
        };
        let is_own = |it: &Member| definitions.iter().any(|own| own.touches(&it.name));
        if !members.read(call, &home.file_path, &mentions.name)?.iter().any(is_own) {
            return Ok(members);
        }
        let mut all = Vec::new();
        for file in mentions.in_code.keys() {
            all.extend(members.read(call, file, &mentions.name)?);
        }
        all.sort_by_key(|it| !is_own(it));
        Ok(Self { own: all.partition_point(is_own), all, ..members })
    }

    /// Those that override the symbol, and those that may.
    pub(crate) fn below(&self) -> Uses {
        let ((own, others), mut below) = (self.all.split_at(self.own), Uses::default());
        for member in others {
            if own.iter().any(|own| member.overrides(own)) {
                below.found.push(member.name.clone());
            } else if own.iter().any(|own| member.may_override(own) && !own.overrides(member)) {
                below.unresolved.push(member.name.clone());
            }
        }
        below
    }

    /// Those that must keep one name with the symbol, and those that may have to: what it overrides,
    /// what overrides that, what a class inherits beside it, and so on.
    pub(crate) fn related(mut self, call: &mut ToolCall<'_, '_>) -> Result<Uses, Fault> {
        let mut others = self.all.split_off(self.own);
        if others.is_empty() {
            return Ok(Uses::default());
        }
        let (heirs, give_up_at) = (Heirs::read(call, self.classes.sources)?, call.half_time());
        let (mut family, mut at, mut mixed) = (self.all, 0, BTreeMap::new());
        while let Some(member) = family.get(at).filter(|_| !others.is_empty()) {
            let below = heirs.below([member.class.name.as_str()].into_iter());
            for (_, class) in heirs.mixed().filter(|(name, _)| below.contains(name)) {
                if !mixed.contains_key(class) && call.has_time(give_up_at) {
                    mixed.insert(class, self.classes.ancestors(call, class)?);
                }
            }
            let is_kin = |it: &mut Member| {
                it.overrides(member)
                    || member.overrides(it)
                    || mixed.values().any(|bases| member.is_among(bases) && it.is_among(bases))
            };
            let kin: Vec<_> = others.extract_if(.., is_kin).collect();
            family.extend(kin);
            at += 1;
        }
        let below = heirs.below(family.iter().map(|it| it.class.name.as_str()));
        let is_lost_heir =
            |it: &Class| matches!(it, Class::Called(name) if below.contains(&**name));
        others.retain(|it| {
            it.ancestors.iter().any(is_lost_heir)
                || family.iter().any(|kin| it.may_override(kin) || kin.may_override(it))
        });
        Ok(Uses {
            found: family.iter().skip(self.own).map(|it| it.name.clone()).collect(),
            unresolved: others.into_iter().map(|it| it.name).collect(),
        })
    }

    fn read(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        file: &Path,
        name: &str,
    ) -> Result<Vec<Member>, Fault> {
        let (outline, mut members) = (call.outline_if_able(file)?, Vec::new());
        for (at, entry) in outline.iter().enumerate().filter(|(_, it)| it.symbol.name == name) {
            // An attribute that a method assigns lies in that method, but names its class.
            let is_owner = |it: &&Entry| {
                it.symbol.kind == "class"
                    && Some(&it.symbol.name) == entry.symbol.container.as_ref()
            };
            let Some(class) = outline[..at].iter().rfind(is_owner) else { continue };
            let (name, class) = (entry.symbol.location.clone(), class.symbol.clone());
            let ancestors = self.classes.ancestors(call, &class.location)?;
            let is_in_protocol = self.classes.is_protocol(call, &class.location);
            members.push(Member { name, class, ancestors, is_in_protocol });
        }
        Ok(members)
    }
}
