//! Renaming a symbol. The server only proposes the edit: the files are written here, once.

use gen_lsp_types::{self as lsp, PrepareRenameResult};
use serde::{Deserialize, Serialize};

use super::Tool;
use super::edited::{Edited, apply};
use super::listing::Listing;
use super::position::Position;
use crate::lsp::client::{Encoding, Scope};
use crate::lsp::edit::{Plan, refusal, steps, unwritten};
use crate::lsp::workspace::{Location, Pool, Role, location};
use crate::lsp::{invalid, not_ready, refused};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

request! {
    /// Asks what a [`RenameRequest`] would rename. The list has one name, or none if nothing can
    /// be renamed.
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

request! {
    /// Renames a symbol throughout its workspace, on disk. It is never replayed.
    #[serde(rename_all = "camelCase")]
    pub struct RenameRequest {
        #[serde(flatten)]
        at: Position,
        new_name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        dry_run: Option<bool>,
    }
}

impl RenameRequest {
    /// For the symbol at this position.
    pub fn new(at: Position, new_name: impl Into<String>) -> Self {
        Self { at, new_name: new_name.into(), dry_run: None }
    }

    /// Validates and returns the edit, but writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run: Some(dry_run), ..self }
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

pub(super) fn prepare(
    pool: &Pool,
    tool: &PrepareRenameRequest,
    options: &CallOptions,
) -> Result<Listing<Name>, Error> {
    let target = tool.at.target(PrepareRenameRequest::NAME, pool)?;
    let (file, text) = (&target.file, &target.text);
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/renameProvider/prepareProvider", "prepare a rename")?;
        let (params, _) = call.prepare_position(&target, &tool.at)?;
        let encoding = call.server.encoding();
        let span = |range| {
            text.span(range, encoding).map_err(|why| Fault::new(ErrorKind::InvalidReply, why))
        };
        let span = match call.request_stable::<lsp::PrepareRenameRequest>(Role::Read, &params)? {
            None => None,
            Some(PrepareRenameResult::Range(range)) => Some(span(range)?),
            Some(PrepareRenameResult::PrepareRenamePlaceholder(it)) => Some(span(it.range)?),
            Some(PrepareRenameResult::PrepareRenameDefaultBehavior(it)) => {
                let word = text.word(tool.at.offset(file, text)?);
                (it.default_behavior && !word.is_empty()).then_some(word)
            }
        };
        let name = span.map(|span| {
            let [start, end] = [span.start, span.end].map(|at| text.position(at, Encoding::Utf32));
            let location = location(file, None, lsp::Range { start, end }, Encoding::Utf32);
            Name { name: text.body()[span].to_owned(), location }
        });
        Ok(Listing::new(name.into_iter().collect(), 1, call.notes()))
    })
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
    pool.run(&target.route, Scope::Workspace, options, |call| {
        call.require("/renameProvider", "rename")?;
        let (mut params, word) = call.prepare_position(&target, &tool.at)?;
        call.open_sources(&word, true)?;
        // A rename may be sent only once, so wait until a request that can be repeated, and that
        // needs the same index, gets a stable answer.
        if call.server.capability("/referencesProvider").is_some() {
            match call.references(Role::Lookup, params.clone(), true) {
                Err(fault) if fault.kind() != ErrorKind::Server => return Err(fault),
                _ => {}
            }
        }
        params["newName"] = tool.new_name.clone().into();
        let reports = &call.server.reports;
        let reloads = reports.lock().reloads;
        reports.lock().offered_edits = Some(Vec::new());
        let answer = call.request::<lsp::RenameRequest>(Role::Write, &params);
        let offered = reports.lock().offered_edits.take();
        let answer = answer?;
        if reports.lock().reloads != reloads {
            return Err(not_ready("the server reloaded the workspace; no file was changed"));
        }
        let mut plan = Plan::default();
        for edit in offered.into_iter().flatten().chain(answer) {
            plan.add(call, steps(edit).map_err(invalid).map_err(refusal)?)?;
        }
        if plan.is_empty() {
            return Err(unwritten(invalid("the server found nothing to rename at this position")));
        }
        apply(call, plan, tool.dry_run == Some(true))
    })
}
