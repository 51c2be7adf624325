//! Gets diagnostics that describe the current text. A request is better than a push, which says
//! neither when it is the last nor, with some servers, which text it is about.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gen_lsp_types::{self as lsp, DiagnosticSeverity};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Diagnostic, Severity};
use crate::ErrorKind;
use crate::lsp::client::{Document, Encoding, Scope, ServerReports, Text, uri};
use crate::lsp::workspace::{MAX_ROUNDS, Role, ToolCall, location, read_text};
use crate::lsp::{not_ready, undecodable};
use crate::protocol::Fault;

/// How long a push must stand: a first one can be a false "clean" that a second one corrects.
const PUSH_SETTLE_TIME: Duration = Duration::from_millis(500);
/// After this long with no push and no progress, a server is taken to have nothing to say.
const SILENCE: Duration = Duration::from_secs(2);
/// The same for those that are known to publish for a clean file too, and can be slow to.
const LONG_SILENCE: Duration = Duration::from_secs(30);
const PULL: &str = "textDocument/diagnostic";

impl ToolCall<'_, '_> {
    pub(super) fn diagnose(&mut self, files: &[PathBuf]) -> Result<Vec<Diagnostic>, Fault> {
        for _ in 0..MAX_ROUNDS {
            self.prepare(files)?;
            self.isolate(files)?;
            let found = self.collect(files)?;
            let is_current = |file: &PathBuf| {
                let text = read_text(file)?;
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
        let (cargo, tsserver) = (self.runs_cargo(), self.server.wraps_tsserver());
        let sources = |file: &PathBuf| {
            let language = self.launch.definition.language(file).unwrap_or_default();
            self.server.reports.lock().pulls.sources(language)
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
            let push =
                self.server.reports.lock().pushes.get(&file).map(|it| it.diagnostics.clone());
            if let Some(push) = push.filter(|_| pushed.contains(&file)) {
                let push: Vec<lsp::Diagnostic> = self.items("publishDiagnostics", push)?;
                // rust-analyzer finds some of the compiler's errors itself, in other words.
                let is_same = |a: &lsp::Diagnostic, b: &lsp::Diagnostic| {
                    a.code == b.code && a.range.start.line == b.range.start.line
                };
                all.retain(|own| !push.iter().any(|other| is_same(own, other)));
                all.extend(push);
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
        let mut params = json!({ "textDocument": uri::document(file)? });
        if let Some(identifier) = identifier {
            params["identifier"] = identifier.into();
        }
        let report = self.request_stable(Role::Read, PULL, &params)?;
        if report["kind"] == "unchanged" {
            let why = "the server says \"unchanged\", but was given nothing to compare with";
            return Err(Fault::new(ErrorKind::InvalidReply, why));
        }
        let list =
            Vec::<Value>::deserialize(&report["items"]).map_err(|it| undecodable(PULL, it))?;
        self.items(PULL, list.into())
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
            self.server.reports.lock().pushes.remove(&file);
            self.put(&file, document.text);
        }
        self.lsp.sync_documents(self.attempt, self.server)?;
        self.await_ready()?;
        let opened = self.opened(files);
        let is_thorough = ["clangd", "gopls"].iter().any(|name| self.server.is_named(name));
        let silence = if is_thorough { LONG_SILENCE } else { SILENCE };
        let (began, give_up_at) = (Instant::now(), self.half_time());
        let pushed_at = |reports: &ServerReports, (file, document): &(PathBuf, Document)| {
            let version = reports.pushes_have_versions.then_some(document.version);
            reports.pushes.get(file).filter(|push| push.version == version).map(|push| push.at)
        };
        let awaited = |reports: &ServerReports| {
            let pushes = opened.iter().filter_map(|it| pushed_at(reports, it));
            let last = pushes.chain(reports.last_progress).fold(began, Instant::max);
            let is_silent = Instant::now() > give_up_at.min(last + silence);
            let waiting = opened.iter().find(|it| {
                pushed_at(reports, it).map_or(!is_silent, |at| at.elapsed() < PUSH_SETTLE_TIME)
            });
            let waiting = waiting.map(|(file, _)| format!("checking {}", file.display()));
            waiting.or_else(|| reports.busy(Scope::File))
        };
        self.await_reports(awaited)?;
        // A slow server may have more pushes queued, which arrive before the answer to a ping.
        self.ping()?;
        self.await_reports(awaited)?;
        let (id, mut reports) = (&self.launch.definition.id, self.server.reports.lock());
        for it in &opened {
            if pushed_at(&reports, it).is_none() {
                // What it has is about other text.
                reports.pushes.remove(&it.0);
                let file = it.0.display();
                self.remarks.push(format!(
                    "{id} published nothing for {file}, so it is clean or was not checked"
                ));
            }
        }
        Ok(())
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
