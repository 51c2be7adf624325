//! One server's keys. Those that mean nothing here are ignored, since applications keep adding some.

use super::error::Flaw;
use super::filter::Filter;
use super::format::Section;
use super::options::Options;
use super::place::Place;
use super::spec::{Spec, Target};
use super::summary::Summary;
use super::timeouts;
use super::tree::Field;
use super::variables::Variables;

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
    pub(super) keys: Field<'a>,
    pub(super) section: &'a Section<'a>,
    pub(super) place: &'a Place,
    pub(super) variables: Variables<'a>,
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
}
