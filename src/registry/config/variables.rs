//! Variables in values. What one stands for is text, and is not looked at again.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::entry::Entry;
use super::error::Flaw;
use super::format::Format;
use super::text;
use super::tree::Field;
use crate::error::secrets;
use crate::system::HOME;

/// More than a system passes in one argument or variable.
const MAX_VALUE: usize = 1 << 20;

/// VS Code's variables about the open file and the editor.
const OF_THE_EDITOR: [&str; 15] = [
    "file",
    "fileWorkspaceFolder",
    "relativeFile",
    "relativeFileDirname",
    "fileBasename",
    "fileBasenameNoExtension",
    "fileExtname",
    "fileDirname",
    "fileDirnameBasename",
    "cwd",
    "lineNumber",
    "columnNumber",
    "selectedText",
    "execPath",
    "defaultBuildTask",
];

#[derive(Default)]
pub(super) struct Expanded {
    pub(super) value: String,
    /// The same, but with variables that may hold a secret left as they are written.
    pub(super) shown: String,
}

impl Expanded {
    fn push(&mut self, field: &Field<'_>, value: &str, shown: &str) -> Result<(), Flaw> {
        self.value.push_str(value);
        self.shown.push_str(shown);
        match self.value.len() {
            _ if value.contains('\0') => Err(field.flaw("holds a NUL character")),
            ..=MAX_VALUE => Ok(()),
            _ => Err(field.flaw(format!("is longer than {} MiB", MAX_VALUE >> 20))),
        }
    }

    fn is_web_address(&self) -> bool {
        self.value.trim_start().get(..8).is_some_and(|start| {
            ["http://", "https://"].iter().any(|it| start.to_ascii_lowercase().starts_with(it))
        })
    }
}

enum Meaning {
    Public(String),
    Private(String),
    /// Shown, except inside a web address, where the path is sometimes the credential.
    Path(String),
    /// Not a variable in this format.
    Text,
}

