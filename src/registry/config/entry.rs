//! One server's keys. Those that mean nothing here are ignored, since applications keep adding some.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::error::Flaw;
use super::filter::Filter;
use super::format::{Format, Section};
use super::options::Options;
use super::place::Place;
use super::spec::{Local, Spec, Target};
use super::summary::Summary;
use super::tree::{Field, Node};
use super::variables::{Expanded, Variables, is_name};
use super::{env_file, text, timeouts};
use crate::Http;

/// All that Codex passes on unasked.
const CODEX_PASSES: [&str; 11] = [
    "HOME",
    "LOGNAME",
    "PATH",
    "SHELL",
    "USER",
    "LANG",
    "LC_ALL",
    "TERM",
    "TMPDIR",
    "TZ",
    "__CF_USER_TEXT_ENCODING",
];

/// Each `type`, and the key that it needs.
const TYPES: [(&str, &str); 6] = [
    ("stdio", "command"),
    ("local", "command"),
    ("http", "url"),
    ("streamable-http", "url"),
    ("sse", "url"),
    ("remote", "url"),
];

/// Keys without whose effect the server would run with other rights than the user gave it, each
/// with the value that asks for nothing.
const UNSUPPORTED: [(&str, &str, &str); 6] = [
    (
        "sandboxEnabled",
        "false",
        "steadfast has no sandbox, and does not run this server without one",
    ),
    ("environment_id", "local", ELSEWHERE),
    ("experimental_environment", "local", ELSEWHERE),
    ("headersHelper", "", "steadfast runs no shell command: put a variable in `headers`"),
    ("http_headers_helper", "", "steadfast runs no shell command: use `env_http_headers`"),
    ("bearer_token", "", "name a variable in `bearer_token_env_var` instead"),
];
const ELSEWHERE: &str = "steadfast would use this server from this machine instead";

pub(super) struct Entry<'a> {
    name: &'a str,
    keys: Field<'a>,
    section: &'a Section<'a>,
    place: &'a Place,
    variables: Variables<'a>,
}

impl<'a> Entry<'a> {
    pub(super) fn new(
        name: &'a str,
        keys: Field<'a>,
        section: &'a Section<'a>,
        place: &'a Place,
    ) -> Self {
        Self { name, keys, section, place, variables: Variables { section, place } }
    }

    pub(super) fn is_enabled(&self) -> Result<bool, Flaw> {
        Ok(self.keys.read("enabled", Field::flag)? != Some(false)
            && self.keys.read("disabled", Field::flag)? != Some(true))
    }

    /// Fills `summary` as far as it gets, so that a server with a flaw can be shown too.
    pub(super) fn read(&self, summary: &mut Summary) -> Result<Spec, Flaw> {
        let needed = self.keys.read("type", |kind| kind.choice(&TYPES))?;
        let target = match (self.keys.get("command")?, self.keys.get("url")?, needed) {
            (Some(command), None, None | Some("command")) => {
                Target::Local(self.local(&command, summary)?)
            }
            (None, Some(url), None | Some("url")) => self.remote(&url, summary)?,
            (Some(_), Some(_), _) => return Err(Flaw::new("has both `command` and `url`")),
            (.., Some(key)) => return Err(Flaw::at(key, "is missing, and this `type` needs it")),
            _ => return Err(Flaw::new("has neither `command` nor `url`")),
        };
        for (key, harmless, why) in UNSUPPORTED {
            if self.keys.read(key, Field::scalar)?.is_some_and(|it| it != harmless) {
                return Err(Flaw::at(key, why));
            }
        }
        let mut filter = Filter::read(self.name, &self.keys, self.section)?;
        let mut options = Options::read(&self.keys, &mut filter)?;
        timeouts::fill(&mut options, &self.keys, self.section)?;
        summary.show_options(&options);
        Ok(Spec { target, options, filter })
    }

