//! Follows a symbol to the names that imports give it, where a server stops at the import.

use std::collections::BTreeSet;
use std::time::Instant;

use super::coverage::Coverage;
use super::is_import;
use super::mentions::Mentions;
use crate::lsp::tools::syntax::word_at;
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// Adds the uses of `other` for each `import name as other` that was found.
    pub(super) fn follow_aliases(
        &mut self,
        found: &mut Vec<Location>,
        mentions: &Mentions,
    ) -> Result<(), Fault> {
        let (mut covered, give_up_at) = (Coverage::of(&*found), self.half_time());
        let (mut searched, mut next) = (BTreeSet::from([mentions.name.clone()]), 0);
        while let Some(place) = found.get(next).cloned() {
            next += 1;
            let Some((alias, name)) = self.alias_after(&place) else { continue };
            let mut starts = vec![alias.clone()];
            if !covered.covers(&alias) && searched.insert(name.clone()) {
                starts.extend(self.taken_elsewhere(&alias, &name, mentions, give_up_at)?);
            }
            for start in starts {
                if covered.covers(&start) || !self.has_time(give_up_at) {
                    continue;
                }
                self.show(std::slice::from_ref(&start.file_path))?;
                let uses = self.references_at(&start)?;
                if uses.is_empty() {
                    self.gaps.push(format!("it is also called {name}, at {}", start.place()));
                }
                for place in uses {
                    if !covered.covers(&place) {
                        covered.add(&place);
                        found.push(place);
                    }
                }
            }
        }
        Ok(())
    }

    fn alias_after(&mut self, place: &Location) -> Option<(Location, String)> {
        let text = self.text(&place.file_path)?;
        let rest = text.body()[place.span(&text)?.end..].trim_start().strip_prefix("as ")?;
        let word = word_at(text.body(), text.body().len() - rest.trim_start().len());
        let name = text.body()[word.clone()].to_owned();
        // Rust's `as _` gives no name.
        let is_named = !name.is_empty() && (name != "_" || !self.is_in("rust", place));
        (is_named && is_import(self, place))
            .then(|| (Location::of(&place.file_path, &text, word), name))
    }

    /// Where other files take the alias from its module. They need not mention the first name.
    fn taken_elsewhere(
        &mut self,
        alias: &Location,
        name: &str,
        mentions: &Mentions,
        give_up_at: Instant,
    ) -> Result<Vec<Location>, Fault> {
        self.show(std::slice::from_ref(&alias.file_path))?;
        let own = Coverage::of(self.definitions(alias)?.iter().chain([alias]));
        let others = self.mentions_in(mentions.sources.clone(), name, &alias.file_path)?;
        let mut taken = Vec::new();
        for file in self.nearest(&alias.file_path, &others) {
            let Some(text) = self.text(&file) else { continue };
            for place in others.in_code.get(&file).into_iter().flatten() {
                let before = place.span(&text).map_or("", |it| &text.body()[..it.start]);
                let is_taken = before.ends_with(['.', ':']) || is_import(self, place);
                if is_taken && self.has_time(give_up_at) {
                    self.show(std::slice::from_ref(&file))?;
                    if self.definitions(place)?.iter().any(|it| own.covers(it)) {
                        taken.push(place.clone());
                    }
                }
            }
        }
        Ok(taken)
    }
}
