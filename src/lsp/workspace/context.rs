//! Chooses the server for a file, from a caller's directory, environment and config file.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use super::definition::{Definition, repository};
use super::{config, decisions, python};
use crate::error::{ErrorKind, Fault};
use crate::lsp::{caused, invalid};
use crate::system::{Environment, HOME, identity, real_path};
use crate::transport::process::lookup;

#[derive(Clone)]
pub(crate) struct Context {
    pub(crate) directory: PathBuf,
    pub(crate) env: Environment,
    /// If not empty, this serves every file.
    pub(crate) command: Vec<OsString>,
    /// The names that a config file's `skip_tools` may hold.
    pub(crate) tools: &'static [&'static str],
}

/// All that decides which process serves a file.
#[derive(Clone, PartialEq)]
pub(crate) struct Launch {
    pub(crate) definition: Definition,
    pub(crate) program: PathBuf,
    pub(crate) root: PathBuf,
    /// The root, or the Git repository that holds it.
    pub(crate) repository: PathBuf,
    root_identity: Option<(u64, u64)>,
    /// The pool fills this in. Pools that share their servers may differ in it.
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) env: Environment,
}

impl Launch {
    /// Where the process starts. `rust-analyzer` is often rustup's proxy, which runs whatever a
    /// `rust-toolchain.toml` in or above this directory names.
    pub(crate) fn directory(&self) -> &Path {
        let name = "rust-analyzer";
        let may_be_proxy =
            self.definition.id == name || program_name(self.definition.program()) == name;
        self.program.ancestors().last().filter(|_| may_be_proxy).unwrap_or(&self.root)
    }

    /// Why two callers in one root got different servers. It names variables without their values,
    /// which may be secrets.
    pub(crate) fn differences(&self, other: &Self) -> Vec<String> {
        let (ours, theirs) = (&self.definition, &other.definition);
        let rest = |it: &Definition| Definition {
            command: Vec::new(),
            env: BTreeMap::new(),
            ..it.clone()
        };
        let parts = [
            (self.program != other.program || ours.command != theirs.command, "the command"),
            (rest(ours) != rest(theirs), "the server's definition"),
            (self.idle_timeout != other.idle_timeout, "the idle timeout"),
            (self.repository != other.repository, "the repository"),
            (self.root_identity != other.root_identity, "the directory, which was replaced"),
        ];
        let names = self.env.iter().chain(other.env.iter()).map(|(name, _)| name);
        let variables = names.filter(|name| self.env.get(name) != other.env.get(name));
        let parts = parts.into_iter().filter(|(differs, _)| *differs).map(|(_, it)| it.to_owned());
        parts.chain(variables.map(|name| format!("the variable {}", name.display()))).collect()
    }
}

impl Context {
    pub(crate) fn config_file(&self) -> Option<PathBuf> {
        let named = self.env.path("STEADFAST_LSP_CONFIG").map(|path| self.directory.join(path));
        named.or_else(|| Some(self.env.config_directory()?.join("lsp.toml")))
    }

    pub(crate) fn state_directory(&self) -> Option<PathBuf> {
        self.env.state_directory(&self.directory)
    }

    /// Read afresh for each call, so that a long-lived pool follows the config file.
    pub(crate) fn definitions(&self) -> Result<Vec<Definition>, Fault> {
        let file = self.config_file();
        if let Some(named) = self.env.path("STEADFAST_LSP_CONFIG")
            && !self.directory.join(named).exists()
        {
            let named = named.display();
            return Err(invalid(format!("STEADFAST_LSP_CONFIG names {named}, which is missing")));
        }
        config::load(file.as_deref(), self.tools)
    }

    /// An absolute path whose directories are not links. Its last part may be one.
    pub(crate) fn resolve(&self, path: &Path) -> Result<PathBuf, Fault> {
        let full = self.directory.join(path);
        let resolve = || -> io::Result<PathBuf> {
            match (fs::metadata(&full)?.is_dir(), full.parent(), full.file_name()) {
                (false, Some(parent), Some(name)) => Ok(real_path(parent)?.join(name)),
                _ => real_path(&full),
            }
        };
        resolve().map_err(|error| caused(format!("cannot read {}", path.display()), error))
    }

