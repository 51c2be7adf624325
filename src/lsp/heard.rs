//! What one server has said unasked: its progress, its diagnostics and its edits.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gen_lsp_types::{self as lsp, PublishDiagnosticsParams};
use serde_json::Value;

use super::registrations::Pulls;
use super::uri;

/// For each kind of thing that a server can pile up here, apart from diagnostics.
const MAX_ITEMS: usize = 1024;
const MAX_FILES_WITH_DIAGNOSTICS: usize = 50_000;
/// A server may ask for a progress token and never use it.
const ANNOUNCEMENT_LIFE: Duration = Duration::from_secs(5);
const CARGO_CHECK: &str = "rust-analyzer/flycheck";
/// clangd understands a file without this. Only answers that span files need it.
const CLANGD_INDEX: &str = "backgroundIndexProgress";

/// How much of the workspace a query depends on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    File,
    Workspace,
}

/// How this server shows that it is ready.
#[derive(Default)]
enum Sign {
    /// No work is in progress.
    #[default]
    Progress,
    /// rust-analyzer's `experimental/serverStatus`.
    Status { quiescent: bool },
    /// pyright lists the project's files on a timer, and tells only its log when it has.
    Listing { done: bool },
}

struct Work {
    /// `None` until it begins.
    title: Option<String>,
    announced: Instant,
}

pub(super) struct Push {
    pub(super) version: Option<i32>,
    pub(super) at: Instant,
    pub(super) diagnostics: Vec<lsp::Diagnostic>,
}

#[derive(Default)]
pub(super) struct Heard {
    sign: Sign,
    work: BTreeMap<String, Work>,
    /// When any progress last began or ended.
    pub(super) last_progress: Option<Instant>,
    /// How often the server has said that it is loading.
    pub(super) reloads: u64,
    pub(super) checks_begun: u64,
    /// What the server finds wrong with the workspace, and whether that is fatal.
    pub(super) complaint: Option<(String, bool)>,
    pub(super) pushes: HashMap<PathBuf, Push>,
    pub(super) pushes_have_versions: bool,
    pub(super) pulls: Pulls,
    /// `Some` while a rename waits for its answer, and takes the server's `applyEdit` too.
    pub(super) offered_edits: Option<Vec<lsp::WorkspaceEdit>>,
}

impl Heard {
    /// What the server is busy with that would make an answer incomplete.
    pub(super) fn busy(&self, reach: Reach) -> Option<String> {
        match self.sign {
            Sign::Status { quiescent } => (!quiescent).then(|| "loading the workspace".to_owned()),
            Sign::Listing { done } => (!done).then(|| "listing the project's files".to_owned()),
            Sign::Progress => {
                self.working(|token| reach == Reach::Workspace || token != CLANGD_INDEX)
            }
        }
    }

    pub(super) fn checking(&self) -> Option<String> {
        self.working(|token| token.starts_with(CARGO_CHECK))
    }

    pub(super) fn working(&self, counts: impl Fn(&str) -> bool) -> Option<String> {
        self.work.iter().filter(|(token, _)| counts(token)).find_map(|(_, work)| {
            let fresh = work.announced.elapsed() < ANNOUNCEMENT_LIFE;
            let title = work.title.as_ref().map(|title| format!("busy with {title:?}"));
            title.or(fresh.then(|| "about to begin some work".to_owned()))
        })
    }

    /// Whether the server says outright when it is ready.
    pub(super) fn has_sign(&self) -> bool {
        !matches!(self.sign, Sign::Progress)
    }

    pub(super) fn reports_status(&self) -> bool {
        matches!(self.sign, Sign::Status { .. })
    }

    pub(super) fn expect_status(&mut self) {
        if !self.reports_status() {
            self.sign = Sign::Status { quiescent: false };
        }
    }

    pub(super) fn status(&mut self, status: &Value) {
        let quiescent = status["quiescent"] != false;
        self.sign = Sign::Status { quiescent };
        self.reloads += u64::from(!quiescent);
        let message = status["message"].as_str().filter(|_| status["health"] != "ok");
        self.complaint = message.map(|text| (text.trim().to_owned(), status["health"] == "error"));
    }

    pub(super) fn log(&mut self, line: &str) {
        let listed = line.starts_with("No source files found")
            || line.starts_with("Found ") && line.contains(" source file");
        if line.contains("yright language server") && line.ends_with("starting") {
            self.sign = Sign::Listing { done: false };
        } else if let Sign::Listing { done } = &mut self.sign {
            *done |= listed;
        }
    }

    pub(super) fn announce(&mut self, token: &Value) {
        let alive = |work: &Work| work.announced.elapsed() < ANNOUNCEMENT_LIFE;
        self.work.retain(|_, work| work.title.is_some() || alive(work));
        if self.work.len() < MAX_ITEMS {
            self.work.entry(key(token)).or_insert(Work { title: None, announced: Instant::now() });
        }
    }

    pub(super) fn progress(&mut self, token: &Value, report: &Value) {
        let (token, now) = (key(token), Instant::now());
        match report["kind"].as_str() {
            Some("begin") if self.work.len() < MAX_ITEMS => {
                self.checks_begun += u64::from(token.starts_with(CARGO_CHECK));
                let title = report["title"].as_str().unwrap_or_default().chars().take(80).collect();
                self.work.insert(token, Work { title: Some(title), announced: now });
            }
            Some("end") => _ = self.work.remove(&token),
            _ => return,
        }
        self.last_progress = Some(now);
    }

    /// `is_open` files are always kept, since a call may be waiting for them.
    pub(super) fn push(&mut self, push: PublishDiagnosticsParams, is_open: impl Fn(&Path) -> bool) {
        let PublishDiagnosticsParams { uri, version, diagnostics } = push;
        let Some(path) = uri::to_path(&uri) else { return };
        self.pushes_have_versions |= version.is_some();
        self.pushes.remove(&path);
        let room = self.pushes.len() < MAX_FILES_WITH_DIAGNOSTICS;
        if is_open(&path) || room && !diagnostics.is_empty() {
            self.pushes.insert(path, Push { version, at: Instant::now(), diagnostics });
        }
    }

    /// Returns whether a rename will apply it.
    pub(super) fn offer(&mut self, edit: lsp::WorkspaceEdit) -> bool {
        let edits = self.offered_edits.as_mut().filter(|edits| edits.len() < MAX_ITEMS);
        edits.map(|edits| edits.push(edit)).is_some()
    }
}

fn key(token: &Value) -> String {
    token.as_str().map_or_else(|| token.to_string(), str::to_owned)
}
