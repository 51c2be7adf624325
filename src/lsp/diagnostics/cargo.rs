//! rust-analyzer finds some errors itself, and leaves the rest to `cargo check`.

use std::path::PathBuf;

use gen_lsp_types::{self as lsp, DiagnosticSeverity};
use serde_json::Value;

use crate::Request;
use crate::lsp::heard::{Heard, Reach};
use crate::lsp::session::{REACTION_TIME, Session};
use crate::protocol::Fault;

impl Session<'_, '_> {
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

    pub(super) fn runs_cargo(&self) -> bool {
        let initial = self.lsp.launch.definition.initialization_options.get("checkOnSave");
        self.server.is_rust_analyzer()
            && self.lsp.setting("rust-analyzer.checkOnSave") != false
            && initial != Some(&Value::Bool(false))
    }

    /// The compiler's errors come only by push, and only after a check of the files on disk.
    /// Only cargo knows whether a dependency outside the root has changed, so it always runs.
    pub(super) fn cargo_check(&mut self) -> Result<(), Fault> {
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
