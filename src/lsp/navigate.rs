//! Definitions and references.

use std::path::Path;

use gen_lsp_types::{self as lsp, DefinitionResponse};

use super::asking::Role;
use super::heard::Reach;
use super::pool::Target;
use super::session::Session;
use super::text::Text;
use super::tools::DEFAULT_LIMIT;
use super::{
    FindReferencesRequest, GotoDefinitionRequest, Listing, Location, Pool, Position, Tool, invalid,
    refused, uri,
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
    tool: &GotoDefinitionRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target::<GotoDefinitionRequest>(pool)?;
    pool.session::<GotoDefinitionRequest, _>(&target.route, Reach::Workspace, options, |session| {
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
    tool: &FindReferencesRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target::<FindReferencesRequest>(pool)?;
    pool.session::<FindReferencesRequest, _>(&target.route, Reach::Workspace, options, |session| {
        session.require("/referencesProvider", "find references")?;
        let (place, word) = session.aim(&target, &tool.at)?;
        session.cover(&word)?;
        let found =
            session.references(Role::Read, place, tool.include_declaration != Some(false))?;
        Ok(session.list(found, tool.limit))
    })
}
