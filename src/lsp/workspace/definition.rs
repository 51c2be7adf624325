//! What is known about one kind of server, and where its workspaces begin.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::files::{first_line, holds};

/// One `[servers.ID]` table. This is a stored format: `docs/lsp-servers.md` describes every key.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Definition {
    #[serde(skip)]
    pub(crate) id: String,
    /// Whether it is from `more_servers.toml`, and so was not asked for by the user or by a release
    /// that had only `servers.toml`.
    #[serde(skip)]
    pub(crate) is_extra: bool,
    #[serde(deserialize_with = "words")]
    pub(crate) command: Vec<OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) extensions: BTreeMap<String, String>,
    pub(crate) file_names: BTreeMap<String, String>,
    pub(crate) interpreters: BTreeMap<String, String>,
    pub(crate) related_extensions: Vec<String>,
    pub(crate) root_markers: Vec<String>,
    pub(crate) workspace_markers: BTreeMap<String, String>,
    pub(crate) index_markers: Vec<String>,
    pub(crate) config_files: Vec<String>,
    pub(crate) initialization_options: Map<String, Value>,
    pub(crate) settings: Map<String, Value>,
    pub(crate) skip_tools: Vec<String>,
    pub(crate) skip_file_events: bool,
    pub(crate) install_hint: Option<String>,
    pub(crate) priority: i32,
    pub(crate) warm_up_ms: Option<u32>,
    pub(crate) disabled: bool,
}

/// Serde's own form of an `OsString` is not text.
fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<OsString>, D::Error> {
    Ok(Vec::<String>::deserialize(from)?.into_iter().map(Into::into).collect())
}

impl Definition {
    pub(crate) fn program(&self) -> &OsStr {
        self.command.first().map(OsString::as_os_str).unwrap_or_default()
    }

    /// The LSP language id of a file that this server handles.
    pub(crate) fn language(&self, file: &Path) -> Option<&str> {
        let name = file.file_name()?.to_str()?;
        let by_extension = || match file.extension() {
            Some(extension) => self.extensions.get(extension.to_str()?),
            // People list a Dockerfile or a Makefile there. A script called `go` or `R` is neither.
            None if name.len() > 1 && name.starts_with(char::is_uppercase) => {
                self.extensions.get(name)
            }
            None => None,
        };
        let by_interpreter = || {
            let is_script = file.extension().is_none() && !self.interpreters.is_empty();
            self.interpreters.get(interpreter(&is_script.then(|| first_line(file))??)?)
        };
        self.file_names.get(name).or_else(by_extension).or_else(by_interpreter).map(String::as_str)
    }

    /// Whether code in this file can use the server's symbols, though the server cannot read it.
    pub(crate) fn is_related(&self, file: &Path) -> bool {
        self.related_extensions.iter().any(|it| file.extension() == Some(it.as_ref()))
    }

    /// Whether a change to `file` changes how the whole project is read.
    pub(crate) fn is_configured_by(&self, file: &Path) -> bool {
        let lists = [&self.root_markers, &self.index_markers, &self.config_files];
        let mut names = lists.into_iter().flatten().chain(self.workspace_markers.keys());
        names.any(|name| file.ends_with(name))
    }

    /// Whether the server finds the files around this one by itself, or knows only open ones.
    pub(crate) fn indexes(&self, file: &Path, root: &Path) -> bool {
        let mut places = file.ancestors().take_while(|it| it.starts_with(root)).chain([root]);
        self.index_markers.is_empty()
            || places.any(|at| self.index_markers.iter().any(|name| at.join(name).exists()))
    }

    /// The nearest directory with a root marker. No search leaves a repository.
    pub(crate) fn project<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        upwards(directory).find(|at| self.root_markers.iter().any(|name| at.join(name).exists()))
    }

    /// The root that the files in and above `directory` point to.
    pub(crate) fn root(&self, directory: &Path) -> Option<PathBuf> {
        let is_workspace = |at: &&Path| {
            self.workspace_markers.iter().any(|(name, text)| holds(&at.join(name), text))
        };
        let project = self.project(directory);
        let workspace = project.and_then(|at| upwards(at).find(is_workspace));
        workspace.or(project).or(repository(directory)).map(Path::to_owned)
    }
}

pub(super) fn repository(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|above| above.join(".git").exists())
}

fn upwards(directory: &Path) -> impl Iterator<Item = &Path> {
    let top = repository(directory);
    directory.ancestors().take_while(move |above| top.is_none_or(|top| above.starts_with(top)))
}

/// The program that a `#!` line runs, without its directory and its version.
fn interpreter(line: &str) -> Option<&str> {
    let words = line.trim_start_matches('\u{feff}').strip_prefix("#!")?.split_whitespace();
    let mut names = words.filter(|it| !it.starts_with('-') && !it.contains('='));
    let name = names.find_map(|it| it.rsplit('/').next().filter(|name| *name != "env"))?;
    Some(name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}