impl Entry<'_> {
    pub(super) fn expand(&self, field: &Field<'_>) -> Result<Expanded, Flaw> {
        self.expand_except(field, |_| false)
    }

    /// Like `expand`, but an unset `${NAME}` stays as it is if `server_expands` that name.
    pub(super) fn expand_except(
        &self,
        field: &Field<'_>,
        server_expands: impl Fn(&str) -> bool,
    ) -> Result<Expanded, Flaw> {
        let mut rest = field.scalar()?;
        let opener = if self.section.format == Format::Opencode { "{" } else { "${" };
        let mut all = Expanded::default();
        // Looking from each closing brace backwards finds a variable inside embedded JSON too.
        while let Some(end) = rest.find('}') {
            let (piece, after) = rest.split_at(end + 1);
            rest = after;
            let Some((before, inner)) = piece[..end].rsplit_once(opener) else {
                all.push(field, piece, piece)?;
                continue;
            };
            let written = &piece[before.len()..];
            let meaning = self.meaning(before, inner, &server_expands);
            all.push(field, before, before)?;
            match meaning.map_err(|what| field.flaw(what))? {
                Meaning::Public(value) => all.push(field, &value, &value),
                Meaning::Path(value) if !all.is_web_address() => all.push(field, &value, &value),
                Meaning::Private(value) | Meaning::Path(value) => match inner.split_once(":-") {
                    Some((name, _)) => all.push(field, &value, &format!("${{{name}}}")),
                    None => all.push(field, &value, written),
                },
                Meaning::Text => all.push(field, written, written),
            }?;
        }
        all.push(field, rest, rest)?;
        Ok(all)
    }

    pub(super) fn path(&self, field: &Field<'_>) -> Result<Expanded, Flaw> {
        self.untilde(field, self.expand(field)?)
    }

    pub(super) fn in_workspace(&self, path: &Expanded) -> PathBuf {
        self.context.workspace.join(&path.value).components().collect()
    }

    pub(super) fn untilde(&self, field: &Field<'_>, text: Expanded) -> Result<Expanded, Flaw> {
        let untilde = |text: &str| self.context.untilde(text).map_err(|what| field.flaw(what));
        Ok(Expanded { value: untilde(&text.value)?, shown: untilde(&text.shown)? })
    }

    pub(super) fn value_named_by(&self, field: &Field<'_>) -> Result<&str, Flaw> {
        let name = field.text()?;
        match self.context.required(name).map(str::trim) {
            Ok("") => Err(field.flaw(format!("the variable {name} is empty"))),
            Ok(value) => Ok(value),
            Err(what) if is_name(name) && name == name.to_uppercase() => Err(field.flaw(what)),
            // The secret itself is often pasted here.
            Err(_) => Err(field.flaw("must be the name of a variable that is set")),
        }
    }

    fn meaning(
        &self,
        before: &str,
        inner: &str,
        server_expands: impl Fn(&str) -> bool,
    ) -> Result<Meaning, String> {
        match (self.section.format, inner.split_once(':')) {
            (Format::ClaudeDesktop | Format::Codex, _) => Ok(Meaning::Text),
            (Format::ClaudeCodeOrCursor, _) if ends_in_open_default(before) => {
                Err("a default cannot hold another variable".into())
            }
            (_, Some(("env", name))) => self.variable(name),
            (Format::Opencode, Some(("file", path))) => {
                let path = self.context.folder.join(self.context.untilde(path)?);
                Ok(Meaning::Private(text::read_named(&path)?.trim().into()))
            }
            (Format::Opencode, _) => Ok(Meaning::Text),
            (Format::ClaudeCodeOrCursor, _) => match self.editor(inner)? {
                Meaning::Text => self.claude(inner, server_expands),
                meaning => Ok(meaning),
            },
            (Format::VsCode, _) if OF_THE_EDITOR.contains(&inner) => Err(needs_editor(inner)),
            (Format::VsCode, _) => self.editor(inner),
        }
    }

    /// `${NAME}` and `${NAME:-default}`.
    fn claude(
        &self,
        inner: &str,
        server_expands: impl Fn(&str) -> bool,
    ) -> Result<Meaning, String> {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
        if !is_name(name) {
            return Ok(Meaning::Text);
        }
        match (self.context.variable(name)?, default) {
            (None, Some(default)) if secrets::names_a_secret(name) => {
                Ok(Meaning::Private(default.into()))
            }
            (None, Some(default)) => Ok(Meaning::Public(default.into())),
            (None, None) if server_expands(name) => Ok(Meaning::Text),
            _ => self.variable(name),
        }
    }

    /// What Cursor and VS Code have in common.
    fn editor(&self, inner: &str) -> Result<Meaning, String> {
        let workspace = &self.context.workspace;
        let basename = workspace.file_name().unwrap_or_default();
        let value = match inner.split_once(':').map_or((inner, None), |it| (it.0, Some(it.1))) {
            ("userHome", None) => OsStr::new(self.context.required(HOME)?),
            ("workspaceFolder" | "workspaceRoot", None) => workspace.as_os_str(),
            ("workspaceFolder", Some(name)) if basename == name => workspace.as_os_str(),
            ("workspaceFolderBasename", None) => basename,
            ("pathSeparator" | "/", None) => OsStr::new(std::path::MAIN_SEPARATOR_STR),
            ("input", Some(id)) => return self.input(id),
            ("workspaceFolder" | "config" | "command", Some(_)) => return Err(needs_editor(inner)),
            _ => return Ok(Meaning::Text),
        };
        Ok(Meaning::Public(value.to_str().ok_or("the workspace's path is not UTF-8")?.into()))
    }

    fn variable(&self, name: &str) -> Result<Meaning, String> {
        if name.contains(':') {
            return Err("an `env:` variable takes a name alone, with no default".into());
        }
        let value = self.context.required(name)?;
        Ok(match secrets::is_harmless(name, value) {
            true if secrets::is_path(value) => Meaning::Path(value.into()),
            true => Meaning::Public(value.into()),
            false => Meaning::Private(value.into()),
        })
    }

    fn input(&self, id: &str) -> Result<Meaning, String> {
        let inputs = self.section.parent.items_of("inputs").unwrap_or_default();
        let input =
            inputs.iter().find(|it| it.read("id", Field::text).is_ok_and(|it| it == Some(id)));
        match input.map(|input| input.read("default", Field::scalar)) {
            Some(Ok(Some(default))) if !default.is_empty() => Ok(Meaning::Private(default.into())),
            _ => Err(format!(
                "the input {id:?} needs a person to answer a prompt: use ${{env:NAME}} instead"
            )),
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

fn ends_in_open_default(text: &str) -> bool {
    let open = text.rsplit_once("${").and_then(|(_, open)| open.split_once(":-"));
    open.is_some_and(|(name, _)| is_name(name))
}

fn needs_editor(inner: &str) -> String {
    format!("only the editor knows ${{{inner}}}")
}
