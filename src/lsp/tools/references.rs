//! The uses of a symbol.

use super::Tool;
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role};
use crate::{CallOptions, Error};

request! {
    /// Finds every use of a symbol in its repository.
    #[serde(rename_all = "camelCase")]
    pub struct FindReferencesRequest {
        #[serde(flatten)]
        at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        include_declaration: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl FindReferencesRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, include_declaration: None, limit: None }
    }

    /// Whether the declaration counts as a use. By default it does.
    pub fn include_declaration(self, include: bool) -> Self {
        Self { include_declaration: Some(include), ..self }
    }

    /// The most results. The default is 200.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &FindReferencesRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target(FindReferencesRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/referencesProvider", "find references")?;
        let cursor = call.cursor(&target, &tool.at)?;
        let uses = call.uses(&cursor, Role::Read, tool.include_declaration != Some(false))?;
        Ok(call.list(uses.found, uses.unresolved, tool.limit))
    })
}
