//! What may be printed of a server.
//!
//! What comes from a variable is shown only if it is plainly harmless. What the file itself has in
//! arguments and URLs is shown unless it is a known secret, or its place marks it as one.

use std::ffi::OsString;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::entry::Entry;
use super::options::ClientOptions;
use super::variables::Expanded;
use crate::error::mask::{Masker, mask_url};
use crate::error::secrets::Secrets;

pub(super) struct Summary {
    pub(super) shown: Map<String, Value>,
    secrets: Secrets,
}

impl Summary {
    /// Learns the secrets among the server's variables and headers, and in the environment. A flaw
    /// is passed over here, since a server that has one is shown too.
    pub(super) fn new(entry: &Entry<'_>) -> Self {
        let members = |key| entry.transport.members_of(key).unwrap_or_default();
        let mut named = Vec::new();
        for (name, field) in
            ["env", "environment", "headers", "http_headers"].into_iter().flat_map(members)
        {
            named.extend(entry.expand_setting(&field).map(|it| (name.to_owned(), it.value)));
        }
        let bearer = entry.keys.get("bearer_token_env_var").unwrap_or_default();
        for (name, field) in
            members("env_http_headers").into_iter().chain(bearer.map(|it| ("token", it)))
        {
            named.extend(entry.value_named_by(&field).map(|it| (name.to_owned(), it.to_owned())));
        }
        named.extend(
            entry.context.inputs.values().map(|value| ("secret".to_owned(), value.clone())),
        );
        named.extend(entry.env_file().unwrap_or_default());
        for (name, value) in entry.context.env.iter() {
            named.push((name.to_string_lossy().into(), value.to_string_lossy().into()));
        }
        Self { shown: Map::new(), secrets: Secrets::among(&named) }
    }

    pub(super) fn show_command(
        &mut self,
        program: &Expanded,
        args: &[Expanded],
        cwd: Option<String>,
    ) {
        let mut masker = Masker::default();
        // Mask by position first. If the known secret `password` were hidden first, the value after
        // `--password` would no longer be recognised.
        let mut show = |word: &Expanded| self.secrets.hide(&masker.argument(&word.shown));
        let (program, args) = (show(program), Vec::from_iter(args.iter().map(show)));
        self.set("command", program);
        self.set("args", args);
        self.set("cwd", cwd.map(|cwd| self.secrets.hide(&cwd)));
    }

    pub(super) fn show_url(&mut self, url: &Expanded) {
        self.set("url", self.secrets.hide(&mask_url(url.shown.trim())));
    }

    pub(super) fn show_env<'a>(&mut self, names: impl Iterator<Item = &'a OsString>) {
        self.set("env_names", Vec::from_iter(names.map(|name| name.to_string_lossy())));
    }

    pub(super) fn show_headers<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        self.set("header_names", Vec::from_iter(names));
    }

    pub(super) fn show_options(&mut self, options: &ClientOptions) {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        self.set("timeout_ms", options.timeout.map(millis));
        self.set("start_timeout_ms", options.start_timeout.map(millis));
    }

    fn set(&mut self, key: &str, value: impl Serialize) {
        self.shown.insert(key.into(), json!(value));
    }
}
