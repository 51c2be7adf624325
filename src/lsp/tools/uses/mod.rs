//! Makes an answer about a symbol's uses whole, or finds out what it lacks.
//!
//! A server sees only a part of a repository, and does not say so. So the repository is searched
//! for the name. Each file with a mention that the answer lacks is opened, and the server is asked
//! again. `leftovers` then judges each mention that is still outside the answer.

mod aliases;
mod classes;
mod coverage;
mod default_export;
mod leftovers;
mod mentions;
mod overrides;
mod parameters;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Value, json};

pub(super) use coverage::Coverage;
pub(super) use leftovers::Judge;
pub(super) use mentions::Mentions;
pub(super) use overrides::Members;

use super::cursor::Cursor;
use super::imports::is_import;
use crate::ErrorKind;
use crate::lsp::workspace::{
    KEPT_OPEN, Location, MAX_OPENED, MAX_ROUNDS, MAX_SHOWN, Role, ToolCall, or_nothing, read_text,
};
use crate::protocol::Fault;

pub(super) const NO_NAME: &str = "there is no name here to search the repository for";
const OUT_OF_TIME: &str = "there was no time to check every mention; allow a longer timeout";

#[derive(Default)]
pub(crate) struct Uses {
    pub(crate) found: Vec<Location>,
    /// Mentions in code that may or may not be uses.
    pub(crate) unresolved: Vec<Location>,
}

impl ToolCall<'_, '_> {
    /// Fails if no symbol is at the cursor.
    pub(super) fn uses(
        &mut self,
        cursor: &Cursor,
        role: Role,
        with_declaration: bool,
    ) -> Result<Uses, Fault> {
        let (mut found, mentions) = match self.show_mentions(cursor, role) {
            // Where others answer with nothing, gopls answers with an error.
            Err(fault) if fault.kind() == ErrorKind::Server && !self.is_symbol(cursor)? => {
                return Err(cursor.no_symbol().remark(fault.to_string()));
            }
            shown => shown?,
        };
        if mentions.name.is_empty() {
            self.require_symbol(cursor, &found)?;
            self.gaps.push(NO_NAME.to_owned());
        }
        let (covered, mut judge) = (Coverage::of(&found), Judge::new(self, cursor, &mentions));
        let own = judge.named_definitions(self)?;
        let imports = found.iter().filter(|it| is_import(self, it));
        // The cursor too, since at a definition clangd gives only the declaration.
        let bindings = Coverage::of(imports.chain(&own).chain([&cursor.at]));
        let left = judge.leftovers(self, &covered, bindings)?;
        if !with_declaration {
            found = self.references(role, &cursor.params, false)?;
        }
        let is_wanted = |it: &Location| with_declaration || !own.iter().any(|own| own.touches(it));
        found.extend(left.found.into_iter().filter(is_wanted));
        self.follow_aliases(&mut found, &mentions)?;
        found.sort();
        Ok(Uses { found, unresolved: left.unresolved })
    }

    /// Brings every file that mentions the symbol into the server's view, and takes all others out
    /// of it. Returns the server's references after that, and the mentions, which have no
    /// name if there is none to search for.
    pub(super) fn show_mentions(
        &mut self,
        cursor: &Cursor,
        role: Role,
    ) -> Result<(Vec<Location>, Mentions), Fault> {
        let ask = |call: &mut Self| match role {
            Role::Lookup if !call.can("/referencesProvider") => Ok(Vec::new()),
            Role::Lookup => or_nothing(call.references(role, &cursor.params, true)),
            _ => call.references(role, &cursor.params, true),
        };
        let (file, mut found) = (&cursor.at.file_path, ask(self)?);
        let name = self.name_of(cursor, &found);
        if name.is_empty() || found.is_empty() && !self.is_symbol(cursor)? {
            return Ok((found, Mentions::default()));
        }
        let mentions = self.mentions(&name, file)?;
        let mut project = self.unindexed_project(file, &mentions);
        project.extend(self.default_importers(&mentions)?);
        let mut shown = self.nearest(file, &mentions);
        shown.extend(project.iter().cloned().chain([file.clone()]));
        if self.close_others(&shown)? {
            found = ask(self)?;
        }
        let give_up_at = self.half_time();
        for _ in 0..MAX_ROUNDS {
            let covered = Coverage::of(&found);
            let lacks = |file: &PathBuf| !mentions.candidates(file).all(|it| covered.covers(it));
            let mut wanted: BTreeSet<_> = shown.iter().filter(|it| lacks(it)).collect();
            wanted.extend(&project);
            // The scan for changes covers only the root, so the server may have older text of these.
            let named: BTreeSet<_> = found.iter().map(|it| &it.file_path).collect();
            wanted.extend(named.into_iter().filter(|it| {
                mentions.sources.contains(*it)
                    && !self.sync.disk.is_unchanged(it, self.sync.started)
            }));
            wanted.retain(|file| self.lsp.documents.get(file).is_none());
            let wanted: Vec<_> = wanted.into_iter().cloned().collect();
            if wanted.is_empty() || self.gaps.iter().any(|it| it == OUT_OF_TIME) {
                break;
            }
            self.show_until(&wanted, give_up_at)?;
            found = ask(self)?;
        }
        Ok((found, mentions))
    }

