//! Extends a server's edit until it reaches every use that can be reached.

use std::collections::BTreeSet;

use gen_lsp_types as lsp;
use serde::Deserialize;
use serde_json::Value;

use super::proposal::Proposal;
use crate::lsp::edit::{Plan, unwritten};
use crate::lsp::invalid;
use crate::lsp::tools::cursor::{Cursor, HOVER};
use crate::lsp::tools::uses::{Coverage, Judge, Members, Mentions, NO_NAME, Uses};
use crate::lsp::workspace::{Location, MAX_ROUNDS, Role, ToolCall, or_nothing};
use crate::protocol::Fault;

pub(super) struct Rename<'a> {
    cursor: &'a Cursor,
    name: &'a str,
    new_name: &'a str,
    judge: Judge<'a>,
    /// The mentions in comments and strings that may be uses.
    quoted: Coverage,
    /// Those of the server's references that spell the name.
    references: Vec<Location>,
    /// With the overrides. Empty for a library's symbol, which keeps its name: the most that
    /// changes is an alias.
    definitions: Vec<Location>,
    /// Other definitions that may have to keep one name with these.
    doubtful: Vec<Location>,
}

impl<'a> Rename<'a> {
    pub(super) fn new(
        call: &mut ToolCall<'_, '_>,
        cursor: &'a Cursor,
        mentions: &'a Mentions,
        references: &[Location],
        new_name: &'a str,
    ) -> Result<Self, Fault> {
        call.show_every_project(cursor, mentions)?;
        let (name, mut judge) = (mentions.name.as_str(), Judge::new(call, cursor, mentions));
        let (mut definitions, mut references) =
            (judge.named_definitions(call)?, references.to_vec());
        references.retain(|it| {
            mentions.sources.contains(&it.file_path) && call.spelling(it).as_deref() == Some(name)
        });
        if !definitions.iter().all(|it| mentions.sources.contains(&it.file_path)) {
            definitions.clear();
        }
        let members = Members::of(call, mentions, &definitions)?.related(call)?;
        let parameters = call.related_parameters(mentions, &definitions)?;
        definitions.extend([members.found, parameters.found].concat());
        let doubtful = [members.unresolved, parameters.unresolved].concat();
        let quoted = Coverage::of(mentions.quoted.values().flatten());
        Ok(Self { cursor, name, new_name, quoted, judge, references, definitions, doubtful })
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
        let (aliases, binding) =
            ([format!("{old} as {new}"), format!("{new} as {old}")], format!("{old}: {new}"));
        let asked = lsp::Position::deserialize(&place["position"]).unwrap_or_default();
        let keeps_key = |it: &lsp::TextEdit| {
            it.new_text == binding && (it.range.start..=it.range.end).contains(&asked)
        };
        let is_key_renamed =
            proposal.edits().any(|it| keeps_key(it)) && self.is_pattern(call, place, &proposal)?;
        for edit in proposal.edits() {
            if aliases.contains(&edit.new_text) || is_key_renamed && keeps_key(edit) {
                edit.new_text = new.to_owned();
            }
        }
        Ok(proposal)
    }

    /// Whether a shorthand reads the symbol by its key, as in `const { old } = value`. The server's
    /// edit is then about the local name. The key of a literal is another symbol.
    fn is_pattern(
        &self,
        call: &mut ToolCall<'_, '_>,
        place: &Value,
        proposal: &Proposal,
    ) -> Result<bool, Fault> {
        if !call.server.merges_open_documents() {
            let covered = Coverage::of(&proposal.places(call));
            return Ok(!self.definitions.iter().any(|it| covered.covers(it)));
        }
        // Whether TypeScript's edit also has the definition depends on the projects it has loaded.
        let hover = or_nothing(call.request(Role::Lookup, HOVER, place))?;
        let text = hover["contents"]["value"].as_str().unwrap_or_default();
        let signature = text.lines().find(|it| !it.is_empty() && !it.starts_with("```"));
        Ok(signature.is_some_and(|it| !it.starts_with("(property)") && !it.starts_with("(method)")))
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
        // TypeScript leaves out `Type["name"]` if its file has the name nowhere else.
        if call.server.merges_open_documents() {
            let is_left = |it: &&Location| self.quoted.covers(it) && !covered.covers(it);
            let left = Vec::from_iter(missed.iter().filter(is_left).cloned());
            all.join(Proposal::replacing(call, &left, self.new_name)?, |a, b| self.settle(a, b));
        }
        Ok(all)
    }

    /// pyright finds uses outside its index, but does not rename them. Python has no shorthand in
    /// which one name stands for two symbols, so there the edit of a use is the new name.
    fn is_python(&self, call: &ToolCall<'_, '_>) -> bool {
        call.is_in("python", &self.cursor.at)
    }

    fn leftovers(&mut self, call: &mut ToolCall<'_, '_>, plan: &Plan) -> Result<Uses, Fault> {
        let covered = Coverage::of(plan.replacements().map(|it| &it.location));
        // An edit such as `{ old: new }` keeps the old name for those who use it.
        let syntax = call.syntax(&self.cursor.at.file_path);
        let renamed = plan
            .replacements()
            .filter(|it| syntax.whole_words(&it.new_text, self.name).next().is_none());
        let own = Coverage::of(renamed.map(|it| &it.location).chain(&self.definitions));
        let mut left = self.judge.leftovers(call, &covered, own)?;
        left.unresolved.extend(self.doubtful.iter().filter(|it| !covered.covers(it)).cloned());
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
