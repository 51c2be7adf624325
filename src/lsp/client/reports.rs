//! What one server has reported without being asked: its progress, its diagnostics and its edits.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gen_lsp_types as lsp;
use serde_json::Value;

use super::registrations::Pulls;
use super::uri;

/// The most progress tokens, and the most offered edits, that are kept.
const MAX_ITEMS: usize = 1024;
const MAX_FILES_WITH_DIAGNOSTICS: usize = 50_000;
/// A server may ask for a progress token and never use it.
const UNUSED_TOKEN_LIFE: Duration = Duration::from_secs(5);
const CARGO_CHECK: &str = "rust-analyzer/flycheck";
/// The token of clangd's indexing, which only answers that span files must wait for.
const CLANGD_INDEX: &str = "backgroundIndexProgress";

/// How much of the workspace a query depends on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    File,
    Workspace,
}

/// How this server shows that it is ready.
#[derive(Default)]
enum ReadySignal {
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

pub(crate) struct Push {
    pub(crate) version: Option<i32>,
    pub(crate) at: Instant,
    /// Not yet decoded, so that a malformed one can be reported to whoever asks for them.
    pub(crate) diagnostics: Value,
}

#[derive(Default)]
pub(crate) struct ServerReports {
    signal: ReadySignal,
    work: BTreeMap<String, Work>,
    /// When any progress last began or ended.
    pub(crate) last_progress: Option<Instant>,
    /// How often the server has said that it is loading.
    pub(crate) reloads: u64,
    pub(crate) checks_begun: u64,
    /// What the server finds wrong with the workspace, and whether that is fatal.
    pub(crate) problem: Option<(String, bool)>,
    pub(crate) pushes: HashMap<PathBuf, Push>,
    pub(crate) pushes_have_versions: bool,
    pub(crate) pulls: Pulls,
    /// `Some` while a rename waits for its answer, and takes the server's `applyEdit` too.
    pub(crate) offered_edits: Option<Vec<lsp::WorkspaceEdit>>,
}

impl ServerReports {
    /// What the server is busy with that would make an answer incomplete.
    pub(crate) fn busy(&self, scope: Scope) -> Option<String> {
        match self.signal {
            ReadySignal::Status { quiescent } => {
                (!quiescent).then(|| "loading the workspace".to_owned())
            }
            ReadySignal::Listing { done } => {
                (!done).then(|| "listing the project's files".to_owned())
            }
            ReadySignal::Progress => {
                self.working(|token| scope == Scope::Workspace || token != CLANGD_INDEX)
            }
        }
    }

    pub(crate) fn checking(&self) -> Option<String> {
        self.working(|token| token.starts_with(CARGO_CHECK))
    }

    pub(crate) fn working(&self, counts: impl Fn(&str) -> bool) -> Option<String> {
        self.work.iter().filter(|(token, _)| counts(token)).find_map(|(_, work)| {
            let fresh = work.announced.elapsed() < UNUSED_TOKEN_LIFE;
            let title = work.title.as_ref().map(|title| format!("busy with {title:?}"));
            title.or(fresh.then(|| "about to begin some work".to_owned()))
        })
    }

    /// Whether the server says outright when it is ready.
    pub(crate) fn has_ready_signal(&self) -> bool {
        !matches!(self.signal, ReadySignal::Progress)
    }

    pub(crate) fn reports_status(&self) -> bool {
        matches!(self.signal, ReadySignal::Status { .. })
    }

    pub(crate) fn expect_status(&mut self) {
        if !self.reports_status() {
            self.signal = ReadySignal::Status { quiescent: false };
        }
    }

    pub(crate) fn status(&mut self, status: &Value) {
        let quiescent = status["quiescent"] != false;
        self.signal = ReadySignal::Status { quiescent };
        self.reloads += u64::from(!quiescent);
        let message = status["message"].as_str().filter(|_| status["health"] != "ok");
        self.problem = message.map(|text| (text.trim().to_owned(), status["health"] == "error"));
    }

    pub(crate) fn log(&mut self, line: &str) {
        let listed = line.starts_with("No source files found")
            || line.starts_with("Found ") && line.contains(" source file");
        if line.contains("yright language server") && line.ends_with("starting") {
            self.signal = ReadySignal::Listing { done: false };
        } else if let ReadySignal::Listing { done } = &mut self.signal {
            *done |= listed;
        }
    }

    pub(crate) fn announce(&mut self, token: &Value) {
        let alive = |work: &Work| work.announced.elapsed() < UNUSED_TOKEN_LIFE;
        self.work.retain(|_, work| work.title.is_some() || alive(work));
        if self.work.len() < MAX_ITEMS {
            self.work.entry(key(token)).or_insert(Work { title: None, announced: Instant::now() });
        }
    }

    pub(crate) fn progress(&mut self, token: &Value, report: &Value) {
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
    pub(crate) fn push(&mut self, mut push: Value, is_open: impl Fn(&Path) -> bool) {
        let Some(path) = push["uri"].as_str().and_then(|it| uri::to_path(&it)) else { return };
        let version = push["version"].as_i64().and_then(|it| it.try_into().ok());
        let diagnostics = push["diagnostics"].take();
        self.pushes_have_versions |= version.is_some();
        self.pushes.remove(&path);
        let room = self.pushes.len() < MAX_FILES_WITH_DIAGNOSTICS;
        if is_open(&path) || room && diagnostics.get(0).is_some() {
            self.pushes.insert(path, Push { version, at: Instant::now(), diagnostics });
        }
    }

    /// Returns whether a rename will apply it.
    pub(crate) fn offer(&mut self, edit: lsp::WorkspaceEdit) -> bool {
        let edits = self.offered_edits.as_mut().filter(|edits| edits.len() < MAX_ITEMS);
        edits.map(|edits| edits.push(edit)).is_some()
    }
}

fn key(token: &Value) -> String {
    token.as_str().map_or_else(|| token.to_string(), str::to_owned)
}