    /// TypeScript looks into the projects of the open files, and an earlier call may have left
    /// open one that this call had no need to open.
    pub(super) fn show_every_project(
        &mut self,
        cursor: &Cursor,
        mentions: &Mentions,
    ) -> Result<(), Fault> {
        if !self.server.merges_open_documents() {
            return Ok(());
        }
        let files = Vec::from_iter(self.nearest(&cursor.at.file_path, mentions));
        self.show_until(&files, self.half_time())
    }

    /// If not, that is a gap.
    pub(super) fn has_time(&mut self, give_up_at: Instant) -> bool {
        let has_time = Instant::now() <= give_up_at;
        self.gaps.extend((!has_time).then(|| OUT_OF_TIME.to_owned()));
        has_time
    }

    fn show_until(&mut self, files: &[PathBuf], give_up_at: Instant) -> Result<(), Fault> {
        for batch in files.chunks(KEPT_OPEN) {
            if !self.has_time(give_up_at) {
                break;
            }
            self.show(batch)?;
        }
        Ok(())
    }

    /// Sets the view for a question whose answer is not a list of uses.
    pub(super) fn show_project(&mut self, cursor: &Cursor) -> Result<(), Fault> {
        let file = &cursor.at.file_path;
        if self.is_indexed(file) {
            return self.isolate(std::slice::from_ref(file));
        }
        let mentions = self.mentions(&cursor.word, file)?;
        let mut shown = self.all_in_root(&mentions.sources).unwrap_or_else(|| {
            // Even with only this file open, the server can follow its imports.
            let nearest = Some(self.nearest(file, &mentions));
            nearest.filter(|it| it.len() <= MAX_OPENED).unwrap_or_default()
        });
        shown.insert(file.clone());
        self.close_others(&shown)?;
        self.show(&Vec::from_iter(shown))
    }

    pub(super) fn references(
        &mut self,
        role: Role,
        place: &Value,
        with_declaration: bool,
    ) -> Result<Vec<Location>, Fault> {
        let mut params = place.clone();
        params["context"] = json!({ "includeDeclaration": with_declaration });
        self.request_places(role, "textDocument/references", &params)
    }

    /// Empty if the server cannot tell, or does not have the file open.
    fn references_at(&mut self, at: &Location) -> Result<Vec<Location>, Fault> {
        match self.params_at(at).filter(|_| self.can("/referencesProvider")) {
            Some(params) => or_nothing(self.references(Role::Lookup, &params, true)),
            None => Ok(Vec::new()),
        }
    }

    /// The server knows best where a name ends, and may take a keyword for the name after it.
    fn name_of(&mut self, cursor: &Cursor, found: &[Location]) -> String {
        let here = found.iter().find(|it| it.touches(&cursor.at));
        let on_line =
            |it: &&Location| (&it.file_path, it.line) == (&cursor.at.file_path, cursor.at.line);
        let place = here.or_else(|| found.iter().find(on_line));
        let spelled = place.and_then(|it| self.spelling(it)).unwrap_or_default();
        let syntax = self.syntax(&cursor.at.file_path);
        let name = syntax.bare(&spelled);
        let is_name = !name.is_empty() && name.chars().all(|c| syntax.is_word(c) || c == '-');
        if is_name { name } else { &cursor.word }.to_owned()
    }

    /// The files that the server can read and that may have a use. At the limit, those with a
    /// mention in code win, and then the nearest.
    fn nearest(&self, file: &Path, mentions: &Mentions) -> BTreeSet<PathBuf> {
        let readable = |it: &&PathBuf| self.launch.definition.language(it).is_some();
        let only_quoted = mentions.quoted.keys().filter(|it| !mentions.in_code.contains_key(*it));
        let mut files: Vec<_> =
            mentions.in_code.keys().chain(only_quoted).filter(readable).cloned().collect();
        files.sort_by_key(|it| {
            let shared = it.iter().zip(file).take_while(|(a, b)| a == b).count();
            Reverse((mentions.in_code.contains_key(it), shared))
        });
        files.into_iter().take(MAX_SHOWN).collect()
    }

    /// Every file of a project that has no index, since one can use a symbol under another name.
    fn unindexed_project(&mut self, file: &Path, mentions: &Mentions) -> BTreeSet<PathBuf> {
        if self.is_indexed(file) {
            return BTreeSet::new();
        }
        let (definition, root) = (&self.launch.definition, &self.launch.root);
        let needs = format!("{} needs a {}", root.display(), definition.index_markers[0]);
        let is_in = |extension: &str| {
            mentions.in_code.keys().any(|it| it.extension() == Some(extension.as_ref()))
        };
        let says_c = || {
            let flags = read_text(&root.join("compile_flags.txt"));
            flags.is_ok_and(|flags| flags.body().lines().any(|flag| flag.trim() == "-xc"))
        };
        if self.server.is_named("clangd") && is_in("c") && is_in("h") && !says_c() {
            self.gaps.push(format!(
                "clangd reads headers as C++ and cannot match them with C files, so {needs}, or a \
                 compile_flags.txt with the line -xc"
            ));
        }
        self.all_in_root(&mentions.sources).unwrap_or_else(|| {
            self.remarks.push(format!(
                "there are over {MAX_OPENED} source files, so to find uses under other names {needs}"
            ));
            BTreeSet::new()
        })
    }
}
