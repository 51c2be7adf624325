//! The tools' results as plain text: one thing a line, starting `path:line:column`.

use std::env;
use std::fmt::Debug;
use std::path::Path;

use steadfast::lsp::{
    Diagnostic, Edited, Listing, Location, Name, Replacement, ServerStatus, Symbol,
};

pub trait Lines {
    fn lines(&self) -> Vec<String>;

    /// What goes to stderr.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

impl<T: Lines> Lines for Listing<T> {
    fn lines(&self) -> Vec<String> {
        self.items.iter().flat_map(T::lines).collect()
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}

fn short(path: &Path) -> String {
    let relative = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).display().to_string()
}

fn place(at: &Location) -> String {
    format!("{}:{}:{}", short(&at.file_path), at.line, u64::from(at.character) + 1)
}

fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl Lines for Location {
    fn lines(&self) -> Vec<String> {
        vec![place(self)]
    }
}

impl Lines for Diagnostic {
    fn lines(&self) -> Vec<String> {
        let message = self.message.split_whitespace().collect::<Vec<_>>().join(" ");
        let code = self.code.as_ref().map(|code| format!(" [{code}]")).unwrap_or_default();
        vec![format!("{}: {}: {message}{code}", place(&self.location), word(self.severity))]
    }
}

impl Lines for Symbol {
    fn lines(&self) -> Vec<String> {
        let within = self.container.as_ref().map(|it| format!(" (in {it})")).unwrap_or_default();
        vec![format!("{}: {} {}{within}", place(&self.location), self.kind, self.name)]
    }
}

impl Lines for Name {
    fn lines(&self) -> Vec<String> {
        vec![format!("{}: {}", place(&self.location), self.name)]
    }
}

impl Lines for Replacement {
    fn lines(&self) -> Vec<String> {
        vec![format!("{}: {}", place(&self.location), self.new_text)]
    }
}

impl Lines for Edited {
    fn lines(&self) -> Vec<String> {
        if self.applied {
            return self.files.iter().map(|file| short(file)).collect();
        }
        self.edits.lines()
    }

    fn notes(&self) -> Vec<String> {
        let summary = match (self.applied, self.files.len()) {
            (_, 0) => Some("nothing to change".to_owned()),
            (false, _) => Some("dry run: nothing was written".to_owned()),
            (true, _) => None,
        };
        self.edits.notes.iter().cloned().chain(summary).collect()
    }
}

impl Lines for ServerStatus {
    fn lines(&self) -> Vec<String> {
        let mut line = self.id.clone();
        if !self.extensions.is_empty() {
            line += &format!(" (.{})", self.extensions.join(" ."));
        }
        line += &match (&self.program, &self.install_hint) {
            (Some(program), _) => format!(": {}", program.display()),
            (None, Some(hint)) => format!(": not installed; {hint}"),
            (None, None) => ": not installed".to_owned(),
        };
        if let Some(decision) = self.decision {
            line += &format!("; installing is {}", word(decision));
        }
        let workspaces = self.workspaces.iter();
        let running = workspaces.map(|it| format!("  {}: {:?}", it.root.display(), it.state));
        [line].into_iter().chain(running).collect()
    }
}
