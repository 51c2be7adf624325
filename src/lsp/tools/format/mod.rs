//! Formatting a file.

mod others;
mod style;

use std::path::PathBuf;

use gen_lsp_types as lsp;
use serde_json::{Value, json};

use super::Tool;
use super::edited::{Edited, apply};
use crate::lsp::client::{Scope, Text, uri};
use crate::lsp::edit::{Plan, Step, unwritten};
use crate::lsp::workspace::{Pool, Role, ToolCall};
use crate::lsp::{invalid, refused, undecodable};
use crate::protocol::Fault;
use crate::{CallOptions, Error};
use style::{EditorConfig, Indentation};

const FORMATTING: &str = "textDocument/formatting";

request! {
    /// Formats a file on disk, as its `.editorconfig` says. It is never replayed.
    ///
    /// It changes nothing if the project is set up for another formatter, or if the server would
    /// undo indentation that follows `.editorconfig`.
    #[serde(rename_all = "camelCase")]
    pub struct FormatRequest {
        file_path: PathBuf,
        #[serde(skip_serializing_if = "Option::is_none")]
        dry_run: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        force: Option<bool>,
    }
}

impl FormatRequest {
    /// For the whole of this file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file_path: file.into(), dry_run: None, force: None }
    }

    /// Validates and returns the edit, but writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run: dry_run.then_some(true), ..self }
    }

    /// Formats in the server's style, whatever the project is set up for.
    pub fn force(self, force: bool) -> Self {
        Self { force: force.then_some(true), ..self }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &FormatRequest,
    options: &CallOptions,
) -> Result<Edited, Error> {
    let target = pool.target(FormatRequest::NAME, &tool.file_path)?;
    let (file, launch, is_forced) = (&target.file, &target.route.launch, tool.force == Some(true));
    let id = &launch.definition.id;
    let objection = |why| invalid(format!("{why}; to format with {id} all the same, force it"));
    let config = EditorConfig::of(file).map_err(|fault| refused(FormatRequest::NAME, fault))?;
    if let Some((other, sign)) = others::other_formatter(launch, file).filter(|_| !is_forced) {
        let why = format!("{} sets this project up for {other}", sign.display());
        return Err(refused(FormatRequest::NAME, objection(why)));
    }
    pool.run(&target.route, Scope::File, options, |call| {
        call.require("/documentFormattingProvider", "format")?;
        let (old, document) = (call.prepare_file(file)?.text, uri::document(file)?);
        let params = json!({ "textDocument": document, "options": config.options(old.body()) });
        let (answer, mut plan) = (call.request(Role::Write, FORMATTING, &params)?, Plan::default());
        let edits = call.edits(&old, answer)?;
        plan.add(call, vec![Step::new(document.uri, edits)])?;
        // Some formatters have a style of their own, and ignore the options.
        let deviant = plan.texts().map(Text::body).find(|new| !config.allows(new));
        if let Some(got) = deviant.and_then(Indentation::of) {
            let wanted = config.indentation(old.body());
            let why = format!("{id} indents with {got}, and .editorconfig asks for {wanted}");
            if !is_forced && Indentation::of(old.body()) == Some(wanted) {
                return Err(unwritten(objection(why)));
            }
            call.remarks.push(why);
        }
        apply(call, plan, tool.dry_run == Some(true))
    })
}

impl ToolCall<'_, '_> {
    /// A formatter that replaces the whole file may end its range at any number that is large
    /// enough, even one that LSP's integers cannot hold.
    fn edits(&self, text: &Text, mut answer: Value) -> Result<Vec<lsp::TextEdit>, Fault> {
        let last = text.position(text.body().len(), self.server.encoding());
        let ends = answer.as_array_mut().into_iter().flatten();
        for end in ends.filter_map(|edit| edit.pointer_mut("/range/end")) {
            let exceeds =
                |end: &Value, name, most| end[name].as_f64().is_some_and(|it| it > f64::from(most));
            if exceeds(end, "line", last.line) {
                *end = json!(last);
            } else if exceeds(end, "character", i32::MAX as u32) {
                end["character"] = i32::MAX.into();
            }
        }
        let edits: Option<_> =
            serde_json::from_value(answer).map_err(|it| undecodable(FORMATTING, it))?;
        Ok(edits.unwrap_or_default())
    }
}
