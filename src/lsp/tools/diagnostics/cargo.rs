//! rust-analyzer finds some errors itself, and leaves the rest to `cargo check`.

use std::path::PathBuf;

use serde_json::Value;

use crate::Request;
use crate::lsp::client::{Scope, ServerReports};
use crate::lsp::workspace::{REACTION_TIME, ToolCall};
use crate::protocol::Fault;

impl ToolCall<'_, '_> {
    /// The compiler stops at errors, and then says nothing about the crates that come later.
    pub(super) fn errors_elsewhere(&self, files: &[PathBuf]) -> Option<String> {
        let reports = self.runs_cargo().then(|| self.server.reports.lock())?;
        let has_error =
            |all: &Value| all.as_array().into_iter().flatten().any(|it| it["severity"] == 1);
        let broken = reports.pushes.iter().filter(|(_, push)| has_error(&push.diagnostics));
        let other = broken.map(|(file, _)| file).filter(|file| !files.contains(file)).min()?;
        Some(format!("cargo check stopped at errors in {}", other.display()))
    }

    pub(super) fn runs_cargo(&self) -> bool {
        let initial = self.launch.definition.initialization_options.get("checkOnSave");
        self.server.is_rust_analyzer()
            && self.lsp.setting("rust-analyzer.checkOnSave") != false
            && initial != Some(&Value::Bool(false))
    }

    /// The compiler's errors come only by push, and only after a check of the files on disk.
    /// Only cargo knows whether a dependency outside the root has changed, so it always runs.
    pub(super) fn cargo_check(&mut self) -> Result<(), Fault> {
        // A new check cancels a running one, whose end would look like the end of ours.
        self.await_reports(ServerReports::checking)?;
        self.ping()?;
        let begun = self.server.reports.lock().checks_begun;
        self.notify(&Request::new("rust-analyzer/runFlycheck").param("textDocument", ()))?;
        let starting = || "starting cargo check".to_owned();
        self.await_reports(|reports| (reports.checks_begun == begun).then(starting))?;
        // A reload clears the errors and checks again, a moment later.
        self.await_reports(|reports| {
            let recent = reports.last_progress.is_some_and(|at| at.elapsed() < REACTION_TIME);
            let busy = reports.checking().or_else(|| reports.busy(Scope::File));
            busy.or(recent.then(|| "finishing cargo check".to_owned()))
        })?;
        self.ping()?;
        self.await_reports(ServerReports::checking)
    }
}
