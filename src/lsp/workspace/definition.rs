//! What is known about one kind of server, and where its workspaces begin.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::files::read_bytes;

/// One `[servers.ID]` table. This is a stored format: `docs/lsp.md` describes every key.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Definition {
    #[serde(skip)]
    pub(crate) id: String,
    #[serde(deserialize_with = "words")]
    pub(crate) command: Vec<OsString>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) extensions: BTreeMap<String, String>,
    pub(crate) root_markers: Vec<String>,
    pub(crate) workspace_markers: BTreeMap<String, String>,
    pub(crate) index_markers: Vec<String>,
    pub(crate) config_files: Vec<String>,
    pub(crate) initialization_options: Map<String, Value>,
    pub(crate) settings: Map<String, Value>,
    pub(crate) skip_tools: Vec<String>,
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
        let extension = file.extension()?.to_str()?;
        self.extensions.get(extension).map(String::as_str)
    }

    /// Whether a change to `file` changes how the whole project is read.
    pub(crate) fn is_configured_by(&self, file: &Path) -> bool {
        let lists = [&self.root_markers, &self.index_markers, &self.config_files];
        let mut names = lists.into_iter().flatten().chain(self.workspace_markers.keys());
        names.any(|name| file.ends_with(name))
    }

    /// Whether the server finds files by itself, or knows only those that are open.
    pub(crate) fn indexes(&self, root: &Path) -> bool {
        self.index_markers.is_empty() || self.index_markers.iter().any(|m| root.join(m).exists())
    }

    /// The root that the files in and above `directory` point to. No search leaves a repository.
    pub(crate) fn root(&self, directory: &Path) -> Option<PathBuf> {
        let repository = directory.ancestors().find(|above| above.join(".git").exists());
        let inside = |above: &&Path| repository.is_none_or(|top| above.starts_with(top));
        let is_project = |at: &&Path| self.root_markers.iter().any(|name| at.join(name).exists());
        let is_workspace = |at: &&Path| {
            self.workspace_markers.iter().any(|(name, text)| {
                let holds = |bytes: Vec<u8>| memchr::memmem::find(&bytes, text.as_bytes());
                read_bytes(&at.join(name)).ok().and_then(holds).is_some()
            })
        };
        let project = directory.ancestors().take_while(inside).find(is_project);
        let workspace = project.and_then(|at| at.ancestors().take_while(inside).find(is_workspace));
        workspace.or(project).or(repository).map(Path::to_owned)
    }
}
