//! Extends a server's edit until it reaches every use that can be reached.

use std::collections::BTreeSet;

use gen_lsp_types as lsp;
use serde::Deserialize;
use serde_json::Value;

use super::proposal::Proposal;
use crate::lsp::edit::{Plan, unwritten};
use crate::lsp::invalid;
use crate::lsp::tools::cursor::Cursor;
use crate::lsp::tools::syntax::whole_words;
use crate::lsp::tools::uses::{Coverage, Judge, Members, Mentions, NO_NAME, Uses};
use crate::lsp::workspace::{Location, MAX_ROUNDS, ToolCall, or_nothing};
use crate::protocol::Fault;

pub(super) struct Rename<'a> {
    cursor: &'a Cursor,
    name: &'a str,
    new_name: &'a str,
    judge: Judge<'a>,
    /// Those of the server's references that spell the name.
    references: Vec<Location>,
    /// With the overrides. Empty for a library's symbol, which keeps its name: the most that
    /// changes is an alias.
    definitions: Vec<Location>,
}

impl<'a> Rename<'a> {
    pub(super) fn new(
        call: &mut ToolCall<'_, '_>,
        cursor: &'a Cursor,
        mentions: &'a Mentions,
        references: &[Location],
        new_name: &'a str,
    ) -> Result<Self, Fault> {
        let (name, mut judge) = (mentions.name.as_str(), Judge::new(call, cursor, mentions));
        let (mut definitions, mut references) =
            (judge.named_definitions(call)?, references.to_vec());
        references.retain(|it| {
            mentions.sources.contains(&it.file_path) && call.spelling(it).as_deref() == Some(name)
        });
        if !definitions.iter().all(|it| mentions.sources.contains(&it.file_path)) {
            definitions.clear();
        }
        definitions.extend(Members::of(call, mentions, &definitions)?.related());
        Ok(Self { cursor, name, new_name, judge, references, definitions })
    }

    /// Returns the edit, and the mentions that it leaves behind and that are or may be uses.
    pub(super) fn plan(
        mut self,
        call: &mut ToolCall<'_, '_>,
    ) -> Result<(Plan, Vec<Location>), Fault> {
        let mut proposal = self.ask(call, &self.cursor.params)?;
        let mut plan = proposal.plan(call)?;
        // pyright declines at a use of what is declared outside its index, but not at that.
        let home =
            self.definitions.first().filter(|it| plan.is_empty() && !it.touches(&self.cursor.at));
        if let Some(home) = home {
            proposal = self.ask_again(call, home)?;
            plan = proposal.plan(call)?;
        }
        if plan.is_empty() {
            return Err(unwritten(invalid("the server found nothing to rename at this position")));
        } else if self.name.is_empty() {
            call.gaps.push(NO_NAME.to_owned());
        }
        let (mut left, mut asked) = (self.leftovers(call, &plan)?, BTreeSet::new());
        for _ in 0..MAX_ROUNDS {
            left.found.sort();
            let missed: Vec<_> =
                left.found.iter().filter(|it| asked.insert((*it).clone())).cloned().collect();
            if missed.is_empty() || self.definitions.is_empty() {
                break;
            }
            proposal.join(self.reach(call, &missed)?, |a, b| self.settle(a, b));
            plan = proposal.plan(call)?;
            left = self.leftovers(call, &plan)?;
        }
        let all = BTreeSet::from_iter(left.found.into_iter().chain(left.unresolved));
        Ok((plan, all.into_iter().collect()))
    }

    /// TypeScript ends a rename at an import or a re-export, with an alias. This takes the alias
    /// out, so the mentions beyond it are uses that the edit lacks, and are asked about in turn.
    fn ask(&self, call: &mut ToolCall<'_, '_>, place: &Value) -> Result<Proposal, Fault> {
        let (old, new) = (self.name, self.new_name);
        let mut proposal = Proposal::ask(call, place, new)?;
        if self.definitions.is_empty() {
            return Ok(proposal);
        }
        let covered = Coverage::of(&proposal.places(call));
        // As in `const { old } = await import(..)`, where the answer is about the local name.
        let is_local = !self.definitions.iter().any(|it| covered.covers(it));
        let (aliases, binding) =
            ([format!("{old} as {new}"), format!("{new} as {old}")], format!("{old}: {new}"));
        let asked = lsp::Position::deserialize(&place["position"]).unwrap_or_default();
        for edit in proposal.edits() {
            let is_asked = is_local && (edit.range.start..=edit.range.end).contains(&asked);
            if aliases.contains(&edit.new_text) || is_asked && edit.new_text == binding {
                edit.new_text = new.to_owned();
            }
        }
        Ok(proposal)
    }

    /// A shorthand of which one edit renames the key and the other the value stays a shorthand.
    fn settle(&self, one: &str, other: &str) -> Option<String> {
        let (old, new) = (self.name, self.new_name);
        let forms = [format!("{old}: {new}"), format!("{new}: {old}"), new.to_owned()];
        [one, other].iter().all(|text| forms.iter().any(|it| it == text)).then(|| new.to_owned())
    }

    fn ask_again(&self, call: &mut ToolCall<'_, '_>, at: &Location) -> Result<Proposal, Fault> {
        call.show(std::slice::from_ref(&at.file_path))?;
        match call.params_at(at) {
            Some(place) => or_nothing(self.ask(call, &place)),
            None => Ok(Proposal::default()),
        }
    }

    /// An edit for uses that the server has left out.
    fn reach(&self, call: &mut ToolCall<'_, '_>, missed: &[Location]) -> Result<Proposal, Fault> {
        if self.is_python(call) {
            return Proposal::replacing(call, missed, self.new_name);
        }
        // A server with several views of a project renames in the view that it is asked about.
        let (mut all, mut covered) = (Proposal::default(), Coverage::default());
        for place in missed {
            if !covered.covers(place) {
                let more = self.ask_again(call, place)?;
                more.places(call).iter().for_each(|it| covered.add(it));
                all.join(more, |a, b| self.settle(a, b));
            }
        }
        Ok(all)
    }

    /// pyright finds uses outside its index, but does not rename them. Python has no shorthand in
    /// which one name stands for two symbols, so there the edit of a use is the new name.
    fn is_python(&self, call: &ToolCall<'_, '_>) -> bool {
        call.launch.definition.language(&self.cursor.at.file_path) == Some("python")
    }

    fn leftovers(&mut self, call: &mut ToolCall<'_, '_>, plan: &Plan) -> Result<Uses, Fault> {
        let covered = Coverage::of(plan.replacements().map(|it| &it.location));
        // An edit such as `{ old: new }` keeps the old name for those who use it.
        let renamed =
            plan.replacements().filter(|it| whole_words(&it.new_text, self.name).next().is_none());
        let own = Coverage::of(renamed.map(|it| &it.location).chain(&self.definitions));
        let mut left = self.judge.leftovers(call, &covered, own)?;
        // An override is a definition of its own, and only the references link it with the symbol.
        let skipped = self.references.iter().filter(|it| !covered.reaches(&it.file_path));
        match self.is_python(call) {
            _ if self.definitions.is_empty() => {}
            true => left.found.extend(skipped.cloned()),
            false => left.unresolved.extend(skipped.cloned()),
        }
        Ok(left)
    }
}
