//! The keys of a server that is a process on this machine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{PathBuf, is_separator};

use super::entry::Entry;
use super::error::Flaw;
use super::format::Format;
use super::spec::Local;
use super::summary::Summary;
use super::tree::{Field, Node};
use super::variables::Expanded;
use crate::system::{Environment, PATH_SEPARATOR};

/// The variables that Codex always passes on. Few programs start on Windows without its system variables.
const CODEX_PASSES: &str = match cfg!(windows) {
    false => "HOME LOGNAME PATH SHELL USER LANG LC_ALL TERM TMPDIR TZ __CF_USER_TEXT_ENCODING",
    true => {
        "PATH PATHEXT USERNAME USERDOMAIN USERPROFILE TEMP TMP APPDATA LOCALAPPDATA COMSPEC \
         PROGRAMFILES SYSTEMDRIVE SYSTEMROOT"
    }
};

impl<'a> Entry<'a> {
    pub(super) fn local(&self, command: &Field<'a>, summary: &mut Summary) -> Result<Local, Flaw> {
        let mut words = match self.section.format {
            Format::Opencode => command.items()?,
            _ => vec![command.clone()],
        };
        words.extend(self.keys.items_of("args")?);
        let (first, args) = words.split_first().ok_or_else(|| command.flaw("is empty"))?;
        let mut env = self.keys.members_of("env")?;
        env.extend(self.keys.members_of("environment")?);

        let given_cwd = self.keys.read("cwd", |cwd| self.path(cwd))?;
        let project = self.context.is_project.then(|| self.context.workspace.clone());
        let cwd = given_cwd.as_ref().map(|given| self.in_workspace(given)).or(project);
        let shown_cwd = match given_cwd {
            Some(given) if given.shown != given.value => Some(given.shown),
            _ => cwd.as_ref().map(|cwd| cwd.to_string_lossy().into_owned()),
        };
        let program = self.path(first)?;
        check_program(&program.value, cwd.clone()).map_err(|what| first.flaw(what))?;
        let args =
            args.iter().map(|arg| self.argument(arg, &env)).collect::<Result<Vec<_>, _>>()?;
        summary.show_command(&program, &args, shown_cwd);

        let env = self.environment(&env)?;
        summary.show_env(env.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name));
        let mut local = Local {
            program: program.value,
            args: args.into_iter().map(|arg| arg.value).collect(),
            cwd,
            inherits: self.section.format != Format::Codex,
            env,
        };
        if !local.inherits {
            for name in CODEX_PASSES.split(' ') {
                local.env.entry(name.into()).or_insert_with(|| self.inherited(name));
            }
        }
        Ok(local)
    }

    fn argument(&self, arg: &Field<'_>, env: &[(&str, Field<'_>)]) -> Result<Expanded, Flaw> {
        // Bridges such as mcp-remote expand their arguments from the `env` that they are given.
        let text = self.expand_except(arg, |name| env.iter().any(|it| it.0 == name))?;
        if self.section.format == Format::VsCode { self.untilde(arg, text) } else { Ok(text) }
    }

    /// A value of `None` removes an inherited variable.
    fn environment(
        &self,
        given: &[(&str, Field<'_>)],
    ) -> Result<BTreeMap<OsString, Option<OsString>>, Flaw> {
        let mut env = BTreeMap::new();
        for item in self.keys.items_of("env_vars")? {
            let name = passed_name(&item)?;
            env.extend(self.inherited(name).map(|value| (Environment::key(name), Some(value))));
        }
        for (name, value) in self.env_file()? {
            env.insert(Environment::key(name), Some(value.into()));
        }
        for (name, field) in given {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(field.flaw("is not a variable's name"));
            }
            let mut value = match field.node {
                Node::Null => None,
                _ => Some(OsString::from(self.expand(field)?.value)),
            };
            let name = Environment::key(name);
            // VS Code appends to this one variable, and replaces all others.
            if self.section.format == Format::VsCode && name == "PATH" && value.is_some() {
                let before = env.remove(&name).flatten().or_else(|| self.inherited("PATH"));
                value = Some(
                    Vec::from_iter(before.into_iter().chain(value))
                        .join(OsStr::new(PATH_SEPARATOR)),
                );
            }
            env.insert(name, value);
        }
        Ok(env)
    }

    fn inherited(&self, name: &str) -> Option<OsString> {
        self.context.env.get(name).cloned()
    }
}

/// An item of Codex's `env_vars`.
fn passed_name<'a>(item: &Field<'a>) -> Result<&'a str, Flaw> {
    if let Node::Text(name) = item.node {
        return Ok(name);
    }
    item.read("source", |source| source.choice(&[("local", ())]))?;
    item.read("name", Field::text)?.ok_or_else(|| item.flaw("has no `name`"))
}

/// A whole command line would fail to start, with an error that quotes its arguments.
fn check_program(program: &str, cwd: Option<PathBuf>) -> Result<(), &'static str> {
    let is_line = program.split_once(char::is_whitespace).is_some_and(|(first, rest)| {
        !first.contains(is_separator) || rest.starts_with('-') || rest.contains(" -")
    });
    if program.trim().is_empty() {
        Err("is empty")
    } else if is_line && !cwd.unwrap_or_default().join(program).is_file() {
        Err("must be a program alone, with each argument apart: no shell splits it")
    } else {
        Ok(())
    }
}
