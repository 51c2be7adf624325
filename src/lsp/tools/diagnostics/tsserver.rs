//! typescript-language-server pushes a file's diagnostics in parts, without a version, and not at
//! all if they stay clean. But it passes requests on to TypeScript's own server, which answers.

use std::path::Path;

use gen_lsp_types::{self as lsp, DiagnosticSeverity};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::lsp::client::{TSSERVER_REQUEST, uri};
use crate::lsp::undecodable;
use crate::lsp::workspace::{Role, ToolCall};
use crate::protocol::Fault;

const CHECKS: [&str; 3] =
    ["syntacticDiagnosticsSync", "semanticDiagnosticsSync", "suggestionDiagnosticsSync"];

#[derive(Deserialize)]
struct Finding {
    start: LineOffset,
    end: LineOffset,
    text: String,
    code: Option<i32>,
    category: String,
}

/// Both count from 1, the offset in UTF-16.
#[derive(Deserialize)]
struct LineOffset {
    line: u32,
    offset: u32,
}

impl ToolCall<'_, '_> {
    pub(super) fn ask_tsserver(&mut self, file: &Path) -> Result<Vec<lsp::Diagnostic>, Fault> {
        let mut found = Vec::new();
        for check in CHECKS {
            let arguments = json!([check, { "file": uri::from_path(file) }]);
            let params = json!({ "command": TSSERVER_REQUEST, "arguments": arguments });
            let answer = self.request(Role::Read, "workspace/executeCommand", &params)?;
            // Without a list, the check did not run, and the file must not pass for clean.
            let list =
                Vec::<Value>::deserialize(&answer["body"]).map_err(|it| undecodable(check, it))?;
            let findings = self.items(check, list.into())?;
            found.extend(findings.into_iter().map(convert));
        }
        Ok(found)
    }
}

fn convert(finding: Finding) -> lsp::Diagnostic {
    let [start, end] = [finding.start, finding.end].map(|LineOffset { line, offset }| {
        lsp::Position { line: line.saturating_sub(1), character: offset.saturating_sub(1) }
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
