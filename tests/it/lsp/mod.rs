//! The language-server tools against `mock_server.py`, which needs `python3`.

mod api;
mod client;
#[cfg(feature = "cli")]
mod command;
mod config;
mod edits;
mod format;
mod navigate;
pub mod project;
mod recovery;
mod serve;
mod specification;
mod stored;
mod whole;

use std::fs;

use serde_json::{Value, json};
use steadfast::lsp::{FindReferencesRequest, Pool, Position, RenameRequest};
use steadfast::{Delivery, Error, ErrorKind};

use project::Project;

const MOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/lsp/mock_server.py");
const TEXT: &str = "old  😀 old\nbad\n";
pub const REFERENCES: &str = "textDocument/references";
pub const RENAME: &str = "textDocument/rename";

impl Project {
    /// Two `.w` files, and the mock as their server.
    pub fn mocked(script: Value) -> Self {
        let project = Self::new(&[("a.w", TEXT), ("b.w", "old\n"), ("w.conf", "")]);
        project.script(script);
        project.configure_mock("");
        project
    }

    fn script(&self, script: Value) {
        fs::write(self.home.join("script.json"), script.to_string()).unwrap();
    }

    fn configure_mock(&self, more: &str) {
        let command = json!(["python3", MOCK, self.home]);
        self.configure(&format!(
            "[servers.mock]\ncommand = {command}\nextensions.w = 'words'\n\
             root_markers = ['w.conf']\nwarm_up_ms = 0\n{more}"
        ));
    }

    fn pool(&self) -> Pool {
        self.builder().build()
    }

    fn journal(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.home.join("journal")).unwrap_or_default();
        text.lines().map_while(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn received(&self, method: &str) -> Vec<Value> {
        self.journal().into_iter().filter(|message| message["method"] == method).collect()
    }

    fn uri(&self, name: &str) -> String {
        let path = self.root.join(name);
        format!("file://{}", path.to_str().unwrap().replace(' ', "%20").replace('#', "%23"))
    }
}

fn start() -> Position {
    Position::new("a.w", 1, 0)
}

pub fn references() -> FindReferencesRequest {
    FindReferencesRequest::new(start())
}

pub fn rename() -> RenameRequest {
    RenameRequest::new(start(), "newer")
}

#[track_caller]
fn assert_error(error: Error, kind: ErrorKind, delivery: Delivery, says: &str) {
    assert_eq!((error.kind(), error.delivery()), (kind, delivery), "{error}");
    assert!(error.to_string().contains(says), "{error}");
}
