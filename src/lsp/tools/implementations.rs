//! What implements an interface, a trait or one of their methods.

use super::Tool;
use super::cursor::Cursor;
use super::listing::Listing;
use super::position::Position;
use super::uses::Members;
use crate::lsp::client::Scope;
use crate::lsp::workspace::{Location, Pool, Role, ToolCall};
use crate::protocol::Fault;
use crate::{CallOptions, Error};

request! {
    /// Finds what implements or overrides a symbol.
    pub struct ImplementationsRequest {
        #[serde(flatten)]
        at: Position,
        #[serde(skip_serializing_if = "Option::is_none")]
        limit: Option<usize>,
    }
}

impl ImplementationsRequest {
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
    tool: &ImplementationsRequest,
    options: &CallOptions,
) -> Result<Listing<Location>, Error> {
    let target = tool.at.target(ImplementationsRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        let is_python = call.launch.definition.language(&target.file) == Some("python");
        let is_native = call.can("/implementationProvider");
        if !is_python {
            call.require("/implementationProvider", "find implementations")?;
        }
        let cursor = call.cursor(&target, &tool.at)?;
        let uses = call.uses(&cursor, Role::Lookup, true)?;
        let found = match is_native {
            true => {
                call.request_places(Role::Read, "textDocument/implementation", &cursor.params)?
            }
            false => call.python_implementations(&cursor, &uses.found)?,
        };
        Ok(call.list(found, uses.unresolved, tool.limit))
    })
}

impl ToolCall<'_, '_> {
    /// pyright cannot be asked. These are the overrides of a member, or the subclasses of a class.
    fn python_implementations(
        &mut self,
        cursor: &Cursor,
        uses: &[Location],
    ) -> Result<Vec<Location>, Fault> {
        let own = self.definitions(&cursor.at)?;
        let mentions = self.mentions(&cursor.word, &cursor.at.file_path)?;
        let mut found = Members::of(self, &mentions, &own)?.below();
        for uses in uses.chunk_by(|a, b| a.file_path == b.file_path) {
            let outline = self.outline_if_able(&uses[0].file_path)?.into_iter();
            for class in outline.map(|it| it.symbol).filter(|it| it.kind == "class") {
                if self.base_names(&class.location).iter().any(|it| uses.contains(it)) {
                    self.remarks.push(
                        "these are the direct subclasses, which may have their own".to_owned(),
                    );
                    found.push(class.location);
                }
            }
        }
        found.sort();
        Ok(found)
    }
}
