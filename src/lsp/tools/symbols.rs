//! The symbols of a file or of a workspace.

use std::path::{Path, PathBuf};

use gen_lsp_types::{self as lsp, DocumentSymbolResponse};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Tool;
use super::listing::{DEFAULT_LIMIT, Listing};
use crate::lsp::client::{Scope, uri};
use crate::lsp::workspace::{Location, Pool, Role, ToolCall};
use crate::lsp::{invalid, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

/// Servers that cut a search short without saying so, and that cannot be told not to.
const SILENT_LIMITS: [(&str, usize); 2] = [("gopls", 100), ("typescript", 256)];

/// A symbol's place, with its name, kind and container.
type Found = (lsp::Location, (String, String, Option<String>));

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
        Self {
            file_path: file.into(),
            scope: Some(SymbolScope::Document),
            query: None,
            limit: None,
        }
    }

    /// Searches the workspace that `file` belongs to, in its language.
    pub fn workspace(file: impl Into<PathBuf>, query: impl Into<String>) -> Self {
        Self { scope: Some(SymbolScope::Workspace), ..Self::document(file).query(query) }
    }

    /// In a document, keeps the names that contain this, in any case. In a workspace, the server
    /// decides what matches.
    pub fn query(self, query: impl Into<String>) -> Self {
        Self { query: Some(query.into()), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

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
    /// Where it is declared.
    #[serde(flatten)]
    pub location: Location,
}

pub(super) fn run(
    pool: &Pool,
    tool: &SymbolsRequest,
    options: &CallOptions,
) -> Result<Listing<Symbol>, Error> {
    let scope =
        if tool.scope == Some(SymbolScope::Workspace) { Scope::Workspace } else { Scope::File };
    let query = tool.query.as_deref().unwrap_or_default();
    if scope == Scope::Workspace && query.is_empty() {
        // Servers answer an empty query with nothing, or with a sample.
        let why = "a search of the workspace needs a query";
        return Err(refused(SymbolsRequest::NAME, invalid(why)));
    }
    let target = pool.target(SymbolsRequest::NAME, &tool.file_path)?;
    pool.run(&target.route, scope, options, |call| {
        let found = match scope {
            Scope::File => outline(call, &target.file, query)?,
            Scope::Workspace => search(call, &target.file, query)?,
        };
        let symbol =
            |(location, (name, kind, container))| Symbol { name, kind, container, location };
        let mut symbols: Vec<_> = call.locate(found).into_iter().map(symbol).collect();
        if scope == Scope::Workspace {
            // Servers match fuzzily. The best matches go first, so that the limit cuts the worst.
            let query = query.to_lowercase();
            symbols.sort_by_cached_key(|symbol| {
                let name = symbol.name.to_lowercase();
                (name != query, !name.contains(&query))
            });
        }
        Ok(Listing::new(symbols, tool.limit.unwrap_or(DEFAULT_LIMIT), call.notes()))
    })
}

fn outline(call: &mut ToolCall<'_, '_>, file: &Path, query: &str) -> Result<Vec<Found>, Fault> {
    call.require("/documentSymbolProvider", "list symbols")?;
    call.prepare_file(file)?;
    let document = uri::document(file)?;
    let params = json!({ "textDocument": document });
    let mut found = Vec::new();
    match call.request_stable::<lsp::DocumentSymbolRequest>(Role::Read, &params)? {
        None => {}
        Some(DocumentSymbolResponse::SymbolInformationList(all)) => {
            found.extend(all.into_iter().map(|it| flat(it.location, it.base_symbol_information)))
        }
        Some(DocumentSymbolResponse::DocumentSymbolList(top)) => {
            let mut pending: Vec<_> = top.into_iter().map(|symbol| (symbol, None)).collect();
            while let Some((symbol, container)) = pending.pop() {
                let children = symbol.children.into_iter().flatten();
                pending.extend(children.map(|child| (child, Some(symbol.name.clone()))));
                let place =
                    lsp::Location { uri: document.uri.clone(), range: symbol.selection_range };
                found.push((place, (symbol.name, kind(symbol.kind), container)));
            }
        }
    }
    let query = query.to_lowercase();
    found.retain(|(_, (name, ..))| name.to_lowercase().contains(&query));
    Ok(found)
}

fn search(call: &mut ToolCall<'_, '_>, file: &Path, query: &str) -> Result<Vec<Found>, Fault> {
    call.require("/workspaceSymbolProvider", "search a workspace")?;
    call.prepare_file(file)?;
    call.open_sources(query, false)?;
    let place = |location| match location {
        lsp::WorkspaceSymbolLocation::Location(place) => place,
        lsp::WorkspaceSymbolLocation::LocationUriOnly(file) => {
            lsp::Location { uri: file.uri, range: Default::default() }
        }
    };
    let places = |answer| match answer {
        None => Vec::new(),
        Some(lsp::WorkspaceSymbolResponse::SymbolInformationList(all)) => {
            all.into_iter().map(|it| flat(it.location, it.base_symbol_information)).collect()
        }
        Some(lsp::WorkspaceSymbolResponse::WorkspaceSymbolList(all)) => {
            all.into_iter().map(|it| flat(place(it.location), it.base_symbol_information)).collect()
        }
    };
    let params = json!({ "query": query });
    let found =
        call.request_locations::<lsp::WorkspaceSymbolRequest, _>(Role::Read, &params, places)?;
    if SILENT_LIMITS.iter().any(|(name, most)| call.server.is_named(name) && found.len() == *most) {
        call.gaps.push(format!("this server finds {} symbols at most", found.len()));
    }
    Ok(found)
}

fn flat(place: lsp::Location, symbol: lsp::BaseSymbolInformation) -> Found {
    let container = symbol.container_name.filter(|name| !name.is_empty());
    (place, (symbol.name, kind(symbol.kind), container))
}

fn kind(kind: lsp::SymbolKind) -> String {
    match kind {
        lsp::SymbolKind::Custom(_) => "unknown".to_owned(),
        named => format!("{named:?}").to_lowercase(),
    }
}
