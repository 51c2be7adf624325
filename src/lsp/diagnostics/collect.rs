//! Gets diagnostics that describe the current text. A request is better than a push, which says
//! neither when it is the last nor, with some servers, which text it is about.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gen_lsp_types::{self as lsp, DiagnosticSeverity, DocumentDiagnosticReport};

use crate::ErrorKind;
use crate::lsp::asking::Role;
use crate::lsp::documents::Document;
use crate::lsp::heard::{Heard, Reach};
use crate::lsp::locate::location;
use crate::lsp::readiness::not_ready;
use crate::lsp::session::{MAX_ROUNDS, Session};
use crate::lsp::text::{Encoding, Text};
use crate::lsp::{Diagnostic, Severity, uri};
use crate::protocol::Fault;

/// A first push can be a false "clean" that a second one corrects.
const SECOND_THOUGHTS: Duration = Duration::from_millis(500);

impl Session<'_, '_> {
    pub(super) fn diagnose(&mut self, files: &[PathBuf]) -> Result<Vec<Diagnostic>, Fault> {
        for _ in 0..MAX_ROUNDS {
            self.prepare(files)?;
            let found = self.collect(files)?;
            let is_current = |file: &PathBuf| {
                let text = Text::read(file)?;
                Ok(self.lsp.documents.get(file).is_some_and(|open| *open.text == text))
            };
            if !files.iter().map(is_current).collect::<Result<Vec<_>, Fault>>()?.contains(&false) {
                return Ok(found);
            }
        }
        Err(not_ready("the files keep changing while they are checked"))
    }

    fn collect(&mut self, files: &[PathBuf]) -> Result<Vec<Diagnostic>, Fault> {
        self.require_workspace()?;
        let (cargo, tsserver) = (self.runs_cargo(), self.wraps_tsserver());
        let sources = |file: &PathBuf| {
            let language = self.lsp.launch.definition.language(file).unwrap_or_default();
            self.server.heard.lock().pulls.sources(language)
        };
        let pulls: BTreeMap<_, _> = files.iter().map(|file| (file, sources(file))).collect();
        let mut pushed = files.to_vec();
        pushed.retain(|file| cargo || !tsserver && pulls[file].is_empty());
        if cargo {
            self.cargo_check()?;
        } else if !pushed.is_empty() {
            self.await_pushes(&pushed)?;
        }
        let mut found = Vec::new();
        for (file, Document { text, .. }) in self.opened(files) {
            let mut all = Vec::new();
            for source in &pulls[&file] {
                all.extend(self.pull(&file, source.clone())?);
            }
            if tsserver && pulls[&file].is_empty() {
                all = self.ask_tsserver(&file)?;
            }
            if pushed.contains(&file)
                && let Some(push) = self.server.heard.lock().pushes.get(&file)
            {
                // rust-analyzer finds some of the compiler's errors itself, in other words.
                let twins = |a: &lsp::Diagnostic, b: &lsp::Diagnostic| {
                    a.code == b.code && a.range.start.line == b.range.start.line
                };
                all.retain(|own| !push.diagnostics.iter().any(|other| twins(own, other)));
                all.extend(push.diagnostics.iter().cloned());
            }
            let encoding = self.server.encoding();
            found.extend(all.into_iter().map(|it| convert(&file, &text, it, encoding)));
        }
        Ok(found)
    }

    fn opened(&self, files: &[PathBuf]) -> Vec<(PathBuf, Document)> {
        files
            .iter()
            .filter_map(|file| Some((file.clone(), self.lsp.documents.get(file)?)))
            .collect()
    }

    fn pull(
        &mut self,
        file: &Path,
        identifier: Option<String>,
    ) -> Result<Vec<lsp::Diagnostic>, Fault> {
        let params = lsp::DocumentDiagnosticParams {
            text_document: uri::document(file)?,
            identifier,
            previous_result_id: None,
            work_done_progress_params: Default::default(),
            partial_result_params: Default::default(),
        };
        match self.ask::<lsp::DocumentDiagnosticRequest>(Role::Read, &params)? {
            DocumentDiagnosticReport::RelatedFullDocumentDiagnosticReport(report) => {
                Ok(report.full_document_diagnostic_report.items)
            }
            DocumentDiagnosticReport::RelatedUnchangedDocumentDiagnosticReport(_) => {
                let why = "the server says \"unchanged\", but was given nothing to compare with";
                Err(Fault::new(ErrorKind::InvalidReply, why))
            }
        }
    }

    /// A server may push nothing after a change to this file or another, but does after an open.
    /// What changed may be outside the root, where no scan sees it, so every call opens afresh.
    fn await_pushes(&mut self, files: &[PathBuf]) -> Result<(), Fault> {
        if !self.server.takes_documents() {
            let why = "this server can neither be asked for diagnostics nor be shown a file";
            return Err(Fault::new(ErrorKind::Unsupported, why));
        }
        let (documents, stale) = (&self.lsp.documents, self.opened(files));
        stale.iter().for_each(|(file, _)| documents.close(file));
        self.lsp.sync_documents(self.attempt, self.server)?;
        // Closing clears a file's diagnostics, with a push that looks like "clean".
        self.ping()?;
        for (file, document) in stale {
            self.server.heard.lock().pushes.remove(&file);
            documents.put(&file, document.text);
        }
        self.lsp.sync_documents(self.attempt, self.server)?;
        self.settle()?;
        let opened = self.opened(files);
        let awaited = |heard: &Heard| {
            let waiting = opened.iter().find(|(file, document)| {
                heard.pushes.get(file).is_none_or(|push| {
                    let version = heard.pushes_have_versions.then_some(document.version);
                    push.version != version || push.at.elapsed() < SECOND_THOUGHTS
                })
            });
            let waiting = waiting.map(|(file, _)| format!("checking {}", file.display()));
            waiting.or_else(|| heard.busy(Reach::File))
        };
        self.await_heard(awaited)?;
        // A server that is only slow, and not done, has more in its queue.
        self.ping()?;
        self.await_heard(awaited)
    }
}

fn convert(file: &Path, text: &Text, found: lsp::Diagnostic, encoding: Encoding) -> Diagnostic {
    Diagnostic {
        severity: match found.severity {
            Some(DiagnosticSeverity::Warning) => Severity::Warning,
            Some(DiagnosticSeverity::Information) => Severity::Information,
            Some(DiagnosticSeverity::Hint) => Severity::Hint,
            _ => Severity::Error,
        },
        location: location(file, Some(text), found.range, encoding),
        message: match found.message {
            lsp::Message::String(text) => text,
            lsp::Message::MarkupContent(markup) => markup.value,
        },
        code: found.code.map(|code| match code {
            lsp::Code::Int(number) => number.to_string(),
            lsp::Code::String(name) => name,
        }),
        source: found.source,
    }
}
