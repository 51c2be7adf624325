//! A file or its text into servers, with the values that come from outside it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use super::application::Application;
use super::context::FileContext;
use super::entry::Entry;
use super::error::Flaw;
use super::exclusions::Exclusions;
use super::tree::Field;
use super::{Config, ConfigError, ServerConfig, claude, env_file, gemini, section, syntax, text};
use crate::system::Environment;

/// A listing starts all servers at once, each with a thread and a process.
const MAX_SERVERS: usize = 1000;

/// Reads a [`Config`] with what its application would supply: variables, inputs and a project.
///
/// ```
/// use steadfast::registry::ConfigReader;
///
/// let text = r#"{ "servers": { "db": {
///     "command": "db-server",
///     "env": { "PASSWORD": "${input:password}", "LEVEL": "${env:DB_LEVEL}" }
/// } } }"#;
/// let reader = ConfigReader::new().env([("HOME", "/home/ada")]).input("password", "hunter2");
/// let config = reader.parse(text, ".vscode/mcp.json")?;
/// let db = &config.servers()[0];
/// assert!(db.error().is_none());
/// // As in VS Code, an unset variable is empty.
/// assert_eq!(db.warnings()[0].key(), Some("env.LEVEL"));
/// # Ok::<(), steadfast::registry::ConfigError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct ConfigReader {
    env: Option<Environment>,
    inputs: BTreeMap<String, String>,
    project: Option<PathBuf>,
}

impl ConfigReader {
    /// A reader with this process's variables and current directory, and no inputs.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the file's variables and the home from `variables` alone.
    pub fn env(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.env = Some(variables.into_iter().map(|(name, it)| (name.into(), it.into())).collect());
        self
    }

    /// The value of VS Code's `${input:ID}`, or of a Claude Code plugin's `${user_config.ID}`.
    /// It is treated as a secret.
    pub fn input(mut self, id: impl Into<String>, value: impl Into<String>) -> Self {
        self.inputs.insert(id.into(), value.into());
        self
    }

    /// The project that a user's or a plugin's file is read for, and in which its servers run.
    /// The default is the current directory. A project's own file is not affected.
    pub fn project(mut self, directory: impl Into<PathBuf>) -> Self {
        self.project = Some(directory.into());
        self
    }

    /// Reads this file, as [`Config::read`] does.
    pub fn read(&self, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let path = path.as_ref();
        self.parse(&text::read(path).map_err(|error| ConfigError::unreadable(path, error))?, path)
    }

    /// Reads `text` as if it were the file at `path`, which need not exist. The path tells the
    /// application and the workspace, and errors name it.
    pub fn parse(&self, text: &str, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let path = path.as_ref();
        let unreadable = |error| ConfigError::unreadable(path, error);
        let tree = syntax::parse(path, &text::normalize(text).map_err(unreadable)?)?;
        let env = self.env.clone().unwrap_or_else(|| env::vars_os().collect());
        let context = FileContext::of(path, self.project.as_deref(), env, self.inputs.clone());
        let servers = servers(path, &Field::root(&tree), context.map_err(unreadable)?);
        Ok(Config { servers: servers.map_err(|flaw| ConfigError::new(path, None, flaw))? })
    }
}

/// The values of variables and inputs may be secrets.
impl fmt::Debug for ConfigReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigReader")
            .field("inputs", &self.inputs.keys())
            .field("project", &self.project)
            .finish_non_exhaustive()
    }
}

fn servers(
    path: &Path,
    root: &Field<'_>,
    mut context: FileContext,
) -> Result<Vec<ServerConfig>, Flaw> {
    let mut servers: Vec<ServerConfig> = Vec::new();
    for section in section::all(root, &context)? {
        let exclusions = match section.application {
            Application::ClaudeCode => claude::exclusions(root, &context)?,
            Application::Gemini => {
                let mut exclusions = gemini::exclusions(root, &context)?;
                exclusions.warnings.extend(add_gemini_variables(&mut context).err());
                exclusions
            }
            _ => Exclusions::default(),
        };
        for &(name, node) in &section.servers {
            if let Some(earlier) = servers.iter_mut().find(|server| server.name == name) {
                *earlier =
                    ServerConfig::unusable(path, name, Flaw::new("two servers have this name"));
            } else if servers.len() == MAX_SERVERS {
                return Err(Flaw::new(format!("has over {MAX_SERVERS} servers")));
            } else {
                let entry = Entry::new(name, node, &section, &context, &exclusions);
                servers.push(ServerConfig::new(path, &entry));
            }
        }
    }
    Ok(servers)
}

fn add_gemini_variables(context: &mut FileContext) -> Result<(), ConfigError> {
    let Some(file) = gemini::env_file(context) else { return Ok(()) };
    let text = text::read(&file).map_err(|error| ConfigError::unreadable(&file, error))?;
    let variables =
        env_file::parse(&text).map_err(|what| ConfigError::new(&file, None, Flaw::new(what)))?;
    // Of two lines for one name, the last counts.
    for (name, value) in variables.into_iter().rev() {
        if context.env.get(&name).is_none() {
            context.env.insert(name.into(), value.into());
        }
    }
    Ok(())
}
