//! typescript-language-server pushes a file's diagnostics in parts, without a version, and not at
//! all if they stay clean. But it passes requests on to TypeScript's own server, which answers.

use std::path::Path;

use gen_lsp_types::{self as lsp, DiagnosticSeverity};
use serde::Deserialize;
use serde_json::json;

use crate::ErrorKind;
use crate::lsp::asking::Role;
use crate::lsp::session::Session;
use crate::lsp::uri;
use crate::protocol::Fault;

const PASS_ON: &str = "typescript.tsserverRequest";
const CHECKS: [&str; 3] =
    ["syntacticDiagnosticsSync", "semanticDiagnosticsSync", "suggestionDiagnosticsSync"];

#[derive(Deserialize)]
struct Response {
    body: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    start: Place,
    end: Place,
    text: String,
    code: Option<i32>,
    category: String,
}

/// Both count from 1, the offset in UTF-16.
#[derive(Deserialize)]
struct Place {
    line: u32,
    offset: u32,
}

impl Session<'_, '_> {
    pub(in crate::lsp) fn wraps_tsserver(&self) -> bool {
        let commands = self.server.capability("/executeCommandProvider/commands");
        commands.and_then(|all| all.as_array()).is_some_and(|all| all.contains(&PASS_ON.into()))
    }

    pub(super) fn ask_tsserver(&mut self, file: &Path) -> Result<Vec<lsp::Diagnostic>, Fault> {
        let mut found = Vec::new();
        for check in CHECKS {
            let params = lsp::ExecuteCommandParams {
                command: PASS_ON.to_owned(),
                arguments: Some(vec![check.into(), json!({ "file": uri::from_path(file) })]),
                ..Default::default()
            };
            let answer = self.send::<lsp::ExecuteCommandRequest>(Role::Read, &params)?;
            let response = Response::deserialize(answer.unwrap_or_default()).map_err(|error| {
                Fault::new(ErrorKind::InvalidReply, format!("no answer to {check}: {error}"))
                    .with_source(error)
            })?;
            found.extend(response.body.into_iter().map(convert));
        }
        Ok(found)
    }
}

fn convert(finding: Finding) -> lsp::Diagnostic {
    let [start, end] = [finding.start, finding.end].map(|Place { line, offset }| lsp::Position {
        line: line.saturating_sub(1),
        character: offset.saturating_sub(1),
    });
    lsp::Diagnostic {
        range: lsp::Range { start, end },
        severity: Some(match finding.category.as_str() {
            "warning" => DiagnosticSeverity::Warning,
            "message" => DiagnosticSeverity::Information,
            "suggestion" => DiagnosticSeverity::Hint,
            _ => DiagnosticSeverity::Error,
        }),
        code: finding.code.map(lsp::Code::Int),
        source: Some("typescript".to_owned()),
        message: lsp::Message::String(finding.text),
        ..Default::default()
    }
}
