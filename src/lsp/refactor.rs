//! Renaming and formatting. The server only proposes an edit: files are written here, once.

use gen_lsp_types::{self as lsp, PrepareRenameResult};

use super::asking::Role;
use super::commit::{Failure, Rewrite, commit};
use super::heard::Reach;
use super::locate::location;
use super::plan::{Plan, Step, proceed, refusal, steps, unwritten};
use super::readiness::not_ready;
use super::session::Session;
use super::text::Encoding;
use super::{
    Edited, FormatRequest, Listing, Name, Pool, PrepareRenameRequest, RenameRequest, invalid, os,
    refused, uri,
};
use crate::protocol::Fault;
use crate::{CallOptions, Error, ErrorKind};

const MAX_EDITS_LISTED: usize = 200;

pub(super) fn prepare_rename(
    pool: &Pool,
    tool: &PrepareRenameRequest,
    options: &CallOptions,
) -> Result<Listing<Name>, Error> {
    let target = tool.at.target::<PrepareRenameRequest>(pool)?;
    let (file, text) = (&target.file, &target.text);
    pool.session::<PrepareRenameRequest, _>(&target.route, Reach::Workspace, options, |session| {
        session.require("/renameProvider/prepareProvider", "prepare a rename")?;
        let params = lsp::PrepareRenameParams {
            text_document_position_params: session.aim(&target, &tool.at)?.0,
            work_done_progress_params: Default::default(),
        };
        let encoding = session.server.encoding();
        let span = |range| {
            text.span(range, encoding).map_err(|why| Fault::new(ErrorKind::InvalidReply, why))
        };
        let span = match session.ask::<lsp::PrepareRenameRequest>(Role::Read, &params)? {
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
        Ok(Listing::new(name.into_iter().collect(), 1, session.notes()))
    })
}

pub(super) fn rename(
    pool: &Pool,
    tool: &RenameRequest,
    options: &CallOptions,
) -> Result<Edited, Error> {
    // Some servers paste any text into the code.
    if tool.new_name.trim() != tool.new_name || tool.new_name.lines().count() != 1 {
        let why = "the new name must be one line, with no space around it";
        return Err(refused::<RenameRequest>(invalid(why)));
    }
    let target = tool.at.target::<RenameRequest>(pool)?;
    pool.session::<RenameRequest, _>(&target.route, Reach::Workspace, options, |session| {
        session.require("/renameProvider", "rename")?;
        let (place, word) = session.aim(&target, &tool.at)?;
        session.cover(&word)?;
        // Unlike the rename, this can be repeated until the answer is steady.
        if session.server.capability("/referencesProvider").is_some() {
            match session.references(Role::Lookup, place.clone(), true) {
                Err(fault) if fault.kind() != ErrorKind::Server => return Err(fault),
                _ => {}
            }
        }
        let params = lsp::RenameParams {
            text_document_position_params: place,
            new_name: tool.new_name.clone(),
            work_done_progress_params: Default::default(),
        };
        let heard = &session.server.heard;
        let reloads = heard.lock().reloads;
        heard.lock().offered_edits = Some(Vec::new());
        let answer = session.send::<lsp::RenameRequest>(Role::Write, &params);
        let offered = heard.lock().offered_edits.take();
        let answer = answer?;
        if heard.lock().reloads != reloads {
            return Err(not_ready("the server reloaded the workspace; no file was changed"));
        }
        let mut plan = Plan::default();
        for edit in offered.into_iter().flatten().chain(answer) {
            plan.add(session, steps(edit).map_err(invalid).map_err(refusal)?)?;
        }
        if plan.is_empty() {
            return Err(unwritten(invalid("the server found nothing to rename at this position")));
        }
        carry_out(session, plan, tool.dry_run == Some(true))
    })
}

pub(super) fn format(
    pool: &Pool,
    tool: &FormatRequest,
    options: &CallOptions,
) -> Result<Edited, Error> {
    let target = pool.target::<FormatRequest>(&tool.file_path)?;
    pool.session::<FormatRequest, _>(&target.route, Reach::File, options, |session| {
        session.require("/documentFormattingProvider", "format")?;
        let params = lsp::DocumentFormattingParams {
            options: session.prepare_file(&target.file)?.text.indentation(),
            text_document: uri::document(&target.file)?,
            work_done_progress_params: Default::default(),
        };
        let edits = session.send::<lsp::DocumentFormattingRequest>(Role::Write, &params)?;
        let (uri, edits) = (params.text_document.uri, edits.unwrap_or_default());
        let mut plan = Plan::default();
        plan.add(session, vec![Step { uri, version: None, edits }])?;
        carry_out(session, plan, false)
    })
}

fn carry_out(session: &mut Session<'_, '_>, plan: Plan, dry_run: bool) -> Result<Edited, Fault> {
    let (rewrites, replacements) = plan.finish();
    // Writing in place could not be undone after a crash, and the other names may be anywhere.
    let linked =
        rewrites.iter().filter(|it| it.path.metadata().is_ok_and(|it| os::has_hard_links(&it)));
    let note =
        |it: &Rewrite| format!("the edit does not reach the hard links of {}", it.path.display());
    let notes = session.notes().into_iter().chain(linked.map(note)).collect();
    let applied = !dry_run && !rewrites.is_empty();
    if applied {
        let outcome = commit(&rewrites, session.attempt.deadline(), || proceed(session));
        outcome.map_err(|failure| match failure {
            Failure::Stopped(fault) => fault,
            Failure::Clean(fault) => unwritten(fault),
            Failure::Partial(fault) => {
                session.attempt.left_partial_change();
                fault.with_kind(ErrorKind::EditFailed)
            }
        })?;
    }
    let files = rewrites.into_iter().map(|rewrite| rewrite.path).collect();
    let limit = if dry_run { usize::MAX } else { MAX_EDITS_LISTED };
    Ok(Edited { applied, files, edits: Listing::new(replacements, limit, notes) })
}
