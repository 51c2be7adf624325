//! The tools' results as plain text: one thing a line, starting `path:line:column`.

use std::env;
use std::fmt::Debug;
use std::path::Path;

use steadfast::lsp::{
    Call, Diagnostic, Edited, Hover, Listing, Location, Name, Replacement, ServerStatus, Symbol,
};

pub trait Lines {
    /// Without `is_detailed`, the lines have the form that scripts rely on.
    fn lines(&self, is_detailed: bool) -> Vec<String>;

    /// What goes to stderr.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

impl<T: Lines> Lines for Listing<T> {
    fn lines(&self, is_detailed: bool) -> Vec<String> {
        self.items.iter().flat_map(|it| it.lines(is_detailed)).collect()
    }

    fn notes(&self) -> Vec<String> {
        let unresolved =
            self.unresolved.iter().map(|it| format!("unresolved: {}", with_source(it)));
        self.notes.iter().cloned().chain(unresolved).collect()
    }
}

fn short(path: &Path) -> String {
    let relative = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    relative.unwrap_or(path).display().to_string()
}

fn place(at: &Location) -> String {
    format!("{}:{}:{}", short(&at.file_path), at.line, u64::from(at.character) + 1)
}

fn source(at: &Location) -> String {
    at.source_line.as_deref().unwrap_or_default().trim().replace('\t', " ")
}

fn with_source(at: &Location) -> String {
    format!("{}: {}", place(at), source(at))
}

fn word(variant: impl Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

impl Lines for Location {
    fn lines(&self, is_detailed: bool) -> Vec<String> {
        let Some(body) = &self.body else {
            return vec![if is_detailed { with_source(self) } else { place(self) }];
        };
        let line = |(text, line): (&str, u32)| {
            let column = if line == self.line { u64::from(self.character) + 1 } else { 1 };
            format!("{}:{line}:{column}: {}", short(&self.file_path), text.replace('\t', "    "))
        };
        body.text.lines().zip(body.line..).map(line).collect()
    }
}

impl Lines for Hover {
    fn lines(&self, _: bool) -> Vec<String> {
        let lines = self.text.lines().filter(|it| !it.trim().is_empty() && !it.starts_with("```"));
        lines.map(|it| format!("{}: {}", place(&self.location), it.replace('\t', "    "))).collect()
    }
}

impl Lines for Call {
    fn lines(&self, _: bool) -> Vec<String> {
        let (at, Symbol { kind, name, location, .. }) = (&self.location, &self.function);
        vec![format!("{}: {kind} {name} ({}): {}", place(at), place(location), source(at))]
    }
}

impl Lines for Diagnostic {
    fn lines(&self, _: bool) -> Vec<String> {
        let message = self.message.split_whitespace().collect::<Vec<_>>().join(" ");
        let code = self.code.as_ref().map(|code| format!(" [{code}]")).unwrap_or_default();
        vec![format!("{}: {}: {message}{code}", place(&self.location), word(self.severity))]
    }
}

impl Lines for Symbol {
    fn lines(&self, is_detailed: bool) -> Vec<String> {
        let mut line = format!("{}: {} {}", place(&self.location), self.kind, self.name);
        line.extend(self.container.as_ref().map(|it| format!(" (in {it})")));
        let range = self.range.filter(|_| is_detailed);
        line.extend(range.map(|it| format!(", lines {}-{}", it.line, it.end_line)));
        vec![line]
    }
}

impl Lines for Name {
    fn lines(&self, _: bool) -> Vec<String> {
        vec![format!("{}: {}", place(&self.location), self.name)]
    }
}

impl Lines for Replacement {
    fn lines(&self, _: bool) -> Vec<String> {
        vec![format!("{}: {}", place(&self.location), self.new_text)]
    }
}

impl Lines for Edited {
    fn lines(&self, _: bool) -> Vec<String> {
        if self.applied {
            return self.files.iter().map(|file| short(file)).collect();
        }
        self.edits.lines(false)
    }

    fn notes(&self) -> Vec<String> {
        let summary = match (self.applied, self.files.len()) {
            (_, 0) => Some("nothing to change".to_owned()),
            (false, _) => Some("dry run: nothing was written".to_owned()),
            (true, _) => None,
        };
        let old = self.old_name.as_ref().map(|name| format!("the old name is {name}"));
        old.into_iter().chain(self.edits.notes()).chain(summary).collect()
    }
}

impl Lines for ServerStatus {
    fn lines(&self, _: bool) -> Vec<String> {
        let mut line = self.id.clone();
        let extensions = self.extensions.iter().map(|it| format!(".{it}"));
        let files: Vec<_> = extensions.chain(self.file_names.iter().cloned()).collect();
        if !files.is_empty() {
            line += &format!(" ({})", files.join(" "));
        }
        line += &match (&self.program, &self.install_hint) {
            (Some(program), _) => format!(": {}", program.display()),
            (None, Some(hint)) => format!(": not installed; {hint}"),
            (None, None) => ": not installed".to_owned(),
        };
        if let Some(decision) = self.decision {
            line += &format!("; installing is {}", word(decision));
        }
        let running = self.workspaces.iter().map(|it| {
            let line = format!("  {}: {:?}", it.root.display(), it.state);
            match it.differences.join(", ").as_str() {
                "" => line,
                list => format!("{line}; it differs from another in this root by {list}"),
            }
        });
        [line].into_iter().chain(running).collect()
    }
}
