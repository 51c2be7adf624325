//! Renaming a symbol. The server only proposes the edit: the files are written here, once.

pub(crate) mod prepare;
mod proposal;
mod whole;

use super::Tool;
use super::edited::{Edited, apply};
use super::listing::some_places;
use super::position::Position;
use super::uses::Coverage;
use crate::lsp::client::Scope;
use crate::lsp::edit::unwritten;
use crate::lsp::workspace::{Location, Pool, Role, first_few};
use crate::lsp::{invalid, refused};
use crate::{CallOptions, Error};
use whole::Rename;

const PARTIAL: &str = "to rename the rest, allow a partial rename";

request! {
    /// Renames a symbol throughout its repository, on disk. It is never replayed.
    ///
    /// If the edit would leave behind a use, or a mention that may be one, nothing is changed.
    #[serde(rename_all = "camelCase")]
    pub struct RenameRequest {
        #[serde(flatten)]
        at: Position,
        new_name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        dry_run: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        allow_partial: Option<bool>,
    }
}

impl RenameRequest {
    /// For the symbol at this position.
    pub fn new(at: Position, new_name: impl Into<String>) -> Self {
        Self { at, new_name: new_name.into(), dry_run: None, allow_partial: None }
    }

    /// Validates and returns the edit, but writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run: Some(dry_run), ..self }
    }

    /// Renames what the server can reach, and lists the rest as the edits'
    /// [`unresolved`](crate::lsp::Listing::unresolved) places.
    pub fn allow_partial(self, allow: bool) -> Self {
        Self { allow_partial: allow.then_some(true), ..self }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &RenameRequest,
    options: &CallOptions,
) -> Result<Edited, Error> {
    // Some servers paste any text into the code.
    if tool.new_name.trim() != tool.new_name || tool.new_name.lines().count() != 1 {
        let why = "the new name must be one line, with no space around it";
        return Err(refused(RenameRequest::NAME, invalid(why)));
    }
    let target = tool.at.target(RenameRequest::NAME, pool)?;
    let must_be_whole = tool.allow_partial != Some(true);
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/renameProvider", "rename")?;
        let cursor = call.cursor(&target, &tool.at)?;
        // A rename is not asked for again if the server was busy. This waits until a request that
        // can be repeated, and that needs the same index, gets a stable answer.
        let (references, mentions) = call.show_mentions(&cursor, Role::Lookup)?;
        if must_be_whole && !call.gaps.is_empty() {
            let gaps = first_few(&call.gaps).join("; ");
            return Err(invalid(format!("{gaps}; {PARTIAL}")).remark("no file was changed"));
        }
        let (plan, left) =
            Rename::new(call, &cursor, &mentions, &references, &tool.new_name)?.plan(call)?;
        let mut reasons = first_few(&call.gaps);
        reasons.extend(left.first().map(|_| left_behind(&mentions.name, &left)));
        if must_be_whole && !reasons.is_empty() {
            return Err(unwritten(invalid(format!("{}; {PARTIAL}", reasons.join("; ")))));
        }
        let changed = Coverage::of(plan.replacements().map(|it| &it.location));
        let prose: Vec<_> =
            mentions.in_prose.iter().filter(|it| !changed.covers(it)).cloned().collect();
        if !prose.is_empty() {
            let (name, places) = (&mentions.name, some_places(&prose));
            call.remarks.push(format!("comments and strings still have {name}: {places}"));
        }
        let edited = apply(call, plan, tool.dry_run == Some(true))?;
        let old_name = Some(mentions.name).filter(|name| !name.is_empty());
        Ok(Edited { old_name, edits: edited.edits.with_unresolved(left), ..edited })
    })
}

/// Names the first place in each file.
fn left_behind(name: &str, left: &[Location]) -> String {
    const MAX_FILES: usize = 50;
    let files: Vec<_> = left.chunk_by(|a, b| a.file_path == b.file_path).collect();
    let describe = |places: &&[Location]| match places.len() - 1 {
        0 => places[0].place(),
        more => format!("{} and {more} more there", places[0].place()),
    };
    let mut listed: Vec<_> = files.iter().take(MAX_FILES).map(describe).collect();
    listed.extend(
        files.len().checked_sub(MAX_FILES + 1).map(|more| format!("{} more files", more + 1)),
    );
    format!("the edit would leave behind what may be uses of {name}: {}", listed.join(", "))
}
