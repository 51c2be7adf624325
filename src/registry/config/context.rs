//! Where a file is, and the environment in which it is read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf, is_separator};

use crate::system::{Environment, HOME, real_path};

/// The folders in which applications keep a project's file.
const PROJECT_FOLDERS: [&str; 9] = [
    ".vscode",
    ".cursor",
    ".codex",
    ".opencode",
    ".gemini",
    ".zed",
    ".windsurf",
    ".roo",
    ".kiro/settings",
];
/// The files that they keep in a project's root.
const PROJECT_FILES: [&str; 3] = [".mcp.json", "opencode.json", "opencode.jsonc"];
/// The folders of a home in which they keep a user's file.
const USER_FOLDERS: [&str; 6] = [
    ".config",
    ".vscode-server",
    ".codeium",
    ".cline",
    "Library/Application Support",
    "AppData/Roaming",
];
/// The files that apply to whichever project is open, wherever they are.
const USER_FILES: [&str; 2] = [".claude.json", "gemini-extension.json"];
pub(super) const PLUGIN_MANIFEST: &str = ".claude-plugin/plugin.json";

pub(super) struct FileContext {
    /// An absolute path.
    pub(super) file: PathBuf,
    /// The folder that holds the file.
    pub(super) folder: PathBuf,
    pub(super) workspace: PathBuf,
    /// Whether an application would find the file as a project's, and run its servers there.
    pub(super) is_project: bool,
    /// The folder of the Claude Code plugin that the file belongs to.
    pub(super) plugin: Option<PathBuf>,
    pub(super) env: Environment,
    /// The values that an application would ask its user for.
    pub(super) inputs: BTreeMap<String, String>,
}

impl FileContext {
    /// `project` stands for the project that is open, where the file's own place does not tell.
    pub(super) fn of(
        file: &Path,
        project: Option<&Path>,
        env: Environment,
        inputs: BTreeMap<String, String>,
    ) -> io::Result<Self> {
        let name = file.file_name().unwrap_or_default();
        let mut folder = std::path::absolute(file)?;
        folder.pop();
        if folder.iter().any(|part| part == "..") {
            folder = real_path(&folder)?;
        }
        let file = folder.join(name);
        let above = PROJECT_FOLDERS.iter().find_map(|it| without_suffix(&folder, it));
        let is_one_of = |names: &[&str]| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        let mut is_project = above.is_some() || is_one_of(&PROJECT_FILES);
        let mut workspace = above.unwrap_or(&folder).to_owned();
        let plugin = without_suffix(&file, ".mcp.json").or(without_suffix(&file, PLUGIN_MANIFEST));
        let plugin = plugin.filter(|it| it.join(PLUGIN_MANIFEST).is_file()).map(Path::to_owned);
        let is_users = is_one_of(&USER_FILES)
            || env.get(HOME).map(Path::new).is_some_and(|home| {
                above == Some(home)
                    || USER_FOLDERS.iter().any(|name| workspace.starts_with(home.join(name)))
            });
        // The `.mcp.json` in a plugin's own repository is that project's too, unless it is installed.
        let is_checkout = is_one_of(&PROJECT_FILES)
            && folder.join(".git").exists()
            && !folder.iter().any(|part| part == ".claude");
        if is_users || (plugin.is_some() && !is_checkout) {
            workspace = project.map_or_else(std::env::current_dir, real_path)?;
            is_project = project.is_some();
        }
        Ok(Self { file, folder, workspace, is_project, plugin, env, inputs })
    }

    pub(super) fn is_named(&self, name: &str) -> bool {
        without_suffix(&self.file, name).is_some()
    }

    /// The folder that `variable` names, if it is set.
    pub(super) fn folder_in(&self, variable: &str) -> Option<PathBuf> {
        self.env.get(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    pub(super) fn variable(&self, name: &str) -> Result<Option<&str>, String> {
        let value = self.env.get(name);
        let not_text = || format!("the variable {name} is not UTF-8");
        value.map(|value| value.to_str().ok_or_else(not_text)).transpose()
    }

    pub(super) fn required(&self, name: &str) -> Result<&str, String> {
        self.variable(name)?.ok_or_else(|| format!("the variable {name} is not set"))
    }

    /// Replaces a leading `~` that stands for the home.
    pub(super) fn untilde(&self, text: &str) -> Result<String, String> {
        match text
            .strip_prefix('~')
            .filter(|rest| rest.is_empty() || rest.starts_with(is_separator))
        {
            Some(rest) => Ok(format!("{}{rest}", self.required(HOME)?)),
            None => Ok(text.into()),
        }
    }
}

/// Ignores case, since on many file systems an application finds its file in any spelling.
fn without_suffix<'a>(path: &'a Path, suffix: &str) -> Option<&'a Path> {
    suffix.rsplit('/').try_fold(path, |path, part| {
        path.parent().filter(|_| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(part)))
    })
}
