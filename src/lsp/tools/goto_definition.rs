//! Where a symbol is defined.

use super::Tool;
use super::cursor::DEFINITION;
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Body, Location, Pool, Role, ToolCall};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

/// In bytes, for all the definitions of one answer.
const MAX_BODIES: usize = 256 << 10;

request! {
    /// Finds where a symbol is defined.
    #[serde(rename_all = "camelCase")]
    pub struct GotoDefinitionRequest {
        #[serde(flatten)]
        at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        include_body: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl GotoDefinitionRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at, include_body: None, limit: None }
    }

    /// Whether each result carries its [`body`](Location::body). By default it does not.
    pub fn include_body(self, include: bool) -> Self {
        Self { include_body: include.then_some(true), ..self }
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
        let cursor = call.cursor(&target, &tool.at)?;
        call.show_project(&cursor)?;
        let mut found = call.request_places(Role::Read, DEFINITION, &cursor.params)?;
        call.require_symbol(&cursor, &found)?;
        // At a definition clangd goes to the declaration, which is not what a name asks for.
        if tool.at.symbol().is_some() && call.server.is_named("clangd") {
            found.extend(Some(cursor.at).filter(|at| !found.iter().any(|it| it.touches(at))));
            found.sort();
        }
        if tool.include_body == Some(true) {
            call.add_bodies(&mut found)?;
        }
        Ok(call.list(found, Vec::new(), tool.limit))
    })
}

impl ToolCall<'_, '_> {
    fn add_bodies(&mut self, places: &mut [Location]) -> Result<(), Fault> {
        let mut room = MAX_BODIES;
        for place in places {
            let whole = self.declared_at(place)?.map_or(place.clone(), |it| it.extent());
            let Some(text) = self.text(&place.file_path) else { continue };
            let Some(span) = whole.span(&text) else { continue };
            let lines = &text.body()[text.whole_lines(span)];
            if lines.len() > room {
                self.remarks.push(format!("the body at {} is too long to include", place.place()));
                continue;
            }
            room -= lines.len();
            place.body = Some(Body { line: whole.line, text: lines.to_owned() });
        }
        Ok(())
    }
}