    fn local(&self, command: &Field<'a>, summary: &mut Summary) -> Result<Local, Flaw> {
        let mut words = match self.section.format {
            Format::Opencode => command.items()?,
            _ => vec![command.clone()],
        };
        words.extend(self.keys.items_of("args")?);
        let (first, args) = words.split_first().ok_or_else(|| command.flaw("is empty"))?;
        let mut env = self.keys.members_of("env")?;
        env.extend(self.keys.members_of("environment")?);

        let given_cwd = self.keys.read("cwd", |cwd| self.path(cwd))?;
        let cwd = given_cwd.or_else(|| self.place.is_project.then(|| self.place.workspace.clone()));
        let program = self.untilde(first, self.variables.expand(first)?)?;
        check_program(&program.value, cwd.clone()).map_err(|what| first.flaw(what))?;
        let args =
            args.iter().map(|arg| self.argument(arg, &env)).collect::<Result<Vec<_>, _>>()?;
        summary.show_command(&program, &args, cwd.as_deref());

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
            for name in CODEX_PASSES {
                local.env.entry(name.into()).or_insert_with(|| self.inherited(name));
            }
        }
        Ok(local)
    }

    fn argument(&self, arg: &Field<'_>, env: &[(&str, Field<'_>)]) -> Result<Expanded, Flaw> {
        // Bridges such as mcp-remote expand their arguments from the `env` that they are given.
        let text = self.variables.expand_except(arg, |name| env.iter().any(|it| it.0 == name))?;
        if self.section.format == Format::VsCode { self.untilde(arg, text) } else { Ok(text) }
    }

    /// `None` takes a variable away.
    fn environment(
        &self,
        given: &[(&str, Field<'_>)],
    ) -> Result<BTreeMap<String, Option<OsString>>, Flaw> {
        let mut env = BTreeMap::new();
        for item in self.keys.items_of("env_vars")? {
            let name = passed_name(&item)?;
            env.extend(self.inherited(name).map(|value| (name.into(), Some(value))));
        }
        if let Some(field) = self.keys.get("envFile")? {
            let path = self.path(&field)?;
            let text = text::read_named(&path).map_err(|what| field.flaw(what))?;
            let flawed = |what| field.flaw(format!("{}: {what}", path.display()));
            let variables = env_file::parse(&text).map_err(flawed)?;
            env.extend(variables.into_iter().map(|(name, value)| (name, Some(value.into()))));
        }
        for (name, field) in given {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(field.flaw("is not a variable's name"));
            }
            let mut value = match field.node {
                Node::Null => None,
                _ => Some(OsString::from(self.variables.expand(field)?.value)),
            };
            // VS Code appends to this one variable, and replaces all others.
            if (self.section.format, *name, value.is_some()) == (Format::VsCode, "PATH", true) {
                let before = env.remove("PATH").flatten().or_else(|| self.inherited("PATH"));
                value = Some(Vec::from_iter(before.into_iter().chain(value)).join(OsStr::new(":")));
            }
            env.insert(name.to_string(), value);
        }
        Ok(env)
    }

    fn remote(&self, field: &Field<'_>, summary: &mut Summary) -> Result<Target, Flaw> {
        let url = self.variables.expand(field)?;
        let scheme = url.value.trim().split_once("://").map(|it| it.0.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Err(field.flaw("must begin with http:// or https://"));
        }
        Http::new(&url.value).check().map_err(|fault| field.flaw(fault.to_string()))?;
        summary.show_url(&url);

        // By lower-case name, so that a later key replaces a header rather than repeats it.
        let mut headers = BTreeMap::new();
        let mut set = |name: &str, field: &Field<'_>, value: &str| {
            if name.is_empty() || !name.bytes().all(is_token) {
                return Err(field.flaw("is not a header's name"));
            } else if value.trim().contains(|it: char| it.is_control() && it != '\t') {
                return Err(field.flaw("holds a line break or a control character"));
            }
            let alone = Http::new(&url.value).header(name, value);
            alone.check().map_err(|fault| field.flaw(fault.to_string()))?;
            headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
            Ok(())
        };
        for key in ["headers", "http_headers"] {
            for (name, field) in self.keys.members_of(key)? {
                set(name, &field, &self.variables.expand(&field)?.value)?;
            }
        }
        for (name, field) in self.keys.members_of("env_http_headers")? {
            set(name, &field, self.value_named_by(&field)?)?;
        }
        if let Some(field) = self.keys.get("bearer_token_env_var")? {
            set("Authorization", &field, &format!("Bearer {}", self.value_named_by(&field)?))?;
        }
        summary.show_headers(headers.keys());
        Ok(Target::Remote { url: url.value, headers })
    }

    fn value_named_by(&self, field: &Field<'_>) -> Result<&str, Flaw> {
        let name = field.text()?;
        match self.place.required(name).map(str::trim) {
            Ok("") => Err(field.flaw(format!("the variable {name} is empty"))),
            Ok(value) => Ok(value),
            Err(what) if is_name(name) && name == name.to_uppercase() => Err(field.flaw(what)),
            // The secret itself is often pasted here.
            Err(_) => Err(field.flaw("must be the name of a variable that is set")),
        }
    }

    fn inherited(&self, name: &str) -> Option<OsString> {
        self.place.env.get(OsStr::new(name)).cloned()
    }

    fn path(&self, field: &Field<'_>) -> Result<PathBuf, Flaw> {
        let path = self.untilde(field, self.variables.expand(field)?)?.value;
        Ok(self.place.workspace.join(path).components().collect())
    }

    fn untilde(&self, field: &Field<'_>, text: Expanded) -> Result<Expanded, Flaw> {
        let untilde = |text: &str| self.place.untilde(text).map_err(|what| field.flaw(what));
        Ok(Expanded { value: untilde(&text.value)?, shown: untilde(&text.shown)? })
    }
}

/// Whether HTTP allows it in a header's name.
fn is_token(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte)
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
        !first.contains('/') || rest.starts_with('-') || rest.contains(" -")
    });
    if program.trim().is_empty() {
        Err("is empty")
    } else if is_line && !cwd.unwrap_or_default().join(program).is_file() {
        Err("must be a program alone, with each argument apart: no shell splits it")
    } else {
        Ok(())
    }
}
