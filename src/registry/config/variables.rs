//! Variables in values. What one stands for is text, and is not looked at again.

use std::ffi::OsStr;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};

use super::application::Application;
use super::entry::Entry;
use super::error::Flaw;
use super::tree::Field;
use super::{claude, text};
use crate::error::secrets;
use crate::system::HOME;

/// More than a system passes in one argument or variable.
const MAX_VALUE: usize = 1 << 20;

/// VS Code's variables about the open file and the editor.
const OF_THE_EDITOR: [&str; 16] = [
    "file",
    "fileWorkspaceFolder",
    "fileWorkspaceFolderBasename",
    "relativeFile",
    "relativeFileDirname",
    "fileBasename",
    "fileBasenameNoExtension",
    "fileExtname",
    "fileDirname",
    "fileDirnameBasename",
    "lineNumber",
    "columnNumber",
    "selectedText",
    "execPath",
    "execInstallFolder",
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
    /// A variable that is not set, with the words that say so.
    Unset(String),
    /// A variable that the application reads as empty here, with the words that say so.
    Withheld(String),
    /// Not a variable for this application.
    Text,
}

/// What may be a variable, in a longer text.
struct Reference<'a> {
    before: &'a str,
    written: &'a str,
    /// What stands between its braces, or after its `$`.
    inner: &'a str,
    after: &'a str,
}

impl<'a> Reference<'a> {
    fn first(text: &'a str, application: Application) -> Option<Self> {
        let opener = if application == Application::Opencode { "{" } else { "${" };
        // The last opener before a closing brace, so that one inside embedded JSON is found too.
        let mut open = None;
        for (at, character) in text.char_indices() {
            let rest = &text[at..];
            let (start, inner, end) = match (character, open) {
                _ if rest.starts_with(opener) => {
                    open = Some(at);
                    continue;
                }
                ('}', Some(open)) => (open, &text[open + opener.len()..at], at + 1),
                ('$', None) if application == Application::Gemini => {
                    let name =
                        rest[1..].split(|it| !is_name_character(it)).next().unwrap_or_default();
                    (at, name, at + 1 + name.len())
                }
                _ => continue,
            };
            return Some(Self {
                before: &text[..start],
                written: &text[start..end],
                inner,
                after: &text[end..],
            });
        }
        None
    }
}

