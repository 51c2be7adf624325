//! Definitions, references and symbols.

use std::path::Path;

use gen_lsp_types::{self as lsp, DefinitionResponse, DocumentSymbolResponse};

use super::heard::Reach;
use super::pool::Target;
use super::session::{Role, Session};
use super::text::Text;
use super::tools::{DEFAULT_LIMIT, Scope};
use super::{
    FindReferences, GotoDefinition, Listing, Location, Pool, Position, Symbol, Symbols, Tool,
    invalid, refused, uri,
};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

impl Position {
    pub(super) fn offset(&self, file: &Path, text: &Text) -> Result<usize, Fault> {
        let located = text.locate(self.line, self.character);
        located.map_err(|why| invalid(format!("{}: {why}", file.display())))
    }

    /// Refuses a position that does not exist before any server is started.
    pub(super) fn target<T: Tool>(&self, pool: &Pool) -> Result<Target, Error> {
        let target = pool.target::<T>(&self.file_path)?;
        self.offset(&target.file, &target.text).map_err(refused::<T>)?;
        Ok(target)
    }
}

impl Session<'_, '_> {
    /// Prepares for a question about one place. Returns it in the server's terms, and its word.
    pub(super) fn aim(
        &mut self,
        target: &Target,
        at: &Position,
    ) -> Result<(lsp::TextDocumentPositionParams, String), Fault> {
        let text = self.prepare_file(&target.file)?.text;
        if *text != target.text {
            let file = target.file.display();
            return Err(invalid(format!("{file} changed on disk after the position was given")));
        }
        let offset = at.offset(&target.file, &text)?;
        let place = lsp::TextDocumentPositionParams {
            text_document: uri::document(&target.file)?,
            position: text.position(offset, self.server.encoding()),
        };
        Ok((place, text.body()[text.word(offset)].to_owned()))
    }

    pub(super) fn references(
        &mut self,
        role: Role,
        place: lsp::TextDocumentPositionParams,
        include_declaration: bool,
    ) -> Result<Vec<lsp::Location>, Fault> {
        let params = lsp::ReferenceParams {
            text_document_position_params: place,
            context: lsp::ReferenceContext { include_declaration },
            work_done_progress_params: Default::default(),
            partial_result_params: Default::default(),
        };
        self.ask_widely::<lsp::ReferencesRequest>(role, &params, Option::unwrap_or_default)
    }

    fn list(&self, places: Vec<lsp::Location>, limit: Option<usize>) -> Listing<Location> {
        let found = self.locate(places.into_iter().map(|place| (place, ())));
        let locations = found.into_iter().map(|(location, ())| location).collect();
        Listing::new(locations, limit.unwrap_or(DEFAULT_LIMIT), self.notes())
    }
}

pub(super) fn definition(
    pool: &Pool,
    tool: &GotoDefinition,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target::<GotoDefinition>(pool)?;
    pool.session::<GotoDefinition, _>(&target.route, Reach::Workspace, options, |session| {
        session.require("/definitionProvider", "find definitions")?;
        let (place, word) = session.aim(&target, &tool.at)?;
        match session.cover(&word) {
            // What the file itself includes or imports leads at least to a declaration.
            Err(fault) if fault.kind() == ErrorKind::TooLarge => {}
            covered => covered?,
        }
        let params = lsp::DefinitionParams {
            text_document_position_params: place,
            work_done_progress_params: Default::default(),
            partial_result_params: Default::default(),
        };
        let places = |answer| match answer {
            None => Vec::new(),
            Some(DefinitionResponse::Definition(lsp::Definition::Location(one))) => vec![one],
            Some(DefinitionResponse::Definition(lsp::Definition::LocationList(all))) => all,
            Some(DefinitionResponse::DefinitionLinkList(links)) => links
                .into_iter()
                .map(|it| lsp::Location { uri: it.target_uri, range: it.target_selection_range })
                .collect(),
        };
        let found = session.ask_widely::<lsp::DefinitionRequest>(Role::Read, &params, places)?;
        Ok(session.list(found, tool.limit))
    })
}

pub(super) fn references(
    pool: &Pool,
    tool: &FindReferences,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target::<FindReferences>(pool)?;
    pool.session::<FindReferences, _>(&target.route, Reach::Workspace, options, |session| {
        session.require("/referencesProvider", "find references")?;
        let (place, word) = session.aim(&target, &tool.at)?;
        session.cover(&word)?;
        let found =
            session.references(Role::Read, place, tool.include_declaration != Some(false))?;
        Ok(session.list(found, tool.limit))
    })
}

/// A symbol's place, with its name, kind and container.
type Found = (lsp::Location, (String, String, Option<String>));

pub(super) fn symbols(
    pool: &Pool,
    tool: &Symbols,
    options: &CallOptions,
) -> Result<Listing<Symbol>, Error> {
    let reach = if tool.scope == Some(Scope::Workspace) { Reach::Workspace } else { Reach::File };
    let query = tool.query.as_deref().unwrap_or_default();
    if reach == Reach::Workspace && query.is_empty() {
        // Servers answer an empty query with nothing, or with a sample.
        return Err(refused::<Symbols>(invalid("a search of the workspace needs a query")));
    }
    let target = pool.target::<Symbols>(&tool.file_path)?;
    pool.session::<Symbols, _>(&target.route, reach, options, |session| {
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
    let found = ask(session)?;
    if session.open_marked(found.iter().map(|(place, _)| place))? {
        ask(session)
    } else {
        Ok(found)
    }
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
