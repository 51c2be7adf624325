//! Where a symbol is defined.

use gen_lsp_types::{self as lsp, DefinitionResponse};

use super::Tool;
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role};
use crate::{CallOptions, Error, ErrorKind};

request! {
    /// Finds where a symbol is defined.
    pub struct GotoDefinitionRequest {
        #[serde(flatten)]
        at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl GotoDefinitionRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, limit: None }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &GotoDefinitionRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target(GotoDefinitionRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/definitionProvider", "find definitions")?;
        let (place, word) = call.prepare_position(&target, &tool.at)?;
        match call.open_sources(&word, false) {
            // Even with only this file open, the server can follow its imports to a declaration.
            Err(fault) if fault.kind() == ErrorKind::TooLarge => {}
            opened => opened?,
        }
        let places = |answer| match answer {
            None => Vec::new(),
            Some(DefinitionResponse::Definition(lsp::Definition::Location(one))) => vec![one],
            Some(DefinitionResponse::Definition(lsp::Definition::LocationList(all))) => all,
            Some(DefinitionResponse::DefinitionLinkList(links)) => links
                .into_iter()
                .map(|it| lsp::Location { uri: it.target_uri, range: it.target_selection_range })
                .collect(),
        };
        let found =
            call.request_locations::<lsp::DefinitionRequest, _>(Role::Read, &place, |it| {
                places(it).into_iter().map(|place| (place, ())).collect()
            })?;
        Ok(call.list(found, tool.limit))
    })
}
