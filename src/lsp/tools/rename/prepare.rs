//! What a rename would change.

use gen_lsp_types::PrepareRenameResult;
use serde::{Deserialize, Serialize};

use crate::lsp::client::Scope;
use crate::lsp::tools::Tool;
use crate::lsp::tools::listing::Listing;
use crate::lsp::tools::position::Position;
use crate::lsp::undecodable;
use crate::lsp::workspace::{Location, Pool, Role};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

const PREPARE: &str = "textDocument/prepareRename";

request! {
    /// Asks what a [`RenameRequest`](crate::lsp::RenameRequest) would rename. The list has one
    /// name, or none if nothing can be renamed.
    pub struct PrepareRenameRequest {
        #[serde(flatten)]
        at: Position,
    }
}

impl PrepareRenameRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at }
    }
}

/// A name that can be renamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Name {
    /// The name as it is now.
    pub name: String,
    /// Where it stands.
    #[serde(flatten)]
    pub location: Location,
}

pub(crate) fn run(
    pool: &Pool,
    tool: &PrepareRenameRequest,
    options: &CallOptions,
) -> Result<Listing<Name>, Error> {
    let target = tool.at.target(PrepareRenameRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/renameProvider/prepareProvider", "prepare a rename")?;
        let cursor = call.cursor(&target, &tool.at)?;
        call.isolate(std::slice::from_ref(&target.file))?;
        let (text, encoding) = (&cursor.text, call.server.encoding());
        let span = |range| {
            text.span(range, encoding).map_err(|why| Fault::new(ErrorKind::InvalidReply, why))
        };
        let answer = call.request_stable(Role::Read, PREPARE, &cursor.params)?;
        let span = match serde_json::from_value(answer).map_err(|it| undecodable(PREPARE, it))? {
            None => None,
            Some(PrepareRenameResult::Range(range)) => Some(span(range)?),
            Some(PrepareRenameResult::PrepareRenamePlaceholder(it)) => Some(span(it.range)?),
            Some(PrepareRenameResult::PrepareRenameDefaultBehavior(it)) => {
                cursor.at.span(text).filter(|word| it.default_behavior && !word.is_empty())
            }
        };
        let name = span.map(|span| Name {
            name: text.body()[span.clone()].to_owned(),
            location: Location::of(&target.file, text, span),
        });
        Ok(Listing::new(name.into_iter().collect(), 1, call.notes()))
    })
}
