//! The symbols of a file or of a workspace.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Tool;
use super::groups::{Groups, Need};
use super::listing::{DEFAULT_LIMIT, Listing};
use super::outline::{Described, KINDS, Symbol};
use crate::lsp::client::Scope;
use crate::lsp::workspace::{MAX_OPENED, Pool, Role, ToolCall};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

const SEARCH: &str = "workspace/symbol";
/// Servers that cut a search short without saying so, and that cannot be told not to.
const SILENT_LIMITS: [(&str, usize); 2] = [("gopls", 100), ("typescript", 256)];
/// Servers that search all of their index whatever is open, and are slow to open a file.
const SELF_SUFFICIENT: [&str; 3] = ["clangd", "gopls", "rust-analyzer"];

request! {
    /// Lists the symbols of a file, or searches those of a workspace.
    #[serde(rename_all = "camelCase")]
    pub struct SymbolsRequest {
        file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<SymbolScope>,
        #[serde(skip_serializing_if = "Option::is_none")]
        query: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        depth: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        kinds: Option<Vec<String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SymbolScope {
    Document,
    Workspace,
}

impl SymbolsRequest {
    /// The outline of one file.
    pub fn document(file: impl Into<PathBuf>) -> Self {
        let (query, depth, kinds, limit) = Default::default();
        Self {
            file_path: file.into(),
            scope: Some(SymbolScope::Document),
            query,
            depth,
            kinds,
            limit,
        }
    }

    /// Searches the workspace that a file belongs to, in its language, or all below a directory.
    pub fn workspace(file: impl Into<PathBuf>, query: impl Into<String>) -> Self {
        Self { scope: Some(SymbolScope::Workspace), ..Self::document(file).query(query) }
    }

    /// In a document, keeps the names that contain this, in any case. In a workspace, the server
    /// decides what else matches.
    pub fn query(self, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..self }
    }

    /// How many levels of an outline to list. 1 is the top level alone.
    pub fn depth(self, depth: u32) -> Self {
        Self { depth: Some(depth), ..self }
    }

    /// Keeps the symbols of these [kinds](Symbol::kind). With none, it keeps all.
    pub fn kinds(self, kinds: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let kinds: Vec<_> = kinds.into_iter().map(Into::into).collect();
        Self { kinds: Some(kinds).filter(|it| !it.is_empty()), ..self }
    }

    /// The most results. The default is 200. A capped outline has its upper levels first.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    fn check(&self) -> Result<(), String> {
        let is_search = self.scope == Some(SymbolScope::Workspace);
        let is_unknown = |kind: &&String| !KINDS.iter().any(|it| it.eq_ignore_ascii_case(kind));
        if let Some(kind) = self.kinds.iter().flatten().find(is_unknown) {
            Err(format!("there is no kind {kind:?}: the kinds are {}", KINDS.join(", ")))
        } else if is_search && self.query.as_ref().is_none_or(String::is_empty) {
            // Servers answer an empty query with nothing, or with a sample.
            Err("a search of the workspace needs a query".to_owned())
        } else if self.depth.is_some_and(|depth| is_search || depth == 0) {
            Err("a depth is for the outline of one file, and counts from 1".to_owned())
        } else {
            Ok(())
        }
    }

    fn keeps(&self, symbol: &Symbol) -> bool {
        let kinds = self.kinds.as_deref().unwrap_or_default();
        kinds.is_empty() || kinds.iter().any(|kind| kind.eq_ignore_ascii_case(&symbol.kind))
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &SymbolsRequest,
    options: &CallOptions,
) -> Result<Listing<Symbol>, Error> {
    tool.check().map_err(|why| refused(SymbolsRequest::NAME, invalid(why)))?;
    let (query, limit) =
        (tool.query.as_deref().unwrap_or_default(), tool.limit.unwrap_or(DEFAULT_LIMIT));
    let lowercase = query.to_lowercase();
    if tool.scope != Some(SymbolScope::Workspace) {
        let target = pool.target(SymbolsRequest::NAME, &tool.file_path)?;
        return pool.run(&target.route, Scope::File, options, |call| {
            call.require("/documentSymbolProvider", "list symbols")?;
            call.prepare_file(&target.file)?;
            let mut entries = call.outline(Role::Read, &target.file)?;
            entries.retain(|it| {
                tool.depth.is_none_or(|depth| it.depth <= depth)
                    && tool.keeps(&it.symbol)
                    && it.symbol.name.to_lowercase().contains(&lowercase)
            });
            let is_capped = entries.len() > limit;
            entries.sort_by_key(|it| (is_capped.then_some(it.depth), it.symbol.location.start()));
            entries.dedup_by(|a, b| a.symbol == b.symbol);
            let symbols = entries.into_iter().map(|it| it.symbol).collect();
            Ok(Listing::new(symbols, limit, call.notes()))
        });
    }
    let mut groups = Groups::of(
        pool,
        SymbolsRequest::NAME,
        Need::Samples,
        std::slice::from_ref(&tool.file_path),
    )?;
    groups.drop_nested(|it| !SELF_SUFFICIENT.contains(&it.id.as_str()));
    let directory = pool.context.resolve(&tool.file_path).ok().filter(|it| it.is_dir());
    let (mut symbols, notes) =
        groups.run(pool, (Scope::Workspace, "searched"), options, |call, group| {
            group
                .files
                .first()
                .map_or(Ok(Vec::new()), |file| call.search(file, directory.as_deref(), query))
        })?;
    let is_below = |it: &Symbol| directory.iter().all(|top| it.location.file_path.starts_with(top));
    symbols.retain(|it| tool.keeps(it) && is_below(it));
    // Servers match fuzzily. The best matches go first, so that the limit cuts the worst.
    symbols.sort_by_cached_key(|it| {
        let name = it.name.to_lowercase();
        (name != lowercase, !name.contains(&lowercase), it.location.clone(), name)
    });
    symbols.dedup_by(|a, b| (&a.location, &a.name) == (&b.location, &b.name));
    Ok(Listing::new(symbols, limit, notes))
}

impl ToolCall<'_, '_> {
    fn search(
        &mut self,
        file: &Path,
        directory: Option<&Path>,
        query: &str,
    ) -> Result<Vec<Symbol>, Fault> {
        if !self.can("/documentSymbolProvider") {
            self.require("/workspaceSymbolProvider", "search a workspace")?;
        }
        self.prepare_file(file)?;
        let (sources, is_indexed) = (self.sources()?, self.is_indexed(file));
        let mut shown = self.all_in_root(&sources).filter(|_| !is_indexed).unwrap_or_default();
        shown.insert(file.to_owned());
        self.close_others(&shown)?;
        self.show(&Vec::from_iter(shown))?;
        let mut found = Vec::new();
        if self.can("/workspaceSymbolProvider") {
            found = self.ask_for_symbols(file, query)?;
            if self.open_marked(found.iter().map(|it| &it.location))? {
                found = self.ask_for_symbols(file, query)?;
            }
        }
        if !is_indexed || !SELF_SUFFICIENT.iter().any(|name| self.server.is_named(name)) {
            let answered: BTreeSet<_> =
                found.iter().map(|it| it.location.file_path.clone()).collect();
            let root = &self.launch.root;
            let is_meant =
                |it: &&PathBuf| it.starts_with(root) && it.starts_with(directory.unwrap_or(root));
            found.extend(
                self.search_outlines(sources.difference(&answered).filter(is_meant), query)?,
            );
        }
        Ok(found)
    }

    fn ask_for_symbols(&mut self, file: &Path, query: &str) -> Result<Vec<Symbol>, Fault> {
        // TypeScript searches the project of the file that it was last asked about.
        if self.server.wraps_tsserver() {
            self.outline(Role::Lookup, file)?;
        }
        let answer = self.request_stable(Role::Read, SEARCH, &json!({ "query": query }))?;
        let all: Vec<Described> = self.items(SEARCH, answer)?;
        if SILENT_LIMITS.iter().any(|(name, most)| self.server.is_named(name) && all.len() == *most)
        {
            self.gaps.push(format!("this server finds {} symbols at most", all.len()));
        }
        Ok(all.into_iter().filter_map(|it| self.symbol(it, "")).collect())
    }

    /// For files that may lie outside the server's index. Deeper levels hold local names.
    fn search_outlines<'a>(
        &mut self,
        files: impl Iterator<Item = &'a PathBuf>,
        query: &str,
    ) -> Result<Vec<Symbol>, Fault> {
        let (lowercase, mut fitting) = (query.to_lowercase(), Vec::new());
        let matches = |text: &str| text.to_lowercase().contains(&lowercase);
        for file in files.filter(|it| self.launch.definition.language(it).is_some()) {
            self.attempt.check()?;
            fitting.extend(self.read_if(file, |text| matches(&text)).map(|_| file.clone()));
        }
        if fitting.len() > MAX_OPENED {
            let count = fitting.len();
            self.gaps.push(format!("{count} more files have this text, too many to look into"));
            return Ok(Vec::new());
        }
        self.show(&fitting)?;
        let mut found = Vec::new();
        for file in fitting {
            let mut in_function = false;
            for entry in self.outline_if_able(&file)? {
                if entry.depth == 1 {
                    in_function = entry.symbol.is_callable();
                }
                let is_global = entry.depth == 1 || entry.depth == 2 && !in_function;
                found.extend(Some(entry.symbol).filter(|it| is_global && matches(&it.name)));
            }
        }
        Ok(found)
    }
}
