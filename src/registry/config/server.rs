//! One server's keys into its final values. Unknown keys are ignored: applications keep adding some.

use super::entry::Entry;
use super::error::Flaw;
use super::filter::Filter;
use super::options::ClientOptions;
use super::spec::{Spec, Target};
use super::summary::Summary;
use super::timeouts;
use super::tree::Field;

/// Each `type`, and the key that it needs.
const TYPES: [(&str, &str); 6] = [
    ("stdio", "command"),
    ("local", "command"),
    ("http", "url"),
    ("streamable-http", "url"),
    ("sse", "url"),
    ("remote", "url"),
];

/// Keys that steadfast cannot honour, and must not ignore, since the server would then run with other
/// rights than the user gave it. Each has the value that turns it off, and the error for any other.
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

impl Entry<'_> {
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
        let mut options = ClientOptions::read(&self.keys, &mut filter)?;
        timeouts::fill(&mut options, &self.keys, self.section)?;
        summary.show_options(&options);
        Ok(Spec { target, options, filter })
    }
}
