//! The uses of a symbol.

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::Tool;
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role, ToolCall};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

request! {
    /// Finds every use of a symbol in its workspace.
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

impl ToolCall<'_, '_> {
    pub(super) fn references(
        &mut self,
        role: Role,
        mut params: Value,
        include_declaration: bool,
    ) -> Result<Vec<(lsp::Location, ())>, Fault> {
        params["context"] = json!({ "includeDeclaration": include_declaration });
        self.request_locations::<lsp::ReferencesRequest, _>(role, &params, |found| {
            found.into_iter().flatten().map(|place| (place, ())).collect()
        })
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
        let (place, word) = call.prepare_position(&target, &tool.at)?;
        call.open_sources(&word, false)?;
        let found = call.references(Role::Read, place, tool.include_declaration != Some(false))?;
        Ok(call.list(found, tool.limit))
    })
}
