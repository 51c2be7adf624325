//! One server's keys into its final values. Unknown keys are ignored: applications keep adding some.

use super::application::Application;
use super::entry::Entry;
use super::error::Flaw;
use super::filter::Filter;
use super::options::ClientOptions;
use super::spec::{Spec, Target};
use super::summary::Summary;
use super::timeouts;
use super::tree::Field;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Local,
    Http,
    Sse,
}

const TYPES: [(&str, Kind); 7] = [
    ("stdio", Kind::Local),
    ("local", Kind::Local),
    ("http", Kind::Http),
    ("streamable-http", Kind::Http),
    ("streamableHttp", Kind::Http),
    ("sse", Kind::Sse),
    ("remote", Kind::Http),
];
/// Gemini CLI's, which wins there, then Windsurf's, then everybody's.
const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// Keys that steadfast cannot honour, and must not ignore, since the server would then run with other
/// rights than the user gave it. Each has the value that turns it off, and the error for any other.
const UNSUPPORTED: [(&str, &str, &str); 4] = [
    (
        "sandboxEnabled",
        "false",
        "steadfast has no sandbox, and does not run this server without one",
    ),
    ("environment_id", "local", ELSEWHERE),
    ("experimental_environment", "local", ELSEWHERE),
    ("bearer_token", "", "name a variable in `bearer_token_env_var` instead"),
];
const ELSEWHERE: &str = "steadfast would use this server from this machine instead";

impl Entry<'_> {
    pub(super) fn why_disabled(&self) -> Result<Option<Flaw>, Flaw> {
        let is_off = self.keys.read("enabled", Field::flag)? == Some(false)
            || self.keys.read("disabled", Field::flag)? == Some(true)
            || (self.application() == Application::Zed
                && self.section.root.read("disable_ai", Field::flag)? == Some(true));
        Ok(match self.exclusions.excluding(self.name) {
            _ if is_off => Some(Flaw::new("it is disabled")),
            Some(file) => {
                Some(Flaw::new(format!("it is disabled by a list in {}", file.display())))
            }
            None => None,
        })
    }

    /// Fills `summary` as far as it gets, so that a server with a flaw can be shown too.
    pub(super) fn read(&self, summary: &mut Summary) -> Result<Spec, Flaw> {
        let target = self.target(summary)?;
        for (key, harmless, why) in UNSUPPORTED {
            if self.keys.read(key, Field::scalar)?.is_some_and(|it| it != harmless) {
                return Err(Flaw::at(key, why));
            }
        }
        let mut filter = Filter::read(self)?;
        let mut options = ClientOptions::read(&self.keys, &mut filter)?;
        timeouts::fill(&mut options, self)?;
        summary.show_options(&options);
        Ok(Spec { target, options, filter })
    }

    fn target(&self, summary: &mut Summary) -> Result<Target, Flaw> {
        let is_zed = self.application() == Application::Zed;
        let command =
            self.transport.first_of(if is_zed { &["command", "path"] } else { &["command"] })?;
        match (command, self.transport.first_of(&URL_KEYS)?, self.kind()?) {
            (Some(command), None, None) | (Some(command), _, Some(Kind::Local)) => {
                self.local(&command, summary).map(Target::Local)
            }
            (None, Some(url), kind @ None)
            | (_, Some(url), kind @ Some(Kind::Http | Kind::Sse)) => {
                let is_sse = match self.application() {
                    Application::Cline => kind != Some(Kind::Http),
                    _ => kind == Some(Kind::Sse) && self.transport.get("httpUrl")?.is_none(),
                };
                self.remote(&url, is_sse, summary)
            }
            (Some(_), Some(_), None) => {
                Err(Flaw::new("has both `command` and `url`, and no `type`"))
            }
            (.., Some(kind)) => {
                let key = if kind == Kind::Local { "command" } else { "url" };
                Err(Flaw::at(key, "is missing, and this `type` needs it"))
            }
            _ if is_zed => {
                Err(Flaw::new("has no `command`: only Zed can run an extension's server"))
            }
            _ => Err(Flaw::new("has neither `command` nor `url`")),
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.transport.first_of(&URL_KEYS), Ok(Some(_)))
            && self.kind() != Ok(Some(Kind::Local))
    }

    /// Cline once wrote `transportType` for `type`, and others write `transport`. Those two count
    /// only if they hold a known word, since most applications ignore them.
    fn kind(&self) -> Result<Option<Kind>, Flaw> {
        let read = |key| self.transport.read(key, |kind| kind.choice(&TYPES));
        let others =
            || ["transportType", "transport"].into_iter().find_map(|key| read(key).ok()?);
        let has_url = self.transport.first_of(&URL_KEYS)?.is_some();
        Ok(read("type")?.or_else(|| others().filter(|kind| has_url && *kind != Kind::Local)))
    }
}
