//! How a file is indented, and how its `.editorconfig` wants it to be.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use ec4rs::property::{FinalNewline, IndentSize, IndentStyle, TabWidth, TrimTrailingWs};
use serde_json::{Value, json};

use crate::lsp::caused;
use crate::protocol::Fault;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Indentation {
    Tabs,
    Spaces(usize),
}

impl Indentation {
    /// By the most common step from one line to the next. `None` if no line is indented.
    pub(super) fn of(text: &str) -> Option<Self> {
        let (mut steps, mut tabs, mut last) = (BTreeMap::<usize, usize>::new(), 0, (0, 0));
        // A line of a block comment stands one space in.
        for line in text.lines().filter(|it| !it.trim().is_empty() && !it.trim().starts_with('*')) {
            let depth = |of| line.len() - line.trim_start_matches(of).len();
            let now = (depth('\t'), depth(' '));
            tabs += usize::from(now.0 > last.0);
            if now.1 > last.1 + 1 {
                *steps.entry(now.1 - last.1).or_default() += 1;
            }
            last = now;
        }
        match steps.into_iter().rev().max_by_key(|(_, count)| *count) {
            Some((size, count)) if count >= tabs => Some(Self::Spaces(size)),
            _ => (tabs > 0).then_some(Self::Tabs),
        }
    }
}

impl fmt::Display for Indentation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tabs => f.write_str("tabs"),
            Self::Spaces(size) => write!(f, "{size} spaces"),
        }
    }
}

pub(super) struct EditorConfig(ec4rs::Properties);

impl EditorConfig {
    pub(super) fn of(file: &Path) -> Result<Self, Fault> {
        let mut found =
            ec4rs::properties_of(file).map_err(|it| caused("cannot read .editorconfig", it))?;
        found.use_fallbacks();
        Ok(Self(found))
    }

    fn size(&self) -> Option<usize> {
        match (self.0.get(), self.0.get()) {
            (Ok(IndentSize::Value(size)), _) | (_, Ok(TabWidth::Value(size))) => Some(size),
            _ => None,
        }
    }

    /// What it leaves open is as `text` has it, or else four spaces.
    pub(super) fn indentation(&self, text: &str) -> Indentation {
        match (self.0.get(), Indentation::of(text)) {
            (Ok(IndentStyle::Tabs), _) | (Err(_), Some(Indentation::Tabs)) => Indentation::Tabs,
            (_, Some(Indentation::Spaces(size))) => {
                Indentation::Spaces(self.size().unwrap_or(size))
            }
            _ => Indentation::Spaces(self.size().unwrap_or(4)),
        }
    }

    pub(super) fn allows(&self, text: &str) -> bool {
        Indentation::of(text).is_none_or(|it| it == self.indentation(text))
    }

    /// LSP's `FormattingOptions`.
    pub(super) fn options(&self, text: &str) -> Value {
        let mut options = match self.indentation(text) {
            Indentation::Tabs => {
                json!({ "insertSpaces": false, "tabSize": self.size().unwrap_or(4) })
            }
            Indentation::Spaces(size) => json!({ "insertSpaces": true, "tabSize": size }),
        };
        if let Ok(TrimTrailingWs::Value(trim)) = self.0.get() {
            options["trimTrailingWhitespace"] = trim.into();
        }
        if let Ok(FinalNewline::Value(insert)) = self.0.get() {
            options["insertFinalNewline"] = insert.into();
        }
        options
    }
}
