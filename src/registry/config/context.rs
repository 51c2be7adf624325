//! Where a file is, and the environment in which it is read.

use std::path::{Path, PathBuf, is_separator};
use std::{env, io};

use crate::system::{Environment, HOME, real_path};

/// The folders in which applications keep a project's file.
const PROJECT_FOLDERS: [&str; 4] = [".vscode", ".cursor", ".codex", ".opencode"];
/// The files that they keep in a project's root.
const PROJECT_FILES: [&str; 3] = [".mcp.json", "opencode.json", "opencode.jsonc"];
/// The folders of a home in which they keep a user's file.
const USER_FOLDERS: [&str; 4] =
    [".config", ".vscode-server", "Library/Application Support", "AppData/Roaming"];

pub(super) struct FileContext {
    /// The folder that holds the file.
    pub(super) folder: PathBuf,
    pub(super) workspace: PathBuf,
    /// Whether an application would find the file as a project's, and run its servers there.
    pub(super) is_project: bool,
    pub(super) env: Environment,
}

impl FileContext {
    pub(super) fn of(file: &Path, env: Environment) -> io::Result<Self> {
        // Where the file system ignores case, an application finds its file in any spelling.
        let is_one_of = |path: &Path, names: &[&str]| {
            path.file_name().is_some_and(|own| names.iter().any(|it| own.eq_ignore_ascii_case(it)))
        };
        let mut folder = std::path::absolute(file)?;
        folder.pop();
        if folder.iter().any(|part| part == "..") {
            folder = real_path(&folder)?;
        }
        let project = folder.parent().filter(|_| is_one_of(&folder, &PROJECT_FOLDERS));
        let is_project = project.is_some() || is_one_of(file, &PROJECT_FILES);
        let workspace = project.unwrap_or(&folder).to_owned();
        // A user's file applies to whichever project is open, so its workspace is the current directory.
        let is_users = env.get(HOME).map(Path::new).is_some_and(|home| {
            project == Some(home)
                || file.ends_with(".claude.json")
                || USER_FOLDERS.iter().any(|name| workspace.starts_with(home.join(name)))
        });
        Ok(match is_users {
            true => Self { folder, workspace: env::current_dir()?, is_project: false, env },
            false => Self { folder, workspace, is_project, env },
        })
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
