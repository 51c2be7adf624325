//! The keys of a server that is a process on this machine.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{PathBuf, is_separator};

use super::application::Application;
use super::entry::Entry;
use super::error::Flaw;
use super::spec::Local;
use super::summary::Summary;
use super::tree::{Field, Node};
use super::variables::{Expanded, not_set};
use crate::system::{Environment, PATH_SEPARATOR};

impl<'a> Entry<'a> {
    pub(super) fn local(&self, command: &Field<'a>, summary: &mut Summary) -> Result<Local, Flaw> {
        let mut words = match self.application() {
            Application::Opencode => command.items()?,
            _ => vec![command.clone()],
        };
        words.extend(self.transport.items_of("args")?);
        let (first, args) = words.split_first().ok_or_else(|| command.flaw("is empty"))?;
        let mut env = self.transport.members_of("env")?;
        env.extend(self.keys.members_of("environment")?);

        let given_cwd = self.transport.read("cwd", |cwd| self.path(cwd))?;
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

        let mut env = self.environment(&env)?;
        summary.show_env(env.iter().filter(|(_, value)| value.is_some()).map(|(name, _)| name));
        let inherits = self.add_inherited(&mut env);
        let args = args.into_iter().map(|arg| arg.value).collect();
        Ok(Local { program: program.value, args, cwd, inherits, env })
    }

    fn argument(&self, arg: &Field<'_>, env: &[(&str, Field<'_>)]) -> Result<Expanded, Flaw> {
        // Bridges such as mcp-remote expand their arguments from the `env` that they are given.
        let text = self.expand_except(arg, |name| env.iter().any(|it| it.0 == name))?;
        if self.application() == Application::VsCode { self.untilde(arg, text) } else { Ok(text) }
    }

    /// A value of `None` removes an inherited variable.
    fn environment(
        &self,
        given: &[(&str, Field<'_>)],
    ) -> Result<BTreeMap<OsString, Option<OsString>>, Flaw> {
        let mut env = BTreeMap::new();
        for item in self.keys.items_of("env_vars")? {
            let name = passed_name(&item)?;
            match self.inherited(name) {
                Some(value) => _ = env.insert(Environment::key(name), Some(value)),
                None => self.warn(item.flaw(format!("{}, so it is not passed on", not_set(name)))),
            }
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
                _ => Some(OsString::from(self.expand_setting(field)?.value)),
            };
            let name = Environment::key(name);
            // VS Code appends to this one variable, and replaces all others.
            if self.application() == Application::VsCode && name == "PATH" && value.is_some() {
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
    } else if !is_line || cwd.unwrap_or_default().join(program).is_file() {
        Ok(())
    } else if program.trim() != program {
        Err("begins or ends with a space")
    } else {
        Err("must be a program alone, with each argument apart: no shell splits it")
    }
}
