//! Writes a planned edit, and says what it changed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::listing::Listing;
use crate::ErrorKind;
use crate::lsp::edit::{CommitFailure, Plan, Replacement, Rewrite, commit, proceed, unwritten};
use crate::lsp::workspace::{ToolCall, os};
use crate::protocol::Fault;

const MAX_EDITS_LISTED: usize = 200;

/// What an edit changed, or in a dry run would change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Edited {
    /// Whether any file was written.
    pub applied: bool,
    /// The files whose contents change.
    pub files: Vec<PathBuf>,
    /// The replacements, with positions from before the edit.
    pub edits: Listing<Replacement>,
    /// What a renamed symbol was called.
    #[serde(rename = "oldName", default, skip_serializing_if = "Option::is_none")]
    pub old_name: Option<String>,
}

pub(super) fn apply(
    call: &mut ToolCall<'_, '_>,
    plan: Plan,
    dry_run: bool,
) -> Result<Edited, Fault> {
    let (rewrites, replacements) = plan.finish();
    // A file is replaced by a rename, which leaves its hard links with the old contents. Writing
    // in place would reach them, but could not be undone after a crash.
    let linked =
        rewrites.iter().filter(|it| it.path.metadata().is_ok_and(|it| os::has_hard_links(&it)));
    let note =
        |it: &Rewrite| format!("the edit does not reach the hard links of {}", it.path.display());
    let notes = call.notes().into_iter().chain(linked.map(note)).collect();
    let applied = !dry_run && !rewrites.is_empty();
    if applied {
        let outcome = commit(&rewrites, call.attempt.deadline(), || proceed(call));
        outcome.map_err(|failure| match failure {
            CommitFailure::Stopped(fault) => fault,
            CommitFailure::Clean(fault) => unwritten(fault),
            CommitFailure::Partial(fault) => {
                call.attempt.left_partial_change();
                fault.with_kind(ErrorKind::EditFailed)
            }
        })?;
    }
    let files = rewrites.into_iter().map(|rewrite| rewrite.path).collect();
    let limit = if dry_run { usize::MAX } else { MAX_EDITS_LISTED };
    Ok(Edited { applied, files, edits: Listing::new(replacements, limit, notes), old_name: None })
}