impl Entry<'_> {
    pub(super) fn expand(&self, field: &Field<'_>) -> Result<Expanded, Flaw> {
        self.expand_with(field, false, &|_| false)
    }

    /// Expands the value of one of the server's variables or headers.
    pub(super) fn expand_setting(&self, field: &Field<'_>) -> Result<Expanded, Flaw> {
        self.expand_with(field, true, &|_| false)
    }

    /// Like `expand`, but an unset `${NAME}` stays as it is if `server_expands` that name.
    pub(super) fn expand_except(
        &self,
        field: &Field<'_>,
        server_expands: impl Fn(&str) -> bool,
    ) -> Result<Expanded, Flaw> {
        self.expand_with(field, false, &server_expands)
    }

    fn expand_with(
        &self,
        field: &Field<'_>,
        is_setting: bool,
        server_expands: &dyn Fn(&str) -> bool,
    ) -> Result<Expanded, Flaw> {
        // Gemini CLI expands these values a second time, by the rules of dotenv.
        let is_dotenv = is_setting && self.application() == Application::Gemini;
        let (mut rest, mut all) = (field.scalar()?, Expanded::default());
        while let Some(reference) = Reference::first(rest, self.application()) {
            let meaning = self.meaning(field, &reference).map_err(|what| field.flaw(what))?;
            let Reference { before, written, inner, after } = reference;
            rest = after;
            if is_dotenv
                && matches!(meaning, Meaning::Unset(_) | Meaning::Text)
                && let Some(before) = before.strip_suffix('\\')
            {
                let text = format!("{before}{written}");
                all.push(field, &text, &text)?;
                continue;
            }
            all.push(field, before, before)?;
            match meaning {
                Meaning::Public(value) => all.push(field, &value, &value),
                Meaning::Path(value) if !all.is_web_address() => all.push(field, &value, &value),
                Meaning::Private(value) | Meaning::Path(value) => match inner.split_once(":-") {
                    Some((name, _)) => all.push(field, &value, &format!("${{{name}}}")),
                    None => all.push(field, &value, written),
                },
                Meaning::Unset(what) if !server_expands(inner) => {
                    let is_kept = self.keeps_unset(is_dotenv).ok_or_else(|| field.flaw(&what))?;
                    let (value, effect) =
                        if is_kept { (written, "stays as written") } else { ("", "is empty") };
                    self.warn(field.flaw(format!("{what}, so it {effect}")));
                    all.push(field, value, value)
                }
                Meaning::Withheld(what) => {
                    self.warn(field.flaw(what));
                    Ok(())
                }
                // Dotenv would replace this too, as in `${NAME:+text}`, so it must not stay.
                Meaning::Text if is_dotenv && !inner.is_empty() && written.ends_with('}') => {
                    Err(field.flaw("only a name, or a name with `:-` and a default, fits in `${}`"))
                }
                Meaning::Unset(_) | Meaning::Text => all.push(field, written, written),
            }?;
        }
        all.push(field, rest, rest)?;
        Ok(all)
    }

    /// Whether the application leaves an unset variable as it is written, or makes it empty.
    /// `None` if that is not known.
    fn keeps_unset(&self, is_dotenv: bool) -> Option<bool> {
        use Application::{ClaudeCode, Cline, Gemini, Kiro, Opencode, Roo, VsCode, Windsurf};
        match self.application() {
            ClaudeCode | Cline | Gemini | Kiro | Roo => Some(!is_dotenv),
            Opencode | VsCode | Windsurf => Some(false),
            _ => None,
        }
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

    /// The value of the variable whose name `field` holds, or why there is none.
    pub(super) fn value_named_by(&self, field: &Field<'_>) -> Result<&str, String> {
        let name = field.text().map_err(|_| "must be the name of a variable")?;
        match self.context.variable(name)?.map(str::trim) {
            Some("") => Err(format!("the variable {name} is empty")),
            Some(value) => Ok(value),
            None => Err(not_set(name)),
        }
    }

    fn meaning(&self, field: &Field<'_>, reference: &Reference<'_>) -> Result<Meaning, String> {
        use Application::*;
        let inner = reference.inner;
        match (self.application(), inner.split_once(':')) {
            (ClaudeDesktop | Codex | Zed, _) => Ok(Meaning::Text),
            (ClaudeCode | Gemini | Kiro | Other, _) if ends_in_open_default(reference.before) => {
                Err("a default cannot hold another variable".into())
            }
            (Gemini, _) => self.gemini(reference),
            (_, Some(("env", name))) if name.contains(':') => {
                Err("an `env:` variable takes a name alone, with no default".into())
            }
            (_, Some(("env", name))) => self.variable(name.trim()),
            (Opencode | Windsurf, Some(("file", path))) => {
                let path = self.context.folder.join(self.context.untilde(path)?);
                Ok(Meaning::Private(text::read_named(&path)?.trim().into()))
            }
            (Roo, _) if inner == "workspaceFolder" => public_path(&self.context.workspace),
            (Cline | Opencode | Roo | Windsurf, _) => Ok(Meaning::Text),
            (VsCode, _) if OF_THE_EDITOR.contains(&inner) => Err(needs_editor(inner)),
            (VsCode, _) if inner == "cwd" => public_path(&self.context.workspace),
            (VsCode, _) => self.editor(field, inner),
            (ClaudeCode | Kiro | Other, _) => match self.editor(field, inner)? {
                Meaning::Text => self.claude(field, inner),
                meaning => Ok(meaning),
            },
        }
    }

    /// `${NAME}` and `${NAME:-default}`.
    fn shell(&self, inner: &str) -> Result<Meaning, String> {
        let (name, default) = inner.split_once(":-").map_or((inner, None), |it| (it.0, Some(it.1)));
        match default {
            _ if !is_name(name) => Ok(Meaning::Text),
            Some(default) if self.context.variable(name)?.is_none() => {
                let is_secret = secrets::names_a_secret(name);
                Ok(if is_secret { Meaning::Private } else { Meaning::Public }(default.into()))
            }
            _ => self.variable(name),
        }
    }

    fn claude(&self, field: &Field<'_>, inner: &str) -> Result<Meaning, String> {
        if let Some(id) = inner.strip_prefix("user_config.") {
            return self.input(field, id);
        }
        let context = self.context;
        // In a plugin these two win over the environment, which may be that of another plugin.
        match (inner.split(":-").next().unwrap_or(inner), &context.plugin, self.shell(inner)?) {
            ("CLAUDE_PLUGIN_ROOT", Some(plugin), _) => public_path(plugin),
            // A plugin need not have a manifest.
            ("CLAUDE_PLUGIN_ROOT", _, Meaning::Unset(_)) => public_path(&context.folder),
            ("CLAUDE_PROJECT_DIR", Some(_), _) | ("CLAUDE_PROJECT_DIR", _, Meaning::Unset(_)) => {
                public_path(&context.workspace)
            }
            ("CLAUDE_PLUGIN_DATA", _, Meaning::Unset(what)) => {
                Err(format!("{what}: set it to the folder for this plugin's data"))
            }
            (.., meaning) => Ok(meaning),
        }
    }

    fn gemini(&self, reference: &Reference<'_>) -> Result<Meaning, String> {
        let is_extension = self.context.is_named("gemini-extension.json");
        // A password such as `pa$WORD` looks like a variable, and must not be quoted.
        let is_bare = !reference.written.ends_with('}');
        let may_be_secret = reference.before.ends_with(|it: char| !" =:/,".contains(it));
        match (reference.inner, self.shell(reference.inner)?) {
            ("extensionPath", _) if is_extension => public_path(&self.context.folder),
            ("workspacePath", _) if is_extension => public_path(&self.context.workspace),
            ("/" | "pathSeparator", _) if is_extension => {
                Ok(Meaning::Public(MAIN_SEPARATOR_STR.into()))
            }
            (name, Meaning::Unset(_)) if is_bare => {
                Ok(Meaning::Unset(not_set(if may_be_secret { "" } else { name })))
            }
            // It takes `${env:KEY}` and `${process.env.KEY}` for variables of those very names.
            (name, Meaning::Text) if name.split(['.', ':']).all(is_name) => self.variable(name),
            (_, meaning) => Ok(meaning),
        }
    }

    /// What Cursor and VS Code have in common.
    fn editor(&self, field: &Field<'_>, inner: &str) -> Result<Meaning, String> {
        let workspace = &self.context.workspace;
        let basename = workspace.file_name().unwrap_or_default();
        let value = match inner.split_once(':').map_or((inner, None), |it| (it.0, Some(it.1))) {
            ("userHome", None) => OsStr::new(self.context.required(HOME)?),
            ("workspaceFolder" | "workspaceRoot", None) => workspace.as_os_str(),
            ("workspaceFolder", Some(name)) if basename == name => workspace.as_os_str(),
            ("workspaceFolderBasename" | "workspaceRootFolderName", None) => basename,
            ("pathSeparator" | "/", None) => OsStr::new(MAIN_SEPARATOR_STR),
            ("input", Some(id)) => return self.input(field, id),
            ("workspaceFolder" | "config" | "command" | "extensionInstallFolder", Some(_)) => {
                return Err(needs_editor(inner));
            }
            _ => return Ok(Meaning::Text),
        };
        public_path(value)
    }

    fn variable(&self, name: &str) -> Result<Meaning, String> {
        let is_withheld = self.application() == Application::ClaudeCode
            && claude::NEVER_SENT.iter().any(|it| it.eq_ignore_ascii_case(name))
            && self.is_remote();
        Ok(match self.context.variable(name)? {
            _ if is_withheld => Meaning::Withheld(format!(
                "Claude Code sends {name} to no server, so it is empty: use a copy of another name"
            )),
            None => Meaning::Unset(format!("the variable {name} is not set")),
            Some(value) if !secrets::is_harmless(name, value) => Meaning::Private(value.into()),
            Some(value) if secrets::is_path(value) => Meaning::Path(value.into()),
            Some(value) => Meaning::Public(value.into()),
        })
    }

    fn input(&self, field: &Field<'_>, id: &str) -> Result<Meaning, String> {
        if let Some(value) = self.context.inputs.get(id) {
            return Ok(Meaning::Private(value.clone()));
        }
        let inputs = self.section.parent.items_of("inputs").unwrap_or_default();
        let input =
            inputs.iter().find(|it| it.read("id", Field::text).is_ok_and(|it| it == Some(id)));
        match input.map(|input| input.read("default", Field::scalar)) {
            Some(Ok(Some(default))) if !default.is_empty() => {
                // Someone who gives other inputs may have misspelled this one.
                if !self.context.inputs.is_empty() {
                    self.warn(
                        field
                            .flaw(format!("the input {id:?} was not given, so it has its default")),
                    );
                }
                Ok(Meaning::Private(default.into()))
            }
            _ => Err(format!(
                "nobody can answer a prompt: give the input {id:?} a value, as with --input"
            )),
        }
    }
}

/// For a name that may be a secret which was pasted in its place. Only one in capitals is quoted.
pub(super) fn not_set(name: &str) -> String {
    match is_name(name) && name == name.to_uppercase() {
        true => format!("the variable {name} is not set"),
        false => "it holds the name of a variable that is not set".into(),
    }
}

fn public_path(path: impl AsRef<Path>) -> Result<Meaning, String> {
    Ok(Meaning::Public(path.as_ref().to_str().ok_or("the workspace's path is not UTF-8")?.into()))
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn ends_in_open_default(text: &str) -> bool {
    let open = text.rsplit_once("${").and_then(|(_, open)| open.split_once(":-"));
    open.is_some_and(|(name, _)| is_name(name))
}

fn needs_editor(inner: &str) -> String {
    format!("only the editor knows ${{{inner}}}")
}
