//! A symbol's type and documentation.

use gen_lsp_types as lsp;
use serde::{Deserialize, Serialize};

use super::Tool;
use super::cursor::HOVER;
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::{Scope, uri};
use crate::lsp::workspace::{Location, Pool, Role};
use crate::{CallOptions, Error};

request! {
    /// Gets a symbol's type and documentation. The list has one item, or none if the server has
    /// nothing to say.
    pub struct HoverRequest {
        #[serde(flatten)]
        at: Position,
    }
}

impl HoverRequest {
    /// For the symbol at this position.
    pub fn new(at: Position) -> Self {
        Self { at }
    }
}

/// What an editor would show about a symbol.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hover {
    /// Usually Markdown, with the signature first.
    pub text: String,
    /// What it is about.
    #[serde(flatten)]
    pub location: Location,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Part {
    Text(String),
    Marked { language: Option<String>, value: String },
}

pub(super) fn run(
    pool: &Pool,
    tool: &HoverRequest,
    options: &CallOptions,
) -> Result<Listing<Hover>, Error> {
    let target = tool.at.target(HoverRequest::NAME, pool)?;
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/hoverProvider", "describe a symbol")?;
        let cursor = call.cursor(&target, &tool.at)?;
        call.show_project(&cursor)?;
        let answer = call.request_stable(Role::Read, HOVER, &cursor.params)?;
        let contents = answer["contents"].clone();
        let contents = if contents.is_string() { vec![contents].into() } else { contents };
        let parts = call.items(HOVER, contents)?.into_iter().map(|part| match part {
            Part::Marked { language: Some(language), value } => {
                format!("```{language}\n{value}\n```")
            }
            Part::Text(value) | Part::Marked { value, .. } => value,
        });
        let text = Vec::from_iter(parts).join("\n\n").trim().to_owned();
        let range = lsp::Range::deserialize(&answer["range"]).ok();
        let location = range.and_then(|it| call.locate(&uri::from_path(&target.file), it));
        let hover = Hover { text, location: location.unwrap_or(cursor.at.clone()) };
        let found = Vec::from_iter(Some(hover).filter(|it| !it.text.is_empty()));
        call.require_symbol(&cursor, &found)?;
        Ok(Listing::new(found, 1, call.notes()))
    })
}
