//! Formatting a file.

use std::path::PathBuf;

use gen_lsp_types as lsp;
use serde_json::json;

use super::Tool;
use super::edited::{Edited, apply};
use crate::lsp::client::{Scope, uri};
use crate::lsp::edit::{Plan, Step};
use crate::lsp::workspace::{Pool, Role};
use crate::{CallOptions, Error};

request! {
    /// Formats a file on disk. It is never replayed.
    #[serde(rename_all = "camelCase")]
    pub struct FormatRequest {
        file_path: PathBuf,
    }
}

impl FormatRequest {
    /// For the whole of this file.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self { file_path: file.into() }
    }
}

pub(super) fn run(
    pool: &Pool,
    tool: &FormatRequest,
    options: &CallOptions,
) -> Result<Edited, Error> {
    let target = pool.target(FormatRequest::NAME, &tool.file_path)?;
    pool.run(&target.route, Scope::File, options, |call| {
        call.require("/documentFormattingProvider", "format")?;
        let indentation = call.prepare_file(&target.file)?.text.indentation();
        let document = uri::document(&target.file)?;
        let params = json!({ "textDocument": document, "options": indentation });
        let edits = call.request::<lsp::DocumentFormattingRequest>(Role::Write, &params)?;
        let (uri, edits) = (document.uri, edits.unwrap_or_default());
        let mut plan = Plan::default();
        plan.add(call, vec![Step { uri, version: None, edits }])?;
        apply(call, plan, false)
    })
}
