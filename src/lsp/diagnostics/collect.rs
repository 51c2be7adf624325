//! Gets diagnostics that describe the current text. A request is better than a push, which says
//! neither when it is the last nor, with some servers, which text it is about.

use std::path::{Path, PathBuf};
use std::time::Duration;

use gen_lsp_types::{self as lsp, DiagnosticSeverity, DocumentDiagnosticReport};
use serde_json::Value;

use crate::lsp::documents::Document;
use crate::lsp::heard::{Heard, Reach};
use crate::lsp::locate::location;
use crate::lsp::readiness::not_ready;
use crate::lsp::session::{MAX_ROUNDS, REACTION_TIME, Role, Session};
use crate::lsp::text::{Encoding, Text};
use crate::lsp::{Diagnostic, Severity, uri};
use crate::protocol::Fault;
use crate::{ErrorKind, Request};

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
        let pulls = self.server.capability("/diagnosticProvider").is_some()
            || !self.server.heard.lock().pull_registrations.is_empty();
        self.require_workspace()?;
        let (cargo, tsserver) = (self.runs_cargo(), self.wraps_tsserver());
        let pushes = !pulls && !tsserver;
        if cargo {
            self.cargo_check()?;
        } else if pushes {
            self.await_pushes(files)?;
        }
        let mut found = Vec::new();
        for (file, Document { text, .. }) in self.opened(files) {
            let mut all = match (pulls, tsserver) {
                (true, _) => self.pull(&file)?,
                (false, true) => self.ask_tsserver(&file)?,
                (false, false) => Vec::new(),
            };
            if let Some(push) =
                self.server.heard.lock().pushes.get(&file).filter(|_| pushes || cargo)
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

    fn pull(&mut self, file: &Path) -> Result<Vec<lsp::Diagnostic>, Fault> {
        let identifier = self.server.capability("/diagnosticProvider/identifier");
        let params = lsp::DocumentDiagnosticParams {
            text_document: uri::document(file)?,
            identifier: identifier.and_then(Value::as_str).map(str::to_owned),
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

    /// The compiler stops at errors, and then says nothing about the crates that come later.
    pub(super) fn errors_elsewhere(&self, files: &[PathBuf]) -> Option<String> {
        let heard = self.runs_cargo().then(|| self.server.heard.lock())?;
        let is_error = |it: &lsp::Diagnostic| it.severity == Some(DiagnosticSeverity::Error);
        let broken = heard.pushes.iter().filter(|(_, push)| push.diagnostics.iter().any(is_error));
        let other = broken.map(|(file, _)| file).filter(|file| !files.contains(file)).min()?;
        Some(format!(
            "this may be incomplete: cargo check stopped at errors in {}",
            other.display()
        ))
    }

    fn runs_cargo(&self) -> bool {
        let initial = self.lsp.launch.definition.initialization_options.get("checkOnSave");
        self.server.is_rust_analyzer()
            && self.lsp.setting("rust-analyzer.checkOnSave") != false
            && initial != Some(&Value::Bool(false))
    }

    /// The compiler's errors come only by push, and only after a check of the files on disk.
    /// Only cargo knows whether a dependency outside the root has changed, so it always runs.
    fn cargo_check(&mut self) -> Result<(), Fault> {
        // A check that is cut short ends like any other, so ours must be the only one.
        self.await_heard(Heard::checking)?;
        self.ping()?;
        let begun = self.server.heard.lock().checks_begun;
        self.tell(&Request::new("rust-analyzer/runFlycheck").param("textDocument", ()))?;
        let starting = || "starting cargo check".to_owned();
        self.await_heard(|heard| (heard.checks_begun == begun).then(starting))?;
        // A reload clears the errors and checks again, a moment later.
        self.await_heard(|heard| {
            let recent = heard.last_progress.is_some_and(|at| at.elapsed() < REACTION_TIME);
            let busy = heard.checking().or_else(|| heard.busy(Reach::File));
            busy.or(recent.then(|| "finishing cargo check".to_owned()))
        })?;
        self.ping()?;
        self.await_heard(Heard::checking)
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