    /// The definitions that could serve `file`, the preferred one first.
    pub(crate) fn candidates(&self, known: &[Definition], file: &Path) -> Vec<Definition> {
        let mut fitting = known.iter().filter(|definition| definition.language(file).is_some());
        if self.command.is_empty() {
            return fitting.cloned().collect();
        }
        let like_language = || {
            let usual = fitting.next().cloned().unwrap_or_default();
            // Of an extra server, only the languages are meant for others too.
            let usual = match usual {
                Definition { is_extra: true, extensions, file_names, interpreters, .. } => {
                    Definition { extensions, file_names, interpreters, ..Definition::default() }
                }
                usual => usual,
            };
            let id = Path::new(&self.command[0]).file_name().unwrap_or_default();
            let (id, env) = (id.to_string_lossy().into_owned(), BTreeMap::new());
            Definition { id, env, warm_up_ms: None, install_hint: None, ..usual }
        };
        let mut definition = self.named_by_command(known).cloned().unwrap_or_else(like_language);
        // A known program without arguments gets its usual ones, which may keep answers whole.
        let usual_arguments = definition.command.iter().skip(1).cloned();
        let bare = self.command.len() == 1 && self.named_by_command(known).is_some();
        definition.command =
            self.command.iter().cloned().chain(usual_arguments.filter(|_| bare)).collect();
        definition.skip_tools.clear();
        if let Some(extension) = file.extension().filter(|_| definition.language(file).is_none()) {
            let extension = extension.to_string_lossy().into_owned();
            definition.extensions.insert(extension.clone(), extension);
        }
        vec![definition]
    }

    /// The definition whose program the chosen command runs, perhaps through another or as
    /// `clangd-14`.
    pub(crate) fn named_by_command<'a>(&self, known: &'a [Definition]) -> Option<&'a Definition> {
        let named = |word| known.iter().find(|it| program_name(it.program()) == program_name(word));
        self.command.iter().map(OsString::as_os_str).find_map(named)
    }

    /// Chooses the first installed server that has `tool`.
    pub(crate) fn launch(
        &self,
        known: &[Definition],
        file: &Path,
        tool: &str,
    ) -> Result<Launch, Fault> {
        let candidates = self.able(known, file, tool);
        let found = candidates.iter().find_map(|it| Some((it, self.find_program(it)?)));
        let Some((definition, program)) = found else {
            return Err(match self.missing(known, file, tool) {
                Some(advice) => Fault::new(ErrorKind::NotInstalled, advice),
                None => invalid(format!(
                    "no language server is defined for {tool} on {}; add one to {}",
                    file.display(),
                    self.config_file().unwrap_or("lsp.toml".into()).display(),
                )),
            });
        };
        let directory = file.parent().unwrap_or(file);
        let root = definition.root(directory).unwrap_or_else(|| self.unmarked_root(directory));
        let (root_identity, env) = (identity(&root), self.env_of(definition));
        let definition = definition.clone();
        let repository =
            repository(&root).filter(|it| self.is_specific(it)).unwrap_or(&root).to_owned();
        let mut launch = Launch {
            definition,
            program,
            root,
            repository,
            root_identity,
            idle_timeout: None,
            env,
        };
        let Launch { definition, env, root, repository, .. } = &mut launch;
        python::use_environment(definition, env, root, repository);
        Ok(launch)
    }

    /// What to tell the user, if the preferred server for `file` is not installed.
    pub(crate) fn missing(&self, known: &[Definition], file: &Path, tool: &str) -> Option<String> {
        let preferred = self.able(known, file, tool).into_iter().next()?;
        let advice = || decisions::advice(self.state_directory().as_deref(), &preferred);
        self.find_program(&preferred).is_none().then(advice)
    }

    fn able(&self, known: &[Definition], file: &Path, tool: &str) -> Vec<Definition> {
        let mut candidates = self.candidates(known, file);
        candidates.retain(|definition| !definition.skip_tools.iter().any(|skip| skip == tool));
        candidates
    }

    /// The home directory and those above it are too general to be a project.
    fn is_specific(&self, directory: &Path) -> bool {
        !self.env.path(HOME).unwrap_or(Path::new("/")).starts_with(directory)
    }

    /// The caller's directory if it holds the file.
    fn unmarked_root(&self, directory: &Path) -> PathBuf {
        let fits = |current: &PathBuf| directory.starts_with(current) && self.is_specific(current);
        real_path(&self.directory).ok().filter(fits).unwrap_or_else(|| directory.to_owned())
    }

    /// Drops relative entries of PATH: the server starts in the project, and would run its files.
    fn env_of(&self, definition: &Definition) -> Environment {
        let mut all = self.env.clone();
        for (name, value) in &definition.env {
            all.insert(name.into(), value.into());
        }
        let path = all.remove("PATH").unwrap_or_default();
        let absolute = env::join_paths(env::split_paths(&path).filter(|at| at.is_absolute()));
        if let Some(path) = absolute.ok().filter(|it| !it.is_empty()) {
            all.insert("PATH".into(), path);
        }
        all
    }

    pub(crate) fn find_program(&self, definition: &Definition) -> Option<PathBuf> {
        let program = definition.program();
        if lookup::is_path(program) {
            return lookup::runnable(self.directory.join(program));
        }
        let path = self.env_of(definition).remove("PATH")?;
        lookup::directories(&path).find_map(|directory| lookup::runnable(directory.join(program)))
    }
}

/// Without its directory, its version or the extension that makes it run on Windows.
fn program_name(program: &OsStr) -> String {
    let name = Path::new(program).file_name().unwrap_or(program).to_string_lossy();
    let stem = [".exe", ".cmd"].iter().find_map(|extension| name.strip_suffix(extension));
    stem.unwrap_or(&name).trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').to_owned()
}
