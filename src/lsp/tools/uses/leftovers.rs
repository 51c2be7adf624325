//! Judges the mentions that an answer lacks, by asking where each of them is defined.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;
use std::time::Instant;

use super::Uses;
use super::coverage::Coverage;
use super::is_import;
use super::mentions::Mentions;
use crate::lsp::tools::cursor::Cursor;
use crate::lsp::workspace::{Location, ToolCall};
use crate::protocol::Fault;

pub(crate) struct Judge<'a> {
    cursor: &'a Cursor,
    mentions: &'a Mentions,
    /// What the server has said so far.
    definitions: HashMap<Location, Vec<Location>>,
    implementations: Option<Coverage>,
    owner: Option<Option<String>>,
    give_up_at: Instant,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(call: &ToolCall<'_, '_>, cursor: &'a Cursor, mentions: &'a Mentions) -> Self {
        Self {
            cursor,
            mentions,
            definitions: HashMap::new(),
            implementations: None,
            owner: None,
            give_up_at: call.half_time(),
        }
    }

    /// The symbol's definitions, without those of which its name is only an alias.
    pub(crate) fn named_definitions(
        &mut self,
        call: &mut ToolCall<'_, '_>,
    ) -> Result<Vec<Location>, Fault> {
        let mut all = self.definitions(call, &self.cursor.at)?;
        all.retain(|it| self.spells_name(call, it));
        Ok(all)
    }

    fn spells_name(&self, call: &mut ToolCall<'_, '_>, at: &Location) -> bool {
        let spelled = call.spelling(at).unwrap_or_default();
        call.syntax(&at.file_path).bare(&spelled).eq_ignore_ascii_case(&self.mentions.name)
    }

    /// Of the mentions that are not `covered`, those that are defined at one of the `own` places,
    /// and those in code that cannot be shown to be another symbol.
    pub(crate) fn leftovers(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        covered: &Coverage,
        mut own: Coverage,
    ) -> Result<Uses, Fault> {
        let all = self.mentions.in_code.values().flatten();
        let left: Vec<_> = all.filter(|it| !covered.covers(it)).collect();
        let all = self.mentions.quoted.values().flatten();
        let quoted: Vec<_> = all.filter(|it| !covered.covers(it)).collect();
        // A file that the references cover is still closed, and an edit may not cover it.
        let mut closed = call.nearest(&self.cursor.at.file_path, self.mentions);
        let files: BTreeSet<_> = left.iter().chain(&quoted).map(|it| &it.file_path).collect();
        closed.retain(|it| files.contains(it) && call.lsp.documents.get(it).is_none());
        call.show_until(&Vec::from_iter(closed), self.give_up_at)?;
        for mention in &left {
            if self.is_variant(call, mention, covered, &own)? {
                own.add(mention);
            }
        }
        let mut uses = Uses::default();
        for mention in left {
            let definitions = self.definitions(call, mention)?;
            if own.covers(mention) || definitions.iter().any(|it| own.covers(it)) {
                uses.found.push(mention.clone());
            } else if !self.is_another_symbol(call, mention, &definitions, covered)?
                || self.shares_uses(call, mention, covered, &own)?
                || self.may_implement(call, mention, covered)?
            {
                uses.unresolved.push(mention.clone());
            }
        }
        for mention in quoted {
            // The name of a module leads to its whole file, which may hold the symbol.
            let definitions = self.definitions(call, mention)?;
            if definitions.iter().any(|it| own.covers(it) && self.spells_name(call, it)) {
                uses.found.push(mention.clone());
            }
        }
        Ok(uses)
    }

    fn definitions(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        at: &Location,
    ) -> Result<Vec<Location>, Fault> {
        if let Some(known) = self.definitions.get(at) {
            return Ok(known.clone());
        }
        let found = if call.has_time(self.give_up_at) { call.definitions(at)? } else { Vec::new() };
        self.definitions.insert(at.clone(), found.clone());
        Ok(found)
    }

    fn references(
        &self,
        call: &mut ToolCall<'_, '_>,
        at: &Location,
    ) -> Result<Vec<Location>, Fault> {
        if call.has_time(self.give_up_at) { call.references_at(at) } else { Ok(Vec::new()) }
    }

    /// Whether it defines the symbol once more, for another platform. It then stands beside a
    /// definition, and the code that they share uses both.
    fn is_variant(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        mention: &Location,
        covered: &Coverage,
        own: &Coverage,
    ) -> Result<bool, Fault> {
        let start = |it: &Location| {
            let line = it.source_line.as_deref().unwrap_or_default();
            String::from_iter(line.chars().take(it.character as usize))
        };
        let is_alike = |own: &Location| {
            own.character == mention.character
                && own.file_path.parent() == mention.file_path.parent()
                && start(own) == start(mention)
                && !start(own).starts_with(char::is_whitespace)
        };
        if self.definitions(call, &self.cursor.at)?.iter().any(is_alike) {
            return Ok(!covered.reaches(&mention.file_path)
                && self.references(call, mention)?.iter().any(|it| covered.covers(it)));
        }
        // A method of Go also shares the uses of each interface that it fits.
        Ok(call.is_in("go", mention)
            && !start(mention).starts_with("func (")
            && self.is_beside(call, mention)?
            && self.shares_uses(call, mention, covered, own)?)
    }

    fn is_beside(&mut self, call: &mut ToolCall<'_, '_>, at: &Location) -> Result<bool, Fault> {
        let own = self.definitions(call, &self.cursor.at)?;
        Ok(own.iter().any(|it| it.file_path.parent() == at.file_path.parent()))
    }

    /// Whether it is a definition that the answer did not see, and that has a use of the symbol
    /// among its own.
    fn shares_uses(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        mention: &Location,
        covered: &Coverage,
        own: &Coverage,
    ) -> Result<bool, Fault> {
        let is_outermost = mention.source_line.as_ref().is_some_and(|it| it.trim_start() == it);
        // Each costs a search. Outside Go, what is nested or in another directory is no variant.
        if covered.reaches(&mention.file_path)
            || !(call.is_in("go", mention) || is_outermost && self.is_beside(call, mention)?)
            || !self.definitions(call, mention)?.iter().any(|it| it.touches(mention))
        {
            return Ok(false);
        }
        for shared in self.references(call, mention)?.iter().filter(|it| covered.covers(it)) {
            call.show(std::slice::from_ref(&shared.file_path))?;
            // A shorthand stands for two symbols, and leads to both.
            let defined = self.definitions(call, shared)?;
            if defined.iter().any(|it| own.covers(it))
                && !defined.iter().any(|it| it.touches(mention))
            {
                return Ok(!self.is_known_implementation(call, mention)?);
            }
        }
        Ok(false)
    }

    /// The server has seen such a one, and has left it out on purpose.
    fn is_known_implementation(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        mention: &Location,
    ) -> Result<bool, Fault> {
        if self.implementations.is_none() {
            self.implementations = Some(Coverage::of(&call.implementations_at(&self.cursor.at)?));
        }
        Ok(self.implementations.as_ref().is_some_and(|it| it.covers(mention)))
    }

    /// Whether it declares a member in a TypeScript file that imports the symbol's type from
    /// nowhere, or from a compiled copy. The server then cannot link the two.
    fn may_implement(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        mention: &Location,
        covered: &Coverage,
    ) -> Result<bool, Fault> {
        let file = &mention.file_path;
        if !call.server.merges_open_documents()
            || covered.reaches(file)
            || !self.definitions(call, mention)?.iter().any(|it| it.touches(mention))
        {
            return Ok(false);
        }
        let (Some(owner), Some(text)) = (self.owner(call)?, call.text(file)) else {
            return Ok(false);
        };
        let first = call.syntax(file).whole_words(text.body(), &owner).next();
        let first = first.map(|it| Location::of(file, &text, it));
        let Some(import) = first.filter(|it| is_import(call, it)) else { return Ok(false) };
        let definitions = self.definitions(call, &import)?;
        Ok(!self.is_another_symbol(call, &import, &definitions, covered)?)
    }

    /// The name of the type of which the symbol is a member.
    fn owner(&mut self, call: &mut ToolCall<'_, '_>) -> Result<Option<String>, Fault> {
        if self.owner.is_none() {
            let mut owner = None;
            if let Some(home) = self.definitions(call, &self.cursor.at)?.first() {
                let outline = call.outline_if_able(&home.file_path)?.into_iter();
                let mut members = outline.map(|it| it.symbol).filter(|it| it.kind != "variable");
                owner = members.find(|it| it.location.touches(home)).and_then(|it| it.container);
            }
            self.owner = Some(owner);
        }
        Ok(self.owner.clone().flatten())
    }

    fn is_another_symbol(
        &mut self,
        call: &mut ToolCall<'_, '_>,
        mention: &Location,
        definitions: &[Location],
        covered: &Coverage,
    ) -> Result<bool, Fault> {
        if definitions.is_empty() {
            // Some servers give no definition at a declaration, but know its uses.
            let uses = self.references(call, mention)?;
            let is_doubtful = |it: &Location| covered.covers(it) || is_import(call, it);
            return Ok(uses.iter().any(|it| it.touches(mention)) && !uses.iter().any(is_doubtful));
        }
        let own = self.definitions(call, &self.cursor.at)?;
        Ok(!definitions.iter().any(|it| {
            // Where an import leads nowhere, a server gives the import itself as the definition.
            it.file_path == mention.file_path && !covered.covers(it) && is_import(call, it)
                || own.iter().any(|own| self.is_built_from(call, &it.file_path, &own.file_path))
        }))
    }

    /// Whether `file` may be a compiled copy of `source`, which other packages import instead.
    fn is_built_from(&self, call: &ToolCall<'_, '_>, file: &Path, source: &Path) -> bool {
        let (sources, definition) = (&self.mentions.sources, &call.launch.definition);
        let is_installed = |part: &OsStr| part == "node_modules" || part == "site-packages";
        !sources.contains(file)
            && sources.contains(source)
            && file
                .strip_prefix(&call.launch.repository)
                .is_ok_and(|it| !it.iter().any(is_installed))
            && definition.project(file) == definition.project(source)
    }
}
