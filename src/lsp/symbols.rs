//! The symbols of a file or of a workspace.

use std::path::Path;

use gen_lsp_types::{self as lsp, DocumentSymbolResponse};

use super::asking::Role;
use super::heard::Reach;
use super::session::Session;
use super::tools::{DEFAULT_LIMIT, Scope};
use super::{Listing, Pool, Symbol, SymbolsRequest, invalid, refused, uri};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

/// Servers that cut a search short without saying so, and that cannot be told not to.
const SILENT_LIMITS: [(&str, usize); 2] = [("gopls", 100), ("typescript", 256)];

/// A symbol's place, with its name, kind and container.
type Found = (lsp::Location, (String, String, Option<String>));

pub(super) fn run(
    pool: &Pool,
    tool: &SymbolsRequest,
    options: &CallOptions,
) -> Result<Listing<Symbol>, Error> {
    let reach = if tool.scope == Some(Scope::Workspace) { Reach::Workspace } else { Reach::File };
    let query = tool.query.as_deref().unwrap_or_default();
    if reach == Reach::Workspace && query.is_empty() {
        // Servers answer an empty query with nothing, or with a sample.
        return Err(refused::<SymbolsRequest>(invalid("a search of the workspace needs a query")));
    }
    let target = pool.target::<SymbolsRequest>(&tool.file_path)?;
    pool.session::<SymbolsRequest, _>(&target.route, reach, options, |session| {
        let found = match reach {
            Reach::File => outline(session, &target.file, query)?,
            Reach::Workspace => search(session, &target.file, query)?,
        };
        let symbol =
            |(location, (name, kind, container))| Symbol { name, kind, container, location };
        let mut symbols: Vec<_> = session.locate(found).into_iter().map(symbol).collect();
        if reach == Reach::Workspace {
            // Servers match loosely, and the cap should cut the loosest.
            let query = query.to_lowercase();
            symbols.sort_by_cached_key(|symbol| {
                let name = symbol.name.to_lowercase();
                (name != query, !name.contains(&query))
            });
        }
        Ok(Listing::new(symbols, tool.limit.unwrap_or(DEFAULT_LIMIT), session.notes()))
    })
}

fn outline(session: &mut Session<'_, '_>, file: &Path, query: &str) -> Result<Vec<Found>, Fault> {
    session.require("/documentSymbolProvider", "list symbols")?;
    session.prepare_file(file)?;
    let params = lsp::DocumentSymbolParams {
        text_document: uri::document(file)?,
        work_done_progress_params: Default::default(),
        partial_result_params: Default::default(),
    };
    let mut found = Vec::new();
    match session.ask::<lsp::DocumentSymbolRequest>(Role::Read, &params)? {
        None => {}
        Some(DocumentSymbolResponse::SymbolInformationList(all)) => {
            found.extend(all.into_iter().map(|it| flat(it.location, it.base_symbol_information)))
        }
        Some(DocumentSymbolResponse::DocumentSymbolList(top)) => {
            let mut pending: Vec<_> = top.into_iter().map(|symbol| (symbol, None)).collect();
            while let Some((symbol, container)) = pending.pop() {
                let children = symbol.children.into_iter().flatten();
                pending.extend(children.map(|child| (child, Some(symbol.name.clone()))));
                let uri = params.text_document.uri.clone();
                let place = lsp::Location { uri, range: symbol.selection_range };
                found.push((place, (symbol.name, kind(symbol.kind), container)));
            }
        }
    }
    let query = query.to_lowercase();
    found.retain(|(_, (name, ..))| name.to_lowercase().contains(&query));
    Ok(found)
}

fn search(session: &mut Session<'_, '_>, file: &Path, query: &str) -> Result<Vec<Found>, Fault> {
    session.require("/workspaceSymbolProvider", "search a workspace")?;
    session.prepare_file(file)?;
    session.cover(query)?;
    let params = lsp::WorkspaceSymbolParams { query: query.to_owned(), ..Default::default() };
    let ask = |session: &mut Session<'_, '_>| -> Result<Vec<Found>, Fault> {
        Ok(match session.ask::<lsp::WorkspaceSymbolRequest>(Role::Read, &params)? {
            None => Vec::new(),
            Some(lsp::WorkspaceSymbolResponse::SymbolInformationList(all)) => {
                all.into_iter().map(|it| flat(it.location, it.base_symbol_information)).collect()
            }
            Some(lsp::WorkspaceSymbolResponse::WorkspaceSymbolList(all)) => {
                let place = |location| match location {
                    lsp::WorkspaceSymbolLocation::Location(place) => place,
                    lsp::WorkspaceSymbolLocation::LocationUriOnly(file) => {
                        lsp::Location { uri: file.uri, range: Default::default() }
                    }
                };
                let found =
                    |it: lsp::WorkspaceSymbol| flat(place(it.location), it.base_symbol_information);
                all.into_iter().map(found).collect()
            }
        })
    };
    let mut found = ask(session)?;
    if session.open_marked(found.iter().map(|(place, _)| place))? {
        found = ask(session)?;
    }
    if SILENT_LIMITS
        .iter()
        .any(|(name, most)| session.server.is_named(name) && found.len() == *most)
    {
        session.gaps.push(format!("this server finds {} symbols at most", found.len()));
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
